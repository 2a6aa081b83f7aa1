"""Fuzz the reading of a reply: any bytes give one record, and the same one wherever they are cut.

pip install atheris
python fuzz/stream.py -max_total_time=600
"""

import asyncio
import random
import zlib
from collections.abc import Iterator
from itertools import pairwise, takewhile

import atheris  # type: ignore[import-untyped]
import msgspec
from _harness import CAPTURES, fuzz

with atheris.instrument_imports(include=["paircard_loadgen"]):
    from paircard_loadgen import CODECS, Codec, Record
    from paircard_loadgen.playing.plausibility import Asked, cross_check
    from paircard_loadgen.wire.connection import Connection
    from paircard_loadgen.wire.intake import MID_STREAM
    from paircard_loadgen.wire.reply import Reply

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
TEXT = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
TYPED_TEXT = b'event: response.output_text.delta\ndata: {"delta":"a","type":"response.output_text.delta"}\n\n'
CALL = b'"output_index":1,"item":{"type":"function_call","name":"f","arguments":"{}"}}\n\n'
BODIES = (
    TEXT * 4 + b'data: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n',
    b'data: {"choices":[{"text":"a"}],"usage":{"prompt_tokens":1,"completion_tokens":2}}\n\n' * 4,
    b'\xef\xbb\xbf: x\r\nevent: e\rdata:{"choices":\rdata: [{"delta":{"reasoning":"\xc3\xa9"}}]}\r\n\r\n',
    TEXT + b'data: {"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}\n\n',
    b'data: {"choices":[{"text":"a","token_ids":[7],"logprobs":{"top_logprobs":[{"token_id:7":-1}]}}]}\n\n',
    b'data: {"choices":[{"delta":{"content":[{"type":"thinking","thinking":["t"]},{"text":"a"}]}}]}\n\n',
    TEXT + b'data: {"usage":{"completion_tokens":9,"completion_tokens_details":{"reasoning_tokens":8}}}\n\n',
    b'data: {"id":"x","created":1,"choices":[{"index":0,"delta":{"content":"a"}}]}\n\n' * 6,
    (TEXT + b'data: {"choices":[{"delta":{}}]}\n\n') * 2 + b'data: {"usage":{"completion_tokens":4}}\n\n',
    TEXT * 2 + b'data: {"error":{"message":"m"}}\n\n',
    TEXT * 2 + b'data: {"timings":{"predicted_n":2,"cache_n":0,"draft_n":1,"draft_n_accepted":1}}\n\n',
    TYPED_TEXT * 6 + b'data: {"type":"response.completed","response":{"usage":{"output_tokens":7}}}\n\n',
    b'data: {"type":"response.reasoning_text.delta","delta":"r"}\n\n' + TYPED_TEXT * 3,
    b'data: {"type":"response.output_item.added",%bdata: {"type":"response.output_item.done",%b'
    % (CALL, CALL),
    b'data: {"type":"response.function_call_arguments.delta","output_index":0,"delta":"{"}\n\n',
    b'data: {"type":"response.incomplete","response":{"output_messages":[{"tokens":[7]}]}}\n\n',
    TYPED_TEXT * 2 + b'data: {"type":"response.failed","response":{"error":{"message":"m"}}}\n\n',
)
WORDS = ("data: ", "\n\n", "\r\n", "[DONE]", "null", "1e999", "\\ud83d", '"error"', '"usage"', "},{", "\0")
LOOP = asyncio.new_event_loop()


class NullTransport:
    def write(self, data: bytes) -> None: ...

    def abort(self) -> None: ...


def chunked(pieces: list[bytes]) -> list[bytes]:
    return [HEAD, *(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece), b"0\r\n\r\n"]


def gzipped(pieces: list[bytes]) -> list[bytes]:
    packer = zlib.compressobj(wbits=31)
    packed = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces]
    head = HEAD.replace(b"OK\r\n", b"OK\r\nContent-Encoding: gzip\r\n")
    return [head, *chunked([*packed, packer.flush()])[1:]]


def cut(data: bytes, generator: random.Random) -> list[bytes]:
    edges = sorted({0, len(data), *generator.choices(range(len(data) + 1), k=generator.choice((1, 8, 64)))})
    return [data[start:end] for start, end in pairwise(edges)]


def untimed(record: Record) -> bytes:
    assert "callback" not in (record.message or "") or record.error != "bad_http", "the parser hid an error"
    assert msgspec.json.decode(msgspec.json.encode(record), type=Record) == record
    record.sent_s = 0
    record.ended_s = 0
    record.ttft_ms = None
    record.latency_ms = None
    record.gaps_us = [0] * len(record.gaps_us)
    cross_check(record, Asked(least_words=300, exact_tokens=8))
    return msgspec.json.encode(record)


async def over_http(codec: Codec, reads: list[bytes], batch: int = 1) -> bytes:
    """Reads are handed over `batch` at a time, as the socket hands them over."""
    records: list[Record] = []
    connection = Connection(codec, lambda _, ended, __: records.append(ended()))
    connection.attach(NullTransport())
    connection.send(Record(0, 0, 0), b"", origin=0.0, timeout=600)
    for start in range(0, len(reads), batch):
        held = reads[start : start + batch]
        plain = len(list(takewhile(lambda read: read.endswith(MID_STREAM), held)))
        connection.received_many(held, [1.0] * len(held), plain)
    connection.connection_lost(None)
    (record,) = records
    return untimed(record)


def as_runs(codec: Codec, pieces: list[bytes], size: int) -> bytes:
    reply = Reply(Record(0, 0, 0), 0.0, codec)
    for start in range(0, len(pieces), size):
        run = pieces[start : start + size]
        reply.put_off(run, [1.0] * len(run))
    return untimed(reply.finish(0.0, 1.0))


async def compare(data: bytes) -> None:
    """The first byte picks the API, the cuts, and whether the rest is a whole HTTP reply or only its body."""
    choice = data[0] if data else 0
    rest = data[1:]
    codec = list(CODECS.values())[choice // 2 % len(CODECS)]
    generator = random.Random(choice)
    if choice % 2:
        records = [
            await over_http(codec, [rest]),
            await over_http(codec, cut(rest, generator), generator.choice((1, 9))),
        ]
    else:
        *events, last = rest.split(b"\n\n")
        pieces = [*(event + b"\n\n" for event in events), last]
        size = generator.randint(1, 4)
        records = [
            await over_http(codec, chunked([rest])),
            await over_http(codec, cut(b"".join(chunked(cut(rest, generator))), generator)),
            await over_http(codec, chunked(pieces), size),
            await over_http(codec, gzipped(pieces), size),
            as_runs(codec, pieces, size),
        ]
    assert len(set(records)) == 1, records


def seeds() -> Iterator[bytes]:
    real = (path.read_bytes().split(b"\n\n") for path in sorted(CAPTURES.glob("*.sse")))
    for body in (*BODIES, *(b"\n\n".join(events[:3] + events[-4:]) for events in real)):
        for number in range(len(CODECS)):
            yield bytes([2 * number]) + body
    yield b"\1" + b"".join(chunked([TEXT, BODIES[0]]))
    yield b"\1HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + BODIES[0]
    yield b'\1HTTP/1.1 429 X\r\nContent-Length: 13\r\nConnection: close\r\n\r\n{"error":"m"}'


if __name__ == "__main__":
    fuzz(lambda data: LOOP.run_until_complete(compare(data)), seeds(), WORDS)
