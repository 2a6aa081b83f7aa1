"""The peak memory of each command on pairs with very long prompts, and with very long answers. Linux only.

python benchmarks/memory.py [--tokens 32000] [--rounds 2] [--only prompts|answers]

Both arms are this script's own server. To write so much at all, it sends many one-token events at once.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any

import msgspec

from paircard_loadgen import run_async
from paircard_servers import Behaviour, SimulatedEngine, Simulator, listen
from paircard_servers.simulated.http_server import Response

_EVENTS_AT_ONCE, _PAUSE_S = 100, 0.03
_TOPS = [{"token": f"token_id:{5000 + at}", "logprob": -0.1 - at} for at in range(5)]
_PLAN = """
target.model = "simulated"
speculation = {{ method = "ngram", num_speculative_tokens = 3 }}
baseline.url = "{url}"
candidate.url = "{url}"
load = {{ concurrency = [{slots}], rounds = {rounds}, max_rounds = {rounds} }}
workload = [{{ {workload} }}]
"""
_LOAD = "import paircard; r = paircard.load('out').records; print(len(r), len(r.text[5]), len(r.gaps_us[5]))"


def _event(choice: dict[str, Any], **more: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode({"choices": [choice], **more})


async def _long_answer(asked: dict[str, Any]) -> AsyncGenerator[bytes]:
    extra: dict[str, Any] = {"token_ids": [5000]} if asked.get("return_token_ids") else {}
    extra |= {"logprobs": {"content": [{"top_logprobs": _TOPS}]}} if asked.get("logprobs") else {}
    events = [_event({"delta": {"content": f" w{at:03}"}, **extra}) for at in range(_EVENTS_AT_ONCE)]
    for left in range(asked["max_tokens"], 0, -_EVENTS_AT_ONCE):
        await asyncio.sleep(_PAUSE_S * (1 + len(extra)))
        yield b"".join(events[:left])
    usage = {"prompt_tokens": 50, "completion_tokens": asked["max_tokens"]}
    yield _event({"delta": {}, "finish_reason": "length"}, usage=usage) + b"data: [DONE]\n\n"


async def _serve() -> None:
    simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=300)))

    async def respond(route: str, body: bytes) -> Response:
        if body and (asked := msgspec.json.decode(body)).get("max_tokens", 0) > _EVENTS_AT_ONCE:
            return Response(200, "text/event-stream", _long_answer(asked))
        return await simulator.respond(route, body)

    server = await listen(respond, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


def _peak(words: list[str], home: str) -> str:
    began = time.monotonic()
    child = subprocess.Popen([sys.executable, *words], cwd=home, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in ((0, 1, 3) if "run" in words else (0,)):
        raise RuntimeError(f"{words} failed.")
    return f"{usage.ru_maxrss * 1024 / 1e6:.0f} ({time.monotonic() - began:.0f} s)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=32_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    cases = {
        "prompts": (256, f'name = "prose", prompt_tokens = {options.tokens}, max_tokens = 16'),
        "answers": (64, f'name = "long", max_tokens = {options.tokens}, requests = 64'),
    }
    commands = {
        "run": "plan.toml --out out",
        "verify": "out",
        "report": "out",
        "compare": "out",
        "pack": "out",
    }
    print(
        f"| Long | Folder, MB | {' | '.join(commands)} | load().records |\n|{' --- |' * (len(commands) + 3)}"
    )
    with subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().strip()
            for name, (slots, workload) in cases.items():
                if options.only not in name:
                    continue
                with tempfile.TemporaryDirectory() as home:
                    plan = _PLAN.format(url=url, slots=slots, rounds=options.rounds, workload=workload)
                    Path(home, "plan.toml").write_text(plan)
                    peaks, size = [], 0
                    for command, words in commands.items():
                        peaks.append(_peak(["-m", "paircard", command, *words.split()], home))
                        size = size or sum(file.stat().st_size for file in Path(home).rglob("*"))
                    peaks.append(_peak(["-c", _LOAD], home))
                print(f"| {name} at {slots} | {size / 1e6:,.0f} | {' | '.join(peaks)} |", flush=True)
        finally:
            server.kill()


if __name__ == "__main__":
    run_async(_serve()) if sys.argv[1:] == ["serve"] else main()
