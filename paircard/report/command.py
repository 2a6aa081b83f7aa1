"""The commands that repeat a result."""

import json
import math
import shlex
from collections.abc import Iterator
from decimal import Decimal
from itertools import zip_longest

from paircard.evidence import BenchSetup
from paircard.figures import Summary, probe_requests
from paircard.plan import Cell, default_requests

# A flag is left out if its value is None, and stands alone if it is True.
_Flag = tuple[str, object]


def _word(value: object) -> str:
    text = f"{Decimal(repr(value)).normalize():f}" if isinstance(value, float) else str(value)
    if text.isprintable():
        return shlex.quote(text)
    # A page cannot show a control character, and a stop string is often a line break.
    escaped = (
        c if c.isprintable() and c not in "\\'" else "".join(f"\\x{b:02x}" for b in c.encode()) for c in text
    )
    return f"$'{''.join(escaped)}'"


def _command(words: str, flags: list[_Flag], summary: Summary) -> str:
    workers = max((cell.client.workers for cell in summary.cells if cell.client), default=1)
    declared = summary.gpu_count not in (None, len(summary.hardware.gpus))
    flags = [*flags, ("workers", workers if workers > 1 else None), ("label", summary.label)]
    flags += [("gpus", summary.gpu_count if declared else None), ("out", "NEW")]
    given = (f"--{name}" + ("" if v is True else f" {_word(v)}") for name, v in flags if v is not None)
    return " ".join(["paircard", words, *given])


def run_command(summary: Summary) -> str:
    return _command("run DIR/plan.toml", [], summary)


def _requests(setup: BenchSetup) -> int | None:
    """The set-up holds each cell's count, and not the flag. None: the counts are the default ones."""

    def default(cell: Cell) -> int | None:
        if setup.duration_s:
            return math.ceil(setup.duration_s * cell.rate) if cell.rate else None
        limits = setup.goodput
        return probe_requests(limits, cell) if limits and limits.search != "none" else default_requests(cell)

    cells = [Cell(setup.workload, *level) for level in zip_longest(setup.concurrency, setup.rates)]
    return (
        None
        if setup.requests == list(map(default, cells))
        else max(filter(None, setup.requests), default=None)
    )


def _bench_flags(setup: BenchSetup) -> Iterator[_Flag]:
    sampling = setup.settings.sampling
    yield from (("model", setup.settings.model), ("api", setup.settings.api))
    workload = "FILE" if setup.prompts_sha256 else setup.workload
    yield ("prompt-tokens", setup.prompt_tokens) if setup.prompt_tokens else ("workload", workload)
    yield from (("max-tokens", setup.max_tokens), ("length-spread", setup.length_spread or None))
    if setup.prefix_tokens:
        yield from (("prefix-tokens", setup.prefix_tokens), ("prefixes", setup.prefixes))
    for name, levels in (("concurrency", setup.concurrency), ("rate", setup.rates)):
        yield name, ",".join(_word(level) for level in dict.fromkeys(levels) if level) or None
    if setup.rates:
        yield "arrival", setup.arrival
        yield "burstiness", setup.burstiness if setup.arrival == "bursty" else None
    yield from (("max-rate", setup.max_rate), ("requests", _requests(setup)), ("duration", setup.duration_s))
    yield from (("warmup", setup.warmup), ("timeout", setup.timeout))
    if limits := setup.goodput:
        named = {"ttft": limits.ttft_ms, "tpot": limits.tpot_ms, "latency": limits.latency_ms}
        yield "goodput", ",".join(f"{name}:{_word(limit)}" for name, limit in named.items() if limit)
        yield "attainment", limits.attainment
        if limits.search != "none":
            yield from (("search", limits.search), ("search-max", limits.search_max))
    yield from (("seed", sampling.seed), ("temperature", sampling.temperature), ("top-p", sampling.top_p))
    yield from (("stop", text) for text in sampling.stop)
    yield "ignore-eos", sampling.ignore_eos or None
    yield "body", json.dumps(setup.settings.extra) if setup.settings.extra else None
    yield from (("header", f"{name}: VALUE") for name in setup.header_names)
    yield from (
        ("proxy", setup.proxy),
        ("tokenizer", setup.counting_tokenizer),
        ("private", setup.private or None),
    )


def bench_command(summary: Summary, setup: BenchSetup) -> str:
    return _command(f"bench {_word(setup.url)}", list(_bench_flags(setup)), summary)
