"""The one rule for secrets."""

import pytest

from paircard_loadgen import Endpoint, secrets_in, without_secrets

MARK = "Marker0123456789abcdefghijklmnopqrstuv"


@pytest.mark.parametrize(
    "form",
    [
        "REDIS_PASSWORD=@",
        "PGPASSWORD=@ psql",
        "password = '@'",
        "password: @",
        '{"extra": {"secretAccessKey": "@", "region": "a"}}',
        '{\n  "token":\n    "@"\n}',
        '{"credentials": {"user": "", "word": "@"}, "port": "eighty"}',
        r'"{\"api_key\": \"@\"}"',
        "{'api_key': ['@'], 'model': 'm'}",
        "Config(hf_token='@', seed=0)",
        "serve --api-key @ --seed 1",
        '["--a.b.password", "@"]',
        "--hf-token=@",
        "Authorization: Bearer @",
        "it sent Bearer @ twice",
        "https://host/v1?a=1&api-key=@&b=2",
        "https://host/blob?sv=1&sig=@",
        "https://host/a?X-Amz-Signature=@",
        '{"password": "@',
    ],
)
def test_a_secret_is_found_by_its_name(form):
    assert without_secrets(form.replace("@", MARK)) == form.replace("@", "<secret>")


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("redis://:word@cache:6379", "word"),
        ("amqp://me:a@b@host/x", "a@b"),
        ("s3://me:a/b#c@host", "a/b#c"),
        ("http://a:1,http://me:word@b:2", "word"),
        (f"https://{MARK}@host/repository", MARK),
        (f"use hf_{MARK}.", f"hf_{MARK}"),
        (f"(sk-{MARK})", f"sk-{MARK}"),
        ('{"key": 987654321}', "987654321"),
        ("PASSWORD=a,b;c other", "a,b;c"),
        (r'{"password": "a\"b c"}', r"a\"b c"),
    ],
)
def test_a_secret_is_found_whole(text, secret):
    assert secrets_in(text) == [secret]


@pytest.mark.parametrize(
    "value",
    [
        {"image_token": "IMG", "eos_token": "end", "padToken": "pad", "boundary_token": "<|b|>"},
        {"cache_key": "tenant", "tokenizer": "org/words", "num_experts_per_token": 8, "marker_token": 128001},
        {"use_auth": False, "api_key": "", "token_file": "/run/token", "tls_key": "/etc/tls/server.pem"},
        {"properties": {"password": {"type": "string"}, "key": {"type": "string"}}},
        {"PWD": "/home/somewhere", "post_grad_custom_post_pass": "my.module"},
        ["--max-num-batched-tokens", "8192", "--tokenizer", "org/words", "--ssl-keyfile", "/etc/key"],
        ["--allow-credentials", "--seed", "7"],
        ["--a.password", "${WORD}", "--b", "redis://:${WORD}@c?token=${WORD}", '{"key": ${WORD}}'],
        "hf_overrides={} hf_token=None, hf_config_path=a",
        "time to first token: 200ms, and the key: speed",
        "--api-key cannot be used with Bearer authentication",
        "export HF_TOKEN=hf_xxx OPENAI_API_KEY=sk-... MY_KEY=$OTHER",
        "http://auth:8000/a@b ssh://git@host hf://datasets/a/b@main",
        'vllm:time_to_first_token_seconds_sum{model_name="org/sk-small-model-instruct"} 1.5',
    ],
)
def test_what_only_resembles_a_secret_stays(value):
    assert secrets_in(value) == []


def test_a_flag_names_all_of_its_values():
    words = ["--api-key", "one", "two", "--seed", "3", "--a.credentials.word=four"]
    assert secrets_in(words) == ["one", "two", "four"]


def test_a_query_follows_the_same_rule():
    url = "http://host/v1?cache_key=a&code=marker&apiKey=marker"
    assert Endpoint(url).saved_url == "http://host?cache_key=a&code=VALUE&apiKey=VALUE"
