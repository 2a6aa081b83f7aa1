"""Replies that a gateway compressed."""

import asyncio
import gzip
import zlib
from unittest.mock import Mock

import pytest
from helpers import DONE, GOOD_STREAM, event
from loads import LAST_CHUNK, bench, chunk, posting, unwrapped

from paircard_loadgen import CODECS, Record
from paircard_loadgen.wire.connection import Connection

EVENTS = [event("a", tokens=1), event("b", tokens=2), event("c", "stop", 3), DONE]


def head(coding, status=200):
    return b"HTTP/1.1 %d X\r\nContent-Encoding: %b\r\nTransfer-Encoding: chunked\r\n\r\n" % (status, coding)


def received(opening, bodies):
    """The bodies come a second apart."""

    async def receive():
        records = []
        connection = Connection(CODECS["chat"], lambda _, ended, __: records.append(ended()))
        connection.attach(Mock())
        connection.send(Record(0, 0, 0), b"", origin=0.0, timeout=600)
        for second, data in enumerate([opening, *map(chunk, bodies), LAST_CHUNK]):
            connection.received_many([data], times=[second], plain=0)
        return records[0]

    return asyncio.run(receive())


def flushed(window_bits):
    packer = zlib.compressobj(wbits=window_bits)
    return [*(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) for data in EVENTS), packer.flush()]


@pytest.mark.parametrize(
    ("coding", "bodies"),
    [
        (b"gzip", flushed(31)),
        (b"Deflate", flushed(15)),
        (b"gzip", list(map(gzip.compress, EVENTS))),
        (b"identity", EVENTS),
    ],
)
def test_it_is_read_and_timed_event_by_event(coding, bodies):
    record = received(head(coding), bodies)
    assert record.error is None
    assert record.text == "abc"
    assert record.gaps_us == [1_000_000, 1_000_000]


def test_an_errors_body_is_read_too():
    assert received(head(b"gzip", 429), [gzip.compress(b'{"error": "slow down"}')]).message == "slow down"


def test_a_small_body_that_unpacks_past_the_limits_is_refused():
    assert "16 MiB" in received(head(b"gzip"), [gzip.compress(b"data: " + bytes(20 << 20))]).message


def test_a_damaged_body_is_named():
    assert "not valid gzip" in received(head(b"gzip"), [GOOD_STREAM]).message


def test_another_compression_is_named_before_any_load(tmp_path, raw_server):
    url = posting(raw_server, lambda _: head(b"br") + chunk(b"\x0b\x02\x80") + LAST_CHUNK)
    result = bench(tmp_path, url, "--model", "m")
    assert result.exit_code == 4
    assert "compressed with br" in unwrapped(result.stderr)
