"""Other load generators' flags get the names of ours."""

import re

import click
import pytest
from helpers import ROOT, cli

from paircard.cli import main
from paircard.cli.other_tools import EQUIVALENTS

BENCH = main.commands["bench"]
OURS = {name for option in BENCH.get_params(click.Context(BENCH)) for name in option.opts}
THEIRS = " ".join(EQUIVALENTS).split()


@pytest.mark.parametrize(
    ("command", "lines"),
    [
        ("--num-prompts 10", ["--num-prompts: use --requests."]),
        ("URL --out o --max-concurrency=8", ["--max-concurrency: use --concurrency."]),
        ("--random_input_len 9", ["--random_input_len: use --prompt-tokens."]),
        (
            "--model m --plot-timeline --isl 5 --max-seconds 3",
            [
                "--plot-timeline: there is no such flag.",
                "--isl: use --prompt-tokens.",
                "--max-seconds: use --duration.",
            ],
        ),
    ],
)
def test_every_flag_of_a_pasted_command_is_answered_at_once(command, lines):
    result = cli("bench", *command.split())
    assert result.exit_code == 2
    assert re.findall(r"^  (--.*)", result.stderr, re.M) == lines


@pytest.mark.parametrize("words", [["--api-key", "sk-secret"], ["--api-key=sk-secret"]])
def test_a_value_is_not_repeated(words):
    message = cli("bench", *words).stderr
    assert "OPENAI_API_KEY" in message
    assert "sk-secret" not in message


def test_a_slip_of_the_finger_still_gets_its_suggestion():
    assert "--requests" in cli("bench", "--requets", 3).stderr


def test_the_table_leads_from_flags_that_we_lack_to_flags_that_we_have():
    assert OURS & set(THEIRS) == set()
    assert len(THEIRS) == len(set(THEIRS))
    assert set(re.findall(r"--[\w-]+", " ".join(EQUIVALENTS.values()))) <= OURS


def test_the_manual_has_the_same_table():
    rows = [f"| `{'`, `'.join(theirs.split())}` | {ours} |" for theirs, ours in EQUIVALENTS.items()]
    table = "\n".join(["| Theirs | Use |", "| --- | --- |", *rows])
    assert any(f"{table}\n\n" in page.read_text() + "\n" for page in ROOT.glob("docs/**/*.md")), table
