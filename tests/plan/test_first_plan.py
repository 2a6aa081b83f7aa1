"""`init --from`: a plan from the way someone already serves."""

import tomllib

import pytest
from click.testing import CliRunner
from helpers import cli, write

from paircard.cli import main

HEAD = '{"method": "eagle3", "model": "org/head", "num_speculative_tokens": 3}'
LINE = f"vllm serve org/model -tp 2 --max-model-len=8192 --port 8000 --speculative-config '{HEAD}'"
SCRIPT = """#!/usr/bin/env bash
# Don't start this twice: vllm serve other/model
set -euo pipefail
MODEL="org/model"; HEAD=org/head
SIZES="-tp ${TP:-2} --max-model-len 8192"
echo vllm serve starts
exec /opt/venv/bin/vllm serve "$MODEL" $SIZES \\
  --port "$PORT" `# the proxy's` \\
  -sc "{\\"method\\": \\"eagle3\\", \\"model\\": \\"${HEAD}\\", \\"num_speculative_tokens\\": 3}" \\
  "$@" > "$(date +%F).log" 2>&1 &
"""
YAML = """# vllm serve --config this.yaml
model: org/model
port: 8000
speculative_config: {method: eagle3, model: org/head, num_speculative_tokens: 3, revision: null}
"""
DOCKER = "sudo docker run -d --rm --gpus all --name vllm -p 8000:8000 --ipc=host vllm/vllm-openai:latest"


def planned(tmp_path, source):
    (tmp_path / "serve").write_bytes(source if isinstance(source, bytes) else source.encode())
    result = cli("init", path := tmp_path / "plan.toml", "--from", tmp_path / "serve")
    return result, tomllib.loads(path.read_text()) if path.exists() else None


@pytest.mark.parametrize(
    "source",
    [
        LINE,
        f"$ nohup {LINE} | tee log",
        LINE.replace("vllm serve", "python3 -m vllm.entrypoints.openai.api_server --model"),
        LINE.replace("vllm serve", f"{DOCKER} --model"),
        LINE.replace("vllm serve", DOCKER),
        f"{DOCKER} {LINE}",
        "bash -lc 'vllm serve org/model -tp 2 --max-model-len 8192 --config base.yaml'",
        LINE.split(" --spec")[0] + " -sc.method eagle3 -sc.model=org/head -sc.num_speculative_tokens 3",
        LINE.split(" --spec")[0] + " --spec-method eagle3 --spec-model org/head --spec-tokens 3",
        SCRIPT,
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.encode("utf-16"),
    ],
)
def test_each_way_of_writing_one_deployment_gives_one_plan(tmp_path, source):
    write(tmp_path / "base.yaml", YAML)
    result, plan = planned(tmp_path, source)
    assert (plan["target"], plan["engine"]) == (
        {"model": "org/model"},
        {"args": ["-tp", "2", "--max-model-len", "8192"]},
    )
    assert plan["speculation"] == {"method": "eagle3", "model": "org/head", "num_speculative_tokens": 3}
    assert result.stdout.splitlines()[:-1] == ["Left out --port: servers get a free port on loopback."]


def test_yaml_keeps_its_switches_lists_and_tables(tmp_path):
    more = (
        "enforce-eager: true\nenable-prefix-caching: false\nlora-modules: [a=b, c=d]\nhf-overrides: {a: 1}\n"
    )
    _, plan = planned(tmp_path, YAML + more + "revision: main\n")
    assert plan["target"] == {"model": "org/model", "revision": "main"}
    assert plan["engine"]["args"] == [
        *("--enforce-eager", "--no-enable-prefix-caching", "--lora-modules", "a=b", "c=d"),
        *("--hf-overrides", '{"a": 1}'),
    ]


def test_a_container_gives_its_variables_and_the_hosts_folders(tmp_path):
    options = "run -e VLLM_USE_X=1 --env=TZ=UTC -v /data/models:/models:ro"
    result, plan = planned(
        tmp_path, DOCKER.replace("run", options) + " /models/big --chat-template=/models2/t"
    )
    assert (plan["target"]["model"], plan["speculation"]["method"]) == ("/data/models/big", "ngram")
    assert plan["engine"] == {"args": ["--chat-template", "/models2/t"], "env": {"VLLM_USE_X": "1"}}
    assert ("Left out TZ" in result.stdout, "tries n-gram" in result.stdout) == (True, True)


def test_no_secret_is_saved_or_shown_and_nothing_is_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "export HF_TOKEN=marker VLLM_PROXY=http://me:marker@proxy; NOW=$(touch ran)\n"
        "VLLM_API_KEY=marker vllm serve org/model --api-key marker --hf-token=$HF_TOKEN "
        "--max-num-batched-tokens 8 "
        """--model-loader-extra-config '{"secret_access_key": "marker"}' --otlp-traces-endpoint http://a:marker@b"""
    )
    result, plan = planned(tmp_path, script)
    assert plan["engine"] == {"args": ["--max-num-batched-tokens", "8"]}
    assert ("marker" in result.output, result.stdout.count("Left out")) == (False, 7)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "no `vllm serve` command"),
        (f"{LINE}\n\n{LINE}", "on lines 1, 3"),
        ("vllm serve $MODEL", "needs $MODEL"),
        ("vllm serve m -tp $(nproc)", "-tp needs $(...)"),
        ("if a; then TP=1; else TP=2; fi\nvllm serve m -tp $TP", "needs $TP"),
        ('ARGS=(-tp 2)\nvllm serve m --enforce-eager "${ARGS[@]}"', "needs ${ARGS[@]}"),
        ("vllm serve m --port 1 $MORE", "$MORE"),
        ("vllm serve --port 1", "names no model"),
        ('vllm serve m -sc {"method": "mtp"}', "Check the quotes"),
        ("vllm serve m\n-sc '{", "line 2"),
        ("vllm serve m \\\n -tp 2\n --enforce-eager", "line 3"),
        ("vllm serve m -sc.method draft_model", "speculation.model is missing"),
        ("vllm serve --config gone.yaml", "gone.yaml"),
        ("model: m\n  port: 1", "line 2 is not valid YAML"),
        (b"vllm serve caf\xe9", "UTF-8"),
    ],
)
def test_what_is_unclear_is_named_and_nothing_is_written(tmp_path, monkeypatch, source, words):
    monkeypatch.setenv("MODEL", "from/the-shell")
    result, plan = planned(tmp_path, source)
    assert (result.exit_code, words in result.stderr, plan) == (2, True, None)


def test_paths_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/a b")
    _, plan = planned(tmp_path, 'vllm serve "$HOME/model" --chat-template ~/chat.jinja')
    assert (plan["target"]["model"], plan["engine"]["args"][1]) == ("/home/a b/model", "/home/a b/chat.jinja")


def test_standard_input(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path / "plan.toml"), "--from", "-"], input=LINE)
    assert tomllib.loads((tmp_path / "plan.toml").read_text())["target"] == {"model": "org/model"}
