"""What a plan's file may not hold, and on which lines its keys and comments stand."""

import pytest
from helpers import cli, write

from paircard.plan.lines import comments_of, line_of
from paircard.preflight import read_study
from paircard_loadgen import InputError

PAIR = 'target.model = "m"\nspeculation.method = "mtp"\n'
ATTACHED = 'baseline.url = "http://127.0.0.1:1"\ncandidate.url = "http://127.0.0.1:2"\n'


def refusal(tmp_path, text):
    with pytest.raises(InputError) as error:
        read_study(write(tmp_path / "plan.toml", PAIR + text))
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
def test_what_only_resembles_a_secret_or_a_part_is_taken(tmp_path, text):
    plan, *_ = read_study(write(tmp_path / "plan.toml", PAIR + text))
    assert plan.candidate.model == "m"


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


LAID_OUT = """# rounds = 1
target.model = "rounds = 2 # none"
[load]  # é
"rounds" = 3
body = { stop = [  # within
  { name = "a" },
] }
[[workload]]
name = "first"
[[workload]]
name = '''
# none'''
[workload.fields]
prompt = "text"
"""


@pytest.mark.parametrize(
    ("key", "line"),
    [
        ("target.model", 2),
        ("load", 3),
        ("load.rounds", 4),
        ("load.body.stop.0.name", 6),
        ("workload.0.name", 9),
        ("workload.1.name", 11),
        ("workload.1.fields.prompt", 14),
        ("workload.fields.prompt", 14),
        ("workload.name", None),
        ("load.rate", None),
    ],
)
def test_a_key_has_a_line_if_it_stands_there_once(key, line):
    assert line_of(LAID_OUT, key.split(".")) == line


def test_comments_keep_their_lines():
    lines = enumerate(comments_of(LAID_OUT).split("\n"), 1)
    assert {number: line for number, line in lines if line} == {1: " rounds = 1", 3: " é", 5: " within"}


def test_no_comment_is_missed_in_toml_1_1():
    assert comments_of('a = {\n  b = "\\e", # first\n  # second\n}') == "\n first\n second\n"
