"""What a plan's file may not hold: a secret, a part of a larger service, or too much."""

import pytest
from helpers import cli, write

from paircard.plan import read_plan
from paircard_loadgen import InputError

PAIR = 'target.model = "m"\nspeculation.method = "mtp"\n'
ATTACHED = 'baseline.url = "http://127.0.0.1:1"\ncandidate.url = "http://127.0.0.1:2"\n'


def refusal(tmp_path, text):
    with pytest.raises(InputError) as error:
        read_plan(write(tmp_path / "plan.toml", PAIR + text))
    return str(error.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("""engine.args = ["-tp", "2", "--a", '{"b": {"password": "marker"}}']""", "args: --a holds"),
        ('engine.args = ["--a.b.secret_key", "marker"]', "Write ${NAME}"),
        ('engine.args = ["--a=redis://:marker@b"]', "Write ${NAME}"),
        ('engine.args = ["--a", "https://b?access_token=marker"]', "Write ${NAME}"),
        ('engine.args = ["--watermark-config.key", "987654321"]', "Write ${NAME}"),
        ('engine.args = ["--hf-token", "marker"]', "Set HF_TOKEN"),
        ('engine.args = "--a.password marker"', "engine.args holds"),
        ('engine.env.CACHE_URL = "redis://:marker@b"', "export it"),
        ('engine.env.db_password = "marker"', "export it"),
        ('speculation.draft_load_config = { extra = { token = "marker" } }', "Write ${NAME}"),
        ('[[workload]]\nfile = "https://me:marker@b/prompts"', "workload[0].file holds"),
        ("\n# export HF_TOKEN=marker", "comment on line 4"),
        ('engine.args = [\n# "--api-key",\n# "marker",\n]', "comment on line 5"),
        ('engine.python = "#" # was redis://:marker@b', "comment on line 3"),
    ],
)
def test_a_secret_is_refused_and_not_repeated(tmp_path, text, words):
    message = refusal(tmp_path, text)
    assert words in message
    assert "marker" not in message


def test_tune_refuses_a_secret_too(tmp_path):
    plan = write(tmp_path / "plan.toml", PAIR + "# password: marker")
    assert "comment on line 3" in cli("tune", plan, "--out", tmp_path / "out").stderr


@pytest.mark.parametrize(
    "text",
    [
        """engine.args = ["--a", '{"password": "${WORD}"}', "--b.token=${WORD}"]""",
        """engine.args = ["--hf-overrides", '{"audio_token": "AUDIO"}', "--tokenizer", "org/words"]""",
        ATTACHED + 'baseline.headers_env = { Authorization = "MY_HEADER", api-key = "MY_KEY" }',
        ATTACHED + 'engine.args = ["--nnodes", "2"]',
        "# Limit for the first token: 200ms. Export HF_TOKEN first.",
    ],
)
def test_these_are_taken(tmp_path, text):
    assert read_plan(write(tmp_path / "plan.toml", PAIR + text))[0].target.model == "m"


REFUSED = {
    "a variable for a size": ('engine.args = ["-tp", "${GPUS}"]', "known from the plan alone"),
    "a variable in a variable": ('engine.env.A = "redis://:${WORD}@b"', "export A"),
    "several machines": ('engine.args = ["--nnodes", "2"]', "attach to them"),
    "one rank": ('engine.args = ["--data-parallel-rank=0"]', "attach to them"),
    "deep list": ("speculation.a = " + "[" * 5000 + "]" * 5000, "nested more than 64"),
    "deep key": ("speculation" + ".a" * 100 + " = 1", "nested more than 64"),
    "deep table": ("speculation.a = " + "{a = " * 70 + "1" + "}" * 70, "speculation.a is nested more"),
    "many cells": (f"load.concurrency = {list(range(1, 2000))}", "1,000 cells"),
    "deep flag": (f'engine.args = ["--a", "{"[" * 100}"]', "--a is nested more than 64"),
    "long key": ("a" * 300 + " = 1", "more than 200 characters"),
    "long number": ("load.rounds = " + "9" * 5000, "number that is too long"),
    "long hexadecimal": ("load.rounds = 0x" + "f" * 5000, "number that is too long"),
    "long argument": (f'engine.args = ["--a", "{"b" * 140_000}"]', "over 128 KiB"),
    "many values": ("load.rate = [" + "1," * 60_000 + "]", "Shorten load.rate"),
    "large file": ("#" * (1 << 20), "1 MiB"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_the_refusal_names_its_cause(tmp_path, kind):
    text, words = REFUSED[kind]
    assert words in refusal(tmp_path, text)
