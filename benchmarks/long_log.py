"""The memory that a stretch from the middle of a long log takes, and how late its sends are. Linux only.

python benchmarks/long_log.py [--mb 2000] [--seconds 60] [--rate 100]

The log is made up: a gateway's rows of about 2 kB, a little out of order, some failed or for another route.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from traces import watch_memory
from watch import own_core

from paircard_servers import Pace

_FIRST_TIME_S = 1.8e9
_OUTPUT_TOKENS = 16
# A row is written when its reply ends, which is up to this long after its time.
_LONGEST_REPLY_S = 2
_TEMPLATES = 500
_TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]


def _template(generator: random.Random) -> bytes:
    """A row with gaps for its time and its number. Filling those in is far quicker than encoding each row."""
    words = generator.choices(
        ["order", "parcel", "late", "refund", "address", "why"], k=generator.randint(50, 500)
    )
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": f"%d {' '.join(words)}"},
    ]
    body = {"messages": messages, "temperature": generator.choice([0, 0.7]), "max_tokens": _OUTPUT_TOKENS}
    row = {
        "timestamp": "%.6f",
        "path": "/v1/embeddings" if generator.random() < 0.05 else "/v1/chat/completions",
        "status": 500 if generator.random() < 0.02 else 200,
        "request": body | ({"tools": _TOOLS} if generator.random() < 0.2 else {}),
    }
    return json.dumps(row).replace('"%.6f"', "%.6f").encode() + b"\n"


def _write_log(path: Path, size_mb: float, rate: float) -> float:
    """Returns the seconds that it covers."""
    generator = random.Random(0)
    templates = [_template(generator) for _ in range(_TEMPLATES)]
    rows = round(size_mb * 1e6 * _TEMPLATES / sum(map(len, templates)))
    ended_s = 0.0
    with path.open("wb") as file:
        for number in range(rows):
            ended_s += generator.expovariate(rate)
            time_s = _FIRST_TIME_S + ended_s - _LONGEST_REPLY_S * generator.random()
            file.write(templates[number % _TEMPLATES] % (time_s, number))
    return ended_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=float, default=2000, help="The log's size.")
    parser.add_argument("--seconds", type=float, default=60, help="The stretch's length.")
    parser.add_argument("--rate", type=float, default=100, help="Rows a second.")
    options = parser.parse_args()
    with own_core() as server, tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.jsonl")
        out = Path(scratch, "out")
        middle_s = _write_log(log, options.mb, options.rate) / 2
        server.set(Pace(ttft_ms=20, gap_ms=10, tokens=_OUTPUT_TOKENS))
        flags = ["--out", out, "--trace", log, "--trace-start", middle_s, "--trace-seconds", options.seconds]
        argv = [sys.executable, "-m", "paircard", "bench", server.process.endpoint.url, *map(str, flags)]
        began = time.monotonic()
        _, peak_mb = watch_memory(argv, server)
        took_s = time.monotonic() - began
        (cell,) = json.loads((out / "summary.json").read_text())["cells"]
        late = cell["arrivals"]["wait_ms"]
        print("| Log, MB | Requests | Seconds beside the load | Late, p50 ms | Late, p99 ms | MB at most |")
        print("|" + " --- |" * 6)
        print(
            f"| {log.stat().st_size / 1e6:,.0f} | {cell['succeeded']:,} | {took_s - cell['wall_s']:.0f} "
            f"| {late['p50']:.2f} | {late['p99']:.2f} | {peak_mb:,.0f} |"
        )


if __name__ == "__main__":
    main()
