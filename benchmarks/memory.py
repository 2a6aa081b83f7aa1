"""The peak memory of each command on very long prompts, very long answers and very many requests. Linux only.

python benchmarks/memory.py [--only prompts|answers|requests] [--tokens 32000] [--rounds 2]
                            [--requests 1000000] [--checkout DIR]

Both arms of a pair are this script's own server. To write so much at all, it sends many one-token events at
once. The many requests are a bench of replies with two tokens. --checkout measures another version's source.
"""

import argparse
import asyncio
import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from typing import Any

import msgspec

from paircard_loadgen import run_async
from paircard_servers import Behaviour, Pace, SimulatedEngine, Simulator, listen, metronome
from paircard_servers.simulated.http_server import Response

_EVENTS_AT_ONCE = 100
_PAUSE_S = 0.03
_TOP_LOGPROBS = [{"token": f"token_id:{5000 + rank}", "logprob": -0.1 - rank} for rank in range(5)]
_PLAN = """
target.model = "simulated"
speculation = {{ method = "ngram", num_speculative_tokens = 3 }}
baseline.url = "{url}"
candidate.url = "{url}"
load = {{ concurrency = [{slots}], rounds = {rounds}, max_rounds = {rounds} }}
workload = [{{ {workload} }}]
"""
_LOAD_RECORDS = """
import paircard
records = paircard.load("out").records
print(len(records), len(records.text[5]), len(records.gaps_us[5]))
"""
_READING_COMMANDS = ("verify", "report", "compare", "pack")
# These exit codes of `run` are verdicts.
_VERDICT_CODES = (0, 1, 3)


def _event(choice: dict[str, Any], **fields: Any) -> bytes:
    return b"data: %b\n\n" % msgspec.json.encode({"choices": [choice], **fields})


async def _long_answer(request: dict[str, Any]) -> AsyncGenerator[bytes]:
    extra: dict[str, Any] = {}
    if request.get("return_token_ids"):
        extra["token_ids"] = [5000]
    if request.get("logprobs"):
        extra["logprobs"] = {"content": [{"top_logprobs": _TOP_LOGPROBS}]}
    events = [_event({"delta": {"content": f" w{number:03}"}, **extra}) for number in range(_EVENTS_AT_ONCE)]
    for tokens_left in range(request["max_tokens"], 0, -_EVENTS_AT_ONCE):
        await asyncio.sleep(_PAUSE_S * (1 + len(extra)))
        yield b"".join(events[:tokens_left])
    usage = {"prompt_tokens": 50, "completion_tokens": request["max_tokens"]}
    yield _event({"delta": {}, "finish_reason": "length"}, usage=usage) + b"data: [DONE]\n\n"


async def _serve() -> None:
    simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=300)))

    async def respond(route: str, body: bytes) -> Response:
        request = msgspec.json.decode(body) if body else {}
        if request.get("max_tokens", 0) > _EVENTS_AT_ONCE:
            return Response(200, "text/event-stream", _long_answer(request))
        return await simulator.respond(route, body)

    server = await listen(respond, "127.0.0.1", 0)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


@contextlib.contextmanager
def _long_text_server() -> Iterator[str]:
    """Runs `_serve` in another process, and gives its URL."""
    with subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def _peak_mb(arguments: list[str], home: Path, checkout: Path | None) -> float:
    """The peak resident memory of Python with those arguments."""
    env = dict(os.environ)
    if checkout:
        folders = (checkout.resolve() / name for name in ("", "loadgen", "servers", "workloads"))
        env["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    child = subprocess.Popen([sys.executable, *arguments], cwd=home, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (_VERDICT_CODES if "run" in arguments else (0,)):
        raise RuntimeError(f"{arguments} failed.")
    return usage.ru_maxrss * 1024 / 1e6


def _print_row(title: str, command: list[str], checkout: Path | None, plan: str = "") -> None:
    """Makes a result with that command, and then reads it in every way."""
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        (home / "plan.toml").write_text(plan)
        peaks = [_peak_mb(["-m", "paircard", *command, "--out", "out"], home, checkout)]
        folder_mb = sum(file.stat().st_size for file in home.rglob("*")) / 1e6
        peaks += [_peak_mb(["-m", "paircard", name, "out"], home, checkout) for name in _READING_COMMANDS]
        peaks.append(_peak_mb(["-c", _LOAD_RECORDS], home, checkout))
    print(f"| {title} | {' | '.join(f'{megabytes:,.0f}' for megabytes in (folder_mb, *peaks))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["prompts", "answers", "requests"])
    parser.add_argument("--tokens", type=int, default=32_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--checkout", type=Path)
    options = parser.parse_args()
    headings = ["Result, MB", "Its folder", "run or bench", *_READING_COMMANDS, "load(...).records"]
    print(f"| {' | '.join(headings)} |\n|{' --- |' * len(headings)}")
    pairs = {
        "prompts": (256, f'name = "prose", prompt_tokens = {options.tokens}, max_tokens = 16'),
        "answers": (64, f'name = "long", max_tokens = {options.tokens}, requests = 64'),
    }
    for name, (slots, workload) in pairs.items():
        if options.only in (None, name):
            with _long_text_server() as url:
                plan = _PLAN.format(url=url, slots=slots, rounds=options.rounds, workload=workload)
                _print_row(f"Long {name} at {slots}", ["run", "plan.toml"], options.checkout, plan)
    if options.only in (None, "requests"):
        with metronome() as server:
            server.set(Pace(tokens=2))
            load = f"--concurrency 64 --requests {options.requests} --max-tokens 2 --workers 1".split()
            command = ["bench", server.process.endpoint.url, *load]
            _print_row(f"{options.requests:,} requests", command, options.checkout)


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        run_async(_serve())
    else:
        main()
