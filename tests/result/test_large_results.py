"""Text that stays on disk gives what text in memory gives."""

import math
import tracemalloc

import pytest
from helpers import DATA, cli

import paircard
from paircard.evidence import Folder, bulky
from paircard.result import frames
from paircard_loadgen import Record, Request

FIXTURES = sorted(path.parent for path in (DATA / "format-1").glob("*/manifest.json"))


def all_values(path):
    """Every field of every request and record in the folder."""
    evidence = Folder(path).recorded.evidence()
    records = [record for load in evidence.records.values() for record in load]
    record_fields = (*Record.__struct_fields__, "later_chunks")
    return [
        *(
            getattr(request, name)
            for request in evidence.requests.values()
            for name in Request.__struct_fields__
        ),
        *(getattr(record, name) for record in records for name in record_fields),
    ]


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_every_result_verifies_from_disk(path, monkeypatch):
    monkeypatch.setattr(bulky, "_SHORT_LINE_BYTES", 0)
    assert cli("verify", path).exit_code == 0


@pytest.mark.parametrize("name", ["pair", "bench-method-3"])
def test_a_field_on_disk_has_the_value_that_it_has_in_memory(name, monkeypatch):
    monkeypatch.setattr(bulky, "_SHORT_LINE_BYTES", math.inf)
    in_memory = all_values(DATA / "format-1" / name)
    monkeypatch.setattr(bulky, "_SHORT_LINE_BYTES", 0)
    assert all_values(DATA / "format-1" / name) == in_memory


def test_a_large_frame_holds_what_a_small_one_does(monkeypatch):
    path = DATA / "format-1" / "pair-method-3"
    small = paircard.load(path).records
    monkeypatch.setattr(bulky, "_SHORT_LINE_BYTES", 0)
    monkeypatch.setattr(frames, "_MOST_PLAIN_BYTES", 0)
    large = paircard.load(path).records
    assert list(large) == list(small)
    assert type(large.gaps_us[0]) is not list
    assert large.gaps_us[0][:2] == small.gaps_us[0][:2]
    bulky_columns = ["text", "prompt", "gaps_us", "token_ids"]
    assert large[bulky_columns].values.tolist() == small[bulky_columns].values.tolist()
    assert large.text.str.len().sum() == small.text.str.len().sum()


def bytes_held_after_reading_every_prompt(path):
    """Gives those bytes, and the length of all the prompts."""
    tracemalloc.start()
    try:
        evidence = Folder(path).evidence()
        characters = sum(len(request.prompt) for request in evidence.requests.values())
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return held_bytes, characters


def test_the_evidence_is_far_smaller_than_its_text_whether_packed_or_not(tmp_path, simulate):
    flags = ("--prompt-tokens", 20000, "--max-tokens", 2, "--concurrency", 8, "--requests", 48, "--warmup", 0)
    assert cli("bench", simulate(), "--out", tmp_path, *flags).exit_code == 0
    file_bytes = (tmp_path / "requests.jsonl").stat().st_size
    plain = bytes_held_after_reading_every_prompt(tmp_path)
    assert cli("pack", tmp_path).exit_code == 0
    packed = bytes_held_after_reading_every_prompt(tmp_path)
    for held_bytes, characters in (plain, packed):
        assert held_bytes < file_bytes / 4 < characters
