"""A closed-loop client that shares no code with paircard: staggered slots, and a window in a long load."""

import asyncio
import itertools
import json
import random
import re
import secrets
import time
from typing import Any
from urllib.parse import urlsplit

_USAGE = re.compile(rb'"completion_tokens": ?(\d+)')


async def window(
    url: str, bodies: list[dict[str, Any]], slots: int, settle_s: float, seconds: float, credentials: str = ""
) -> tuple[float, float]:
    """The mean latency of the requests sent in the window, and the tokens a second of those ended in it."""
    address, salt, supply = urlsplit(url), secrets.token_hex(8), itertools.cycle(bodies)
    opens = time.perf_counter() + settle_s
    done: list[tuple[float, float, int]] = []
    past_the_window: set[int] = set()

    async def slot(number: int) -> None:
        await asyncio.sleep(random.uniform(0, settle_s / 2))
        reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**24)
        while len(past_the_window) < slots:
            fields = {"stream": True, "stream_options": {"include_usage": True}, "cache_salt": salt}
            body, sent = json.dumps(next(supply) | fields).encode(), time.perf_counter()
            if sent > opens + seconds:
                past_the_window.add(number)
            head = "POST /v1/chat/completions HTTP/1.1\r\nHost: server\r\nContent-Type: application/json\r\n"
            head += f"Authorization: {credentials}\r\n" if credentials else ""
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            reply = await asyncio.wait_for(reader.readuntil(b"\r\n0\r\n\r\n"), 60)
            done.append((sent, time.perf_counter(), int(_USAGE.findall(reply[-1000:])[-1])))
        writer.close()

    await asyncio.gather(*map(slot, range(slots)))
    latencies = [ended - sent for sent, ended, _ in done if opens <= sent < opens + seconds]
    tokens = sum(count for _, ended, count in done if opens <= ended < opens + seconds)
    return sum(latencies) / len(latencies), tokens / seconds
