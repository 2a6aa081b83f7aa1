"""Fuzz the reading of a reply: any bytes give one record, and the same one wherever they are cut.

pip install atheris
python fuzz/stream.py -max_total_time=600
"""

import asyncio
import random
from collections.abc import Iterator
from itertools import pairwise

import atheris  # type: ignore[import-untyped]
import msgspec
from _harness import CAPTURES, fuzz

with atheris.instrument_imports(include=["loadgen"]):
    from paircard_loadgen import Record
    from paircard_loadgen.wire.connection import Connection
    from paircard_loadgen.wire.reply import Reply

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
TEXT = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
BODIES = (
    TEXT * 4 + b'data: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n',
    b'data: {"choices":[{"text":"a"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}\n\n' * 4,
    b'\xef\xbb\xbf: x\r\nevent: e\rdata:{"choices":\rdata: [{"delta":{"reasoning":"\xc3\xa9"}}]}\r\n\r\n',
    TEXT + b'data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}\n\n',
    b'data: {"choices":[{"text":"a","token_ids":[7],"logprobs":{"top_logprobs":[{"token_id:7":-1}]}}]}\n\n',
    TEXT * 2 + b'data: {"error":{"message":"m"}}\n\n',
    TEXT * 2 + b'data: {"timings":{"predicted_n":2,"cache_n":0,"draft_n":1,"draft_n_accepted":1}}\n\n',
)
WORDS = ("data: ", "\n\n", "\r\n", "[DONE]", "null", "1e999", "\\ud83d", '"error"', '"usage"', "},{", "\0")
LOOP = asyncio.new_event_loop()


class Nowhere:
    def write(self, data: bytes) -> None: ...

    def abort(self) -> None: ...


def chunked(pieces: list[bytes]) -> list[bytes]:
    return [HEAD, *(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece), b"0\r\n\r\n"]


def cut(data: bytes, draw: random.Random) -> list[bytes]:
    edges = sorted({0, len(data), *draw.choices(range(len(data) + 1), k=draw.choice((1, 8, 64)))})
    return [data[start:end] for start, end in pairwise(edges)]


def untimed(record: Record) -> bytes:
    assert "callback" not in (record.message or "") or record.error != "bad_http", "the parser hid an error"
    assert msgspec.json.decode(msgspec.json.encode(record), type=Record) == record
    record.sent_s = record.ended_s = 0
    record.ttft_ms = record.latency_ms = None
    record.gaps_us = [0] * len(record.gaps_us)
    return msgspec.json.encode(record)


async def over_http(reads: list[bytes], batch: int = 0) -> bytes:
    """With `batch`, reads from the middle of a stream are held back as the socket holds them."""
    records: list[Record] = []
    connection, held = Connection(lambda _, ended, __: records.append(ended())), list[bytes]()
    connection.attach(Nowhere())
    connection.send(Record(0, 0, 0), b"", 0.0, 600)
    for data in (*reads, b""):
        if len(held) < batch and connection.mid_stream and data.endswith(b"}\n\n\r\n"):
            held.append(data)
            continue
        if held:
            connection.received_run(held, [1.0] * len(held))
            held = []
        if not (data and connection.usable):
            break
        connection.received(data, 1.0)
    connection.connection_lost(None)
    (record,) = records
    return untimed(record)


def as_runs(pieces: list[bytes], size: int) -> bytes:
    reply = Reply(Record(0, 0, 0), 0.0)
    for at in range(0, len(pieces), size):
        reply.put_off(run := pieces[at : at + size], [1.0] * len(run))
    return untimed(reply.finish(0.0, 1.0))


async def compare(data: bytes) -> None:
    """The first byte picks the cuts, and whether the rest is a whole HTTP reply or only its body."""
    choice, rest = sum(data[:1]), data[1:]
    draw = random.Random(choice)
    if choice % 2:
        records = [await over_http([rest]), await over_http(cut(rest, draw))]
    else:
        *events, last = rest.split(b"\n\n")
        pieces, size = [*(event + b"\n\n" for event in events), last], draw.randint(1, 4)
        records = [
            await over_http(chunked([rest])),
            await over_http(cut(b"".join(chunked(cut(rest, draw))), draw)),
            await over_http(chunked(pieces), size),
            as_runs(pieces, size),
        ]
    assert len(set(records)) == 1, records


def seeds() -> Iterator[bytes]:
    real = (path.read_bytes().split(b"\n\n") for path in sorted(CAPTURES.glob("*.sse")))
    for body in (*BODIES, *(b"\n\n".join(events[:3] + events[-4:]) for events in real)):
        yield b"\0" + body
    yield b"\1" + b"".join(chunked([TEXT, BODIES[0]]))
    yield b"\1HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + BODIES[0]
    yield b'\1HTTP/1.1 429 X\r\nContent-Length: 13\r\nConnection: close\r\n\r\n{"error":"m"}'


if __name__ == "__main__":
    fuzz(lambda data: LOOP.run_until_complete(compare(data)), seeds(), WORDS)
