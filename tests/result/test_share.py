"""A result with the user's text is closed to others, and `share` makes the copy to pass on."""

import json
import stat

import pytest
from helpers import DATA, checkpoint, cli, read, snapshot, write

from paircard.evidence import Folder

# Whatever is the user's own holds this word.
USER_WORD = "zebra"
PLAN = f"""# A comment of the {USER_WORD} team.
target.model = "{USER_WORD}-models/target"
speculation = {{ method = "ngram", num_speculative_tokens = 3 }}
engine.args = ["--download-dir", "/srv/{USER_WORD}/cache", "--otlp-traces-endpoint", "http://{USER_WORD}.example:4317/v1"]
sampling.stop = ["{USER_WORD} ends"]
[load]
concurrency = [2]
rounds = 2
max_rounds = 2
body = {{ user = "{USER_WORD}-7" }}
[[workload]]
file = "{USER_WORD}-data/rows.jsonl"
max_tokens = 13
requests = 4
"""


@pytest.fixture
def rows(tmp_path):
    (tmp_path / f"{USER_WORD}-data").mkdir()
    rows = (
        {
            "prompt": f"The {USER_WORD} asks {number}.",
            "kind": f"{USER_WORD} {number % 2}",
            f"{USER_WORD}_id": number,
        }
        for number in range(200)
    )
    text = "".join(json.dumps(row) + "\n" for row in rows)
    return write(tmp_path / f"{USER_WORD}-data" / "rows.jsonl", text)


def files_with_text(path, text=USER_WORD):
    return [name for name in Folder(path).names() if text.encode() in Folder(path).read(name)]


def is_closed(path):
    return not stat.S_IMODE(path.stat().st_mode) & 0o077


@pytest.mark.parametrize("command", ["run", "tune"])
def test_a_launched_result_and_its_copy(tmp_path, fake_engine, rows, command):
    (tmp_path / f"{USER_WORD}-models").mkdir()
    checkpoint(tmp_path / f"{USER_WORD}-models" / "target")
    out = tmp_path / "out"
    copy = tmp_path / "copy"
    cli(command, write(tmp_path / "plan.toml", PLAN), "--out", out)
    before = snapshot(out)
    assert files_with_text(out)
    assert is_closed(out)
    assert cli("share", out, "--out", copy).exit_code == 0
    assert files_with_text(copy) == []
    assert files_with_text(copy, str(tmp_path)) == []
    assert list(copy.rglob("*.log")) == []
    assert not is_closed(copy)
    assert cli("verify", copy).stdout.split(": ")[1] == cli("verify", out).stdout.split(": ")[1]
    assert snapshot(out) == before


def test_a_bench_and_its_copy(tmp_path, simulate, rows):
    out = tmp_path / "out"
    copy = tmp_path / "copy"
    cli("bench", simulate(), "--out", out, "--workload", rows, "--concurrency", 2, "--max-tokens", 4)
    assert is_closed(out)
    cli("share", out, "--out", copy)
    assert files_with_text(copy) == []
    assert files_with_text(copy, "127.0.0.1") == []
    assert cli("verify", copy).exit_code == 0
    original, shared = (read(folder / "summary.json")["cells"][0] for folder in (out, copy))
    assert shared["latency_ms"] == original["latency_ms"]


def test_a_packed_result_of_an_older_method(tmp_path):
    source = DATA / "format-1" / "rejudged-method-3"
    assert files_with_text(source, "MADEUP")
    assert "judged by method 4" in cli("share", source, "--out", tmp_path / "copy").stdout
    assert files_with_text(tmp_path / "copy", "MADEUP") == []
    assert cli("verify", tmp_path / "copy").exit_code == 0
    cli("rejudge", source, "--out", tmp_path / "rejudged")
    assert is_closed(tmp_path / "rejudged")
