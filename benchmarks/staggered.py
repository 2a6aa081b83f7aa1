"""A closed-loop client that shares no code with paircard: staggered slots, and a window in a long load."""

import asyncio
import contextlib
import itertools
import json
import random
import re
import secrets
import time
from statistics import fmean
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_USAGE = re.compile(rb'"completion_tokens": ?(\d+)')


class Window(NamedTuple):
    # The means of the requests that were sent in it.
    latency_s: float
    tokens: float
    # Of those that ended in it.
    tokens_per_s: float


async def window(
    url: str, bodies: list[dict[str, Any]], slots: int, settle_s: float, seconds: float, credentials: str = ""
) -> Window:
    """The load stays on until the window's last request has ended."""
    address, salt, supply = urlsplit(url), secrets.token_hex(8), itertools.cycle(bodies)
    opens = time.perf_counter() + settle_s
    done: list[tuple[float, float, int]] = []
    past_the_window: set[int] = set()

    async def slot(number: int) -> None:
        await asyncio.sleep(random.uniform(0, settle_s / 2))
        reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**24)
        with contextlib.closing(writer):
            await send_in_turn(number, reader, writer)

    async def send_in_turn(number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            fields = {"stream": True, "stream_options": {"include_usage": True}, "cache_salt": salt}
            body, sent = json.dumps(next(supply) | fields).encode(), time.perf_counter()
            if sent > opens + seconds:
                past_the_window.add(number)
            if len(past_the_window) == slots:
                return
            head = "POST /v1/chat/completions HTTP/1.1\r\nHost: server\r\nContent-Type: application/json\r\n"
            head += f"Authorization: {credentials}\r\n" if credentials else ""
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            reply = await asyncio.wait_for(reader.readuntil(b"\r\n0\r\n\r\n"), 60)
            done.append((sent, time.perf_counter(), int(_USAGE.findall(reply[-1000:])[-1])))

    tasks = [asyncio.create_task(slot(number)) for number in range(slots)]
    finished, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in running:
        task.cancel()
    await asyncio.gather(*finished)  # It raises what went wrong.
    judged = [(ended - sent, count) for sent, ended, count in done if opens <= sent < opens + seconds]
    latencies, lengths = zip(*judged, strict=True)
    tokens = sum(count for _, ended, count in done if opens <= ended < opens + seconds)
    return Window(fmean(latencies), fmean(lengths), tokens / seconds)
