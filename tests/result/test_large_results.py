"""Text that stays on disk gives what text in memory gives."""

import tracemalloc

import pytest
from helpers import DATA, cli

import paircard
from paircard.evidence import Folder, on_disk
from paircard.result import frames

FIXTURES = sorted(path.parent for path in (DATA / "format-1").glob("*/manifest.json"))


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_every_result_verifies_from_disk(path, monkeypatch):
    monkeypatch.setattr(on_disk, "_SMALL_BYTES", 0)
    assert cli("verify", path).exit_code == 0


def test_a_large_frame_holds_what_a_small_one_does(monkeypatch):
    path = DATA / "format-1" / "pair-method-3"
    small = paircard.load(path).records
    monkeypatch.setattr(on_disk, "_SMALL_BYTES", 0)
    monkeypatch.setattr(frames, "_SMALL_BYTES", 0)
    large = paircard.load(path).records
    assert (list(large), type(large.gaps_us[0]) is list) == (list(small), False)
    assert large[["text", "prompt", "gaps_us", "token_ids"]].values.tolist() == (
        small[["text", "prompt", "gaps_us", "token_ids"]].values.tolist()
    )
    assert large.text.str.len().sum() == small.text.str.len().sum()


@pytest.mark.parametrize("packed", [False, True])
def test_the_evidence_is_far_smaller_than_its_text(tmp_path, simulate, packed):
    flags = ("--prompt-tokens", 20000, "--max-tokens", 2, "--concurrency", 8, "--requests", 48, "--warmup", 0)
    assert cli("bench", simulate(), "--out", tmp_path, *flags).exit_code == 0
    text = (tmp_path / "requests.jsonl").stat().st_size
    assert not packed or cli("pack", tmp_path).exit_code == 0
    tracemalloc.start()
    try:
        evidence = Folder(tmp_path).evidence()
        characters = sum(len(request.prompt) for request in evidence.requests.values())
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < text / 4 < characters
