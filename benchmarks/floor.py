"""The least that a Python client can do: read and decode each chunk, and keep two times for each reply.

python benchmarks/floor.py PORT STREAMS REQUESTS TOKENS

It shares no code with paircard, handles no error and saves nothing. It prints its mean TTFT and latency.
"""

import asyncio
import json
import resource
import sys
from collections.abc import Iterator
from statistics import fmean
from time import perf_counter
from typing import Any

import httptools
import msgspec
import uvloop


class Delta(msgspec.Struct):
    content: str | None = None


class Choice(msgspec.Struct):
    delta: Delta


class Chunk(msgspec.Struct):
    choices: list[Choice]


decode = msgspec.json.Decoder(Chunk).decode
ttfts: list[float] = []
latencies: list[float] = []


class Slot(asyncio.Protocol):
    def __init__(self, payloads: Iterator[bytes]) -> None:
        self.payloads, self.done = payloads, asyncio.get_running_loop().create_future()
        self.parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def send(self) -> None:
        if payload := next(self.payloads, None):
            self.first = self.last = 0.0
            self.sent = perf_counter()
            self.transport.write(payload)
        else:
            self.done.set_result(None)

    def data_received(self, data: bytes) -> None:
        self.now = perf_counter()
        self.parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        if body[6] == 123 and (choices := decode(body[6:]).choices) and choices[0].delta.content:
            self.first, self.last = self.first or self.now, self.now

    def on_message_complete(self) -> None:
        ttfts.append(self.first - self.sent)
        latencies.append(self.last - self.sent)
        self.send()


async def main(port: int, streams: int, requests: int, tokens: int) -> None:
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": tokens}).encode()
    payload = b"POST /v1/chat/completions HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
    payloads, connect = iter([payload] * requests), asyncio.get_running_loop().create_connection
    slots = [(await connect(lambda: Slot(payloads), "127.0.0.1", port))[1] for _ in range(streams)]
    for slot in slots:
        slot.send()
    await asyncio.gather(*(slot.done for slot in slots))
    print(json.dumps({"ttft_ms": fmean(ttfts) * 1e3, "latency_ms": fmean(latencies) * 1e3}))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(main(*map(int, sys.argv[1:])))
