"""Reading a folder again while its run appends to it."""

import msgspec
import pytest
from helpers import DATA

from paircard.evidence import DamagedError, Folder, Place, TokensCounted, succeeded
from paircard.evidence.reader import EvidenceReader
from paircard_loadgen import Record, Request

PLACE = Place("endpoint", 1, "timed", 1, "short", 1)
RECORDS = "records/endpoint-01.jsonl"


@pytest.fixture
def reader(tmp_path):
    (tmp_path / "records").mkdir()
    (tmp_path / "evidence").mkdir()
    return EvidenceReader(Folder(tmp_path), Folder(DATA / "format-1" / "bench").header())


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def record_line(request_id, place=PLACE, **fields):
    record = Record(request_id, sent_s=0, ended_s=1, **fields)
    return msgspec.json.encode(msgspec.to_builtins(place) | msgspec.to_builtins(record)) + b"\n"


def save(folder, request_id, **fields):
    request = Request(request_id, "short", "copy", f"Prompt {request_id}.", 8)
    append(folder / "requests.jsonl", msgspec.json.encode(request) + b"\n")
    append(folder / RECORDS, record_line(request_id, **fields))


def ids(records):
    return [record.request for record in records]


def test_new_lines_join_the_old_in_the_order_of_their_requests(tmp_path, reader):
    assert reader.read().records == {}
    save(tmp_path, 5)
    save(tmp_path, -1, error="timeout")
    assert ids(reader.read().records[PLACE]) == [-1, 5]
    save(tmp_path, 2)
    evidence = reader.read()
    assert ids(evidence.records[PLACE]) == [-1, 2, 5]
    assert ids(succeeded(evidence.records[PLACE])) == [2, 5]
    assert [request.prompt for request in evidence.requests.values()] == [
        "Prompt -1.",
        "Prompt 2.",
        "Prompt 5.",
    ]
    assert 3 not in evidence.requests


def test_what_was_read_is_not_read_again(tmp_path, reader):
    save(tmp_path, 0)
    reader.read()
    for path in (tmp_path / "requests.jsonl", tmp_path / RECORDS):
        path.write_bytes(b"?" * (path.stat().st_size - 1) + b"\n")
    save(tmp_path, 1)
    assert ids(reader.read().records[PLACE]) == [0, 1]


def test_a_line_is_read_once_it_is_whole(tmp_path, reader):
    save(tmp_path, 0)
    line = record_line(0, error="timeout")
    append(tmp_path / RECORDS, line[:20])
    assert len(reader.read().records[PLACE]) == 1
    append(tmp_path / RECORDS, line[20:])
    assert len(reader.read().records[PLACE]) == 2


def test_a_damaged_line_is_named(tmp_path, reader):
    save(tmp_path, 0)
    append(tmp_path / RECORDS, b"{}\n")
    with pytest.raises(DamagedError, match=r"endpoint-01\.jsonl, line 2, is damaged"):
        reader.read()


def test_tokens_that_are_counted_later_reach_only_their_own_load(tmp_path, reader):
    other_place = msgspec.structs.replace(PLACE, round=2)
    save(tmp_path, 0)
    append(tmp_path / RECORDS, record_line(0, other_place))
    assert reader.read().records[PLACE][0].output_tokens is None
    append(tmp_path / "evidence/journal-01.jsonl", msgspec.json.encode(TokensCounted(PLACE, {0: 7})) + b"\n")
    records = reader.read().records
    assert records[PLACE][0].output_tokens == 7
    assert records[other_place][0].output_tokens is None
