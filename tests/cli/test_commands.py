import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import DATA, ROOT, cli, read, write

import paircard
from paircard.cli import main
from paircard.plan import resolve_flags, traffic_flags
from paircard_loadgen import InputError
from paircard_servers import Behaviour


def test_a_crash_never_exits_as_a_rejection(monkeypatch):
    monkeypatch.setattr("paircard.result.verify", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["verify", "."])
    assert result.exit_code == 4
    assert "ZeroDivisionError" in result.stderr


def test_the_simulators_defaults_in_the_help_are_the_real_ones():
    flags = main.commands["simulate"].make_context("simulate", []).params
    behaviour = {name: flags[name] for name in flags.keys() - {"host", "port", "verbose"}}
    assert Behaviour(**behaviour) == Behaviour()


def test_the_defaults_in_the_help_of_bench_are_the_real_ones():
    shown = {name: flag.default for name, flag in traffic_flags().items()}
    del shown["seed"], shown["arrival"], shown["burstiness"]  # Giving these changes other settings too.
    assert resolve_flags(shown | {"goodput": "ttft:1"}) == resolve_flags({"goodput": "ttft:1"})


def test_a_new_load_setting_takes_one_line(tmp_path, simulate):
    for package in ("paircard", "loadgen/paircard_loadgen"):
        shutil.copytree(ROOT / package, tmp_path / Path(package).name)
    traffic = tmp_path / "paircard/plan/traffic.py"
    line = '    ramp_s: Annotated[Positive | None, flag("Reach the load over this time.")] = None\n'
    before, mark, after = traffic.read_text().partition("\n    @property\n    def levels")
    write(traffic, before + line + mark + after)
    script = f"""
import paircard, paircard.cli
from click.testing import CliRunner
def run(words): return CliRunner().invoke(paircard.cli.main, words.split()).output
small = "bench {simulate()} --concurrency 1 --requests 2 --max-tokens 2"
print(run("bench --help"), run(small + " --ramp-s 0 --out refused"))
run(small + " --ramp-s 2.5 --out ramped")
run(small + " --out plain")
print(paircard.load("ramped").summary["study"]["traffic"]["load"], run("compare plain ramped"))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "Reach the load over this time." in output
    assert "--ramp-s: expected `float` > 0" in output
    assert "'ramp_s': 2.5" in output
    assert "--ramp-s 2.5" in (tmp_path / "ramped/report.html").read_text()


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("concurrency", "1, 8", np.array([1, 8])),
        ("concurrency", "1,2", range(1, 3)),
        ("rate", "2.5", np.float32(2.5)),
        ("requests", "7", np.int64(7)),
        ("prompt_tokens", "100,200", (100, 200)),
        ("stop", ("a,b",), "a,b"),
        ("body", '{"top_k": 5}', {"top_k": 5}),
        ("goodput", ("ttft:200,tpot:20",), {"ttft": 200, "tpot_ms": 20}),
        ("mix", ("short=7,long=3",), {"short": 7, "long": 3}),
    ],
)
def test_a_keyword_means_what_its_flag_does(name, text, value):
    assert resolve_flags({name: value}) == resolve_flags({name: text}) != resolve_flags({})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"concurency": 1}, "There is no flag --concurency. The nearest is --concurrency."),
        ({"rounds": 3}, "There is no flag --rounds. `paircard bench --help` lists them."),
        ({"api": "grpc"}, "--api: 'grpc' is not valid. The valid values are chat, completions, responses."),
        ({"requests": 1.5}, "--requests: '1.5' is not a whole number."),
        ({"rate": "nan"}, "--rate: 'nan' is not a finite number."),
        ({"api": "chatt"}, "--api: 'chatt' is not valid. The nearest valid value is 'chat'"),
        ({"search": "none"}, "--search: 'none' is not valid."),
        ({"stop": "\udcff"}, "--stop: it is not UTF-8 text."),
        ({"body": {"a": object()}}, "Write a JSON object"),
    ],
)
def test_a_wrong_flag_or_keyword_is_named(flags, message):
    with pytest.raises(InputError, match=re.escape(message)):
        resolve_flags(flags)


def test_verbose_logs_the_steps_and_no_secret_or_prompt(tmp_path, simulate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-canary-in-the-environment")
    prompts = write(tmp_path / "prompts.txt", "A canary in a prompt.\n")
    flags = (
        "--header",
        "X-Team: canary-in-a-header",
        "--body",
        '{"user": "canary-in-a-body"}',
        "--requests",
        2,
    )
    command = ("bench", simulate(), "--workload", prompts, "--concurrency", 1, "--max-tokens", 2, *flags)
    log = cli(*command, "--out", tmp_path / "verbose", "--verbose").stderr
    assert f"paircard {paircard.__version__}, Python 3." in log
    assert "msgspec 0." in log
    assert "LoadBegan(phase='timed'" in log
    assert "canary" not in log
    assert "LoadBegan" not in cli(*command, "--out", tmp_path / "quiet").stderr


def test_verbose_shows_where_a_command_failed(tmp_path):
    result = CliRunner().invoke(main, ["check", str(tmp_path / "missing.toml"), "--verbose"])
    assert result.exit_code == 2
    assert "in read_plan_bytes" in result.stderr


def test_the_schemas_fit_a_real_card_and_refuse_a_wrong_one(tmp_path, simulate):
    cli("rejudge", DATA / "format-1" / "pair-method-3", "--out", tmp_path / "pair")
    cli("bench", simulate(), "--out", tmp_path / "bench", "--rate", 200, "--requests", 4, "--max-tokens", 2)
    for folder, file in (("pair", "card"), ("pair", "summary"), ("bench", "summary")):
        schema = json.loads(cli("schema", file).stdout)
        saved = read(tmp_path / folder / f"{file}.json")
        jsonschema.validate(saved, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(saved | {"cells": [saved["cells"][0] | {"concurrency": "8"}]}, schema)
