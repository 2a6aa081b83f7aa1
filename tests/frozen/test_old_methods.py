"""Methods 1 and 2 still give what their release gave, to the letter."""

import lzma

import msgspec
import pytest
from helpers import DATA
from msgspec.structs import replace

from paircard.evidence import Arm, Evidence, Place, Ready, RunHeader
from paircard.evidence.types import JournalEntry
from paircard.result import Analysis, saved_files
from paircard.result.differences import json_differences
from paircard_loadgen import Record, Request
from paircard_servers import Exchange

# Each line: the evidence of one gate's case, and the files that the release computed from it.
CASES = lzma.decompress((DATA / "format-1" / "gate-cases.jsonl.xz").read_bytes()).splitlines()


class SavedEvidence(msgspec.Struct):
    header: RunHeader
    requests: list[Request]
    journal: list[JournalEntry]
    records: list[tuple[Place, list[Record]]]
    arms: list[tuple[Ready, dict | None, dict[str, Exchange]]]


class Case(msgspec.Struct):
    evidence: SavedEvidence
    methods: dict[int, dict]


def later_key(key, saved):
    return key == "criteria_declared_first" and not saved


@pytest.mark.parametrize("number", range(len(CASES)))
def test_a_card_is_as_released(number):
    case = msgspec.json.decode(CASES[number], type=Case)
    saved = case.evidence
    for method, files in case.methods.items():
        requests, arms = (
            {request.id: request for request in saved.requests},
            [Arm(*arm) for arm in saved.arms],
        )
        evidence = Evidence(
            replace(saved.header, method=method), requests, saved.journal, dict(saved.records), arms
        )
        for name, now in saved_files(Analysis.of_evidence(evidence, "")).items():
            assert list(json_differences({"format": 1} | files[name], now, later_key)) == []
