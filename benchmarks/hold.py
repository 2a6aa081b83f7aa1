"""Holds a server at a rate, to check a capacity. This client shares no code with paircard.

python benchmarks/hold.py RESULT ARM URL [--seconds 120] [--workload NAME] [--only low|high]

RESULT is the folder of a card or a bench with a capacity, and URL a server like that arm's. The server must
keep the result's limits at the capacity's lower bound, and miss them at 1.15 times the upper one. Arrivals
are a plain Poisson process. The requests are the result's own, so it must not be a private one.
"""

import argparse
import asyncio
import gzip
import json
import math
import random
import re
import secrets
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_BEYOND = 1.15
# The requests of so many seconds at the start fill the server, and are not judged.
_SETTLE_S = 10
_TEXT = re.compile(rb'"(?:content|reasoning|reasoning_content)": ?"[^"]')
_TOKENS = re.compile(rb'"completion_tokens": ?(\d+)')
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")


class Times(NamedTuple):
    """Of one request, from when it was due. They are infinite if it failed, or had not ended in time."""

    ttft_ms: float = math.inf
    tpot_ms: float = math.inf
    latency_ms: float = math.inf


def model_at(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/v1/models") as reply:
        return str(json.load(reply)["data"][0]["id"])


def bodies_of(result: Path, workload: str, model: str) -> list[dict[str, Any]]:
    sampling = json.loads((result / "run.json").read_text())["study"]["traffic"]["sampling"]
    shared = {name: sampling[name] for name in _SAMPLING if sampling.get(name) is not None}
    shared |= {"model": model, "stream": True, "ignore_eos": sampling.get("ignore_eos", False)}
    shared["stream_options"] = {"include_usage": True, "continuous_usage_stats": True}
    (path,) = result.glob("requests.jsonl*")
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    # Requests with a negative id only padded a load, and some of them were cut short.
    rows = [
        row for row in map(json.loads, text.splitlines()) if row["workload"] == workload and row["id"] >= 0
    ]
    return [
        shared
        | {"messages": row.get("messages") or [{"role": "user", "content": row["prompt"]}]}
        | {"max_tokens": row["max_tokens"]}
        for row in rows
    ]


def in_passes(bodies: list[dict[str, Any]], generator: random.Random) -> Iterator[dict[str, Any]]:
    """Each pass has its own cache salt. So requests share their chat template, and none meets itself."""
    while True:
        salt = {"cache_salt": secrets.token_hex(8)}
        yield from (body | salt for body in generator.sample(bodies, len(bodies)))


async def timed(url: str, body: dict[str, Any], due: float) -> Times:
    address = urlsplit(url)
    data = json.dumps(body).encode()
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: server\r\nContent-Type: application/json\r\n"
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    try:
        writer.write(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
        if b" 200 " not in await reader.readline():
            return Times()
        while not _TEXT.search(event := await reader.readuntil(b"\n\n")):
            if b"data: [DONE]" in event:
                return Times()
        first = time.perf_counter()
        tokens_at_first = int(counted[1]) if (counted := _TOKENS.search(event)) else 1
        end = b""
        while b"data: [DONE]" not in end:
            if not (more := await reader.read(2**16)):
                return Times()
            end = (end + more)[-2000:]
        last = time.perf_counter()
        later_tokens = int(_TOKENS.findall(end)[-1]) - tokens_at_first
        tpot_s = (last - first) / later_tokens if later_tokens else 0
        return Times((first - due) * 1e3, tpot_s * 1e3, (last - due) * 1e3)
    finally:
        writer.close()


async def hold(
    url: str, bodies: list[dict[str, Any]], rate: float, seconds: float, seed: int = 0
) -> list[Times]:
    """The load stays on until the judged requests have ended, for at most a quarter as long again."""
    generator = random.Random(seed)
    supply = in_passes(bodies, generator)
    due = time.perf_counter()
    opens = due + min(_SETTLE_S, seconds)
    closes = opens + seconds
    judged: list[asyncio.Task[Times]] = []
    others: list[asyncio.Task[Times]] = []
    while due < closes or (due < closes + seconds / 4 and not all(task.done() for task in judged)):
        due += generator.expovariate(rate)
        await asyncio.sleep(due - time.perf_counter())
        task = asyncio.create_task(timed(url, next(supply), due))
        (judged if opens <= due < closes else others).append(task)
    for task in (*judged, *others):
        task.cancel()
    outcomes = await asyncio.gather(*judged, *others, return_exceptions=True)
    return [outcome if isinstance(outcome, Times) else Times() for outcome in outcomes[: len(judged)]]


def shares_within(limits: dict[str, Any], requests: list[Times]) -> list[tuple[str, float, float]]:
    """For each limit: its words, the share that must keep to it, and the share that did."""
    plain = {key: limits[key] for key in Times._fields if isinstance(limits[key], int | float)}
    groups = [(limits["attainment"], plain)] if plain else []
    for key in Times._fields:
        if isinstance(limits[key], dict):
            groups += [(float(name[1:]) / 100, {key: ms}) for name, ms in limits[key].items()]
    rows = []
    for needed, bounds in groups:
        kept = sum(all(getattr(times, key) <= ms for key, ms in bounds.items()) for times in requests)
        words = " and ".join(f"{key} {ms:g}" for key, ms in bounds.items())
        rows.append((words, needed, kept / len(requests)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("arm", help="baseline, candidate, or endpoint for a bench")
    parser.add_argument("url")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--workload")
    parser.add_argument("--only", choices=["low", "high"])
    arguments = parser.parse_args()
    summary = json.loads((arguments.result / "summary.json").read_text())
    size = next(
        size
        for size in summary["sizing"]
        if size["arm"] == arguments.arm and arguments.workload in (None, size["workload"])
    )
    bodies = bodies_of(arguments.result, size["workload"], model_at(arguments.url))
    confirmed = True
    for bound in [arguments.only] if arguments.only else ["low", "high"]:
        rate = size["rate"][bound] * (_BEYOND if bound == "high" else 1)
        requests = asyncio.run(hold(arguments.url, bodies, rate, arguments.seconds))
        shares = shares_within(summary["limits"], requests)
        keeps = all(kept >= needed for _, needed, kept in shares)
        confirmed &= keeps == (bound == "low")
        details = "; ".join(
            f"{kept:.1%} within {words} of {needed:.1%} needed" for words, needed, kept in shares
        )
        outcome = "keeps" if keeps else "misses"
        print(
            f"{arguments.arm} at {rate:.3g}/s, {len(requests)} requests: {outcome} its limits. {details}",
            flush=True,
        )
    sys.exit(0 if confirmed else 1)


if __name__ == "__main__":
    main()
