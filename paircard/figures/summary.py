"""summary.json: each arm's own figures in each cell."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from paircard.evidence import BenchSetup, Counted, Evidence, Played
from paircard.figures.capacity import Capacity
from paircard.figures.cell_data import CellData, succeeded, total_tokens
from paircard.figures.client import ClientLoad, client_load
from paircard.figures.flow import peak_in_flight, steady_window, tokens_within
from paircard.plan import Cell, Limits
from paircard_loadgen import Record, Timing
from paircard_servers import Hardware


class Spread(msgspec.Struct, frozen=True):
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None


class Arrivals(msgspec.Struct, frozen=True):
    achieved_per_s: float | None
    # In the client, from the due time to the send.
    wait_ms: Spread
    max_wait_ms: float
    ttft_from_due_ms: Spread
    latency_from_due_ms: Spread


class Goodput(msgspec.Struct, frozen=True):
    share: float
    requests_per_s: float
    output_tokens_per_s: float | None


class CellSummary(msgspec.Struct, frozen=True):
    arm: str
    workload: str
    concurrency: int | None
    rate: float | None
    # False once a worker was lost: the load was not the planned one, so only the counts are given.
    valid: bool
    requests: int
    succeeded: int
    failed: int
    errors: dict[str, int]
    first_error: str | None
    wall_s: float
    peak_in_flight: int
    mean_prompt_tokens: float | None
    # Requests whose whole prompt the server took from its cache, where it says so.
    cached_prompts: int | None
    output_tokens: int | None
    output_tokens_per_s: float | None
    # Without start-up and drain, over `steady_s` seconds.
    steady_tokens_per_s: float | None
    steady_s: float | None
    total_tokens_per_s: float | None
    requests_per_s: float | None
    ttft_ms: Spread
    latency_ms: Spread
    tpot_ms: Spread
    # The server did not say how many tokens the first chunk held, and chunks were not one token each.
    tpot_estimated: bool
    chunk_gap_ms: Spread
    arrivals: Arrivals | None
    goodput: Goodput | None
    client: ClientLoad | None
    # Replies whose output tokens --tokenizer counted from their text, since the server did not.
    counted_by_tokenizer: int = 0


class Summary(msgspec.Struct, frozen=True):
    method: int
    simulated: bool
    complete: bool
    evidence_sha256: str
    # The servers' hardware as far as it was observed, and as --label and --gpus declare it.
    hardware: Hardware
    label: str | None
    gpu_count: int | None
    bench: BenchSetup | None
    limits: Limits | None
    capacity: list[Capacity]
    cells: list[CellSummary]


class _Load(NamedTuple):
    records: list[Record]
    # None if it was interrupted.
    timing: Timing | None
    counted: int = 0


def _spread(values: Iterable[float | None], scale: float = 1.0) -> Spread:
    known = np.fromiter((value for value in values if value is not None), float) * scale
    return (
        Spread(float(known.mean()), *map(float, np.percentile(known, (50, 90, 99))))
        if known.size
        else Spread()
    )


def _steady(loads: Sequence[_Load]) -> tuple[float | None, float | None]:
    windows = [(load, window) for load in loads if (window := steady_window(load.records))]
    if len(windows) < len(loads):
        return None, None
    seconds = sum(end - start for _, (start, end) in windows)
    return sum(tokens_within(succeeded(load.records), *window) for load, window in windows) / seconds, seconds


def _arrivals(loads: Sequence[_Load], records: list[Record], good: list[Record]) -> Arrivals:
    sends = [[record.sent_s for record in load.records] for load in loads if load.records]
    span = sum(max(times) - min(times) for times in sends)
    return Arrivals(
        achieved_per_s=(len(records) - len(sends)) / span if span > 0 else None,
        wait_ms=_spread(record.wait_ms for record in records),
        max_wait_ms=max(record.wait_ms for record in records),
        ttft_from_due_ms=_spread(r.wait_ms + r.ttft_ms for r in good if r.ttft_ms is not None),
        latency_from_due_ms=_spread(r.wait_ms + r.latency_ms for r in good if r.latency_ms is not None),
    )


def _goodput(limits: Limits, records: list[Record], wall: float) -> Goodput | None:
    if (kept := limits.kept_by(records)) is None or wall <= 0:
        return None
    tokens = total_tokens(kept)
    return Goodput(len(kept) / len(records), len(kept) / wall, None if tokens is None else tokens / wall)


def _cell(arm: str, cell: Cell, loads: Sequence[_Load], limits: Limits | None) -> CellSummary:
    records = [record for load in loads for record in load.records]
    good, failures = succeeded(records), [record for record in records if record.error]
    timings = [load.timing for load in loads if load.timing]
    valid = not any(timing.lost_workers for timing in timings)
    timed = good if valid else []
    wall = sum(one.timing.wall_s if one.timing else max(r.ended_s for r in one.records) for one in loads)
    tokens = total_tokens(good)
    prompts = [record.prompt_tokens for record in good if record.prompt_tokens is not None]
    all_prompts = sum(prompts) if good and len(prompts) == len(good) else None
    steady, steady_s = _steady(loads) if timed and tokens else (None, None)

    def rate(amount: int | None) -> float | None:
        return amount / wall if timed and wall > 0 and amount is not None else None

    return CellSummary(
        arm=arm,
        **cell._asdict(),
        valid=valid,
        requests=len(records),
        succeeded=len(good),
        failed=len(failures),
        errors=dict(sorted(Counter(str(record.error) for record in failures).items())),
        first_error=failures[0].message if failures else None,
        wall_s=wall,
        peak_in_flight=max(peak_in_flight(load.records) for load in loads),
        mean_prompt_tokens=None if all_prompts is None else all_prompts / len(good),
        cached_prompts=sum(r.prompt_was_cached for r in good)
        if any(r.cached_tokens is not None for r in good)
        else None,
        output_tokens=tokens,
        output_tokens_per_s=rate(tokens),
        steady_tokens_per_s=steady,
        steady_s=steady_s,
        total_tokens_per_s=rate(None if tokens is None or all_prompts is None else tokens + all_prompts),
        requests_per_s=rate(len(good)),
        ttft_ms=_spread(record.ttft_ms for record in timed),
        latency_ms=_spread(record.latency_ms for record in timed),
        tpot_ms=_spread(record.tpot_ms for record in timed),
        tpot_estimated=any(
            r.tpot_ms is not None and r.first_chunk_tokens is None and r.output_tokens != len(r.gaps_us) + 1
            for r in good
        ),
        chunk_gap_ms=_spread(itertools.chain.from_iterable(record.gaps_us for record in timed), 1e-3),
        arrivals=_arrivals(loads, records, good) if cell.rate and valid and records else None,
        goodput=_goodput(limits, records, wall) if limits and valid and records else None,
        client=client_load(timings, records),
        counted_by_tokenizer=sum(load.counted for load in loads),
    )


def pair_cells(evidence: Evidence) -> list[CellSummary]:
    return [
        _cell(
            arm, data.cell, [_Load(evidence.records_of(p), p.timing) for p in plays], evidence.header.limits
        )
        for data in (CellData(evidence, cell) for cell in evidence.plan.cells)
        for arm in evidence.plan.arms
        if (plays := data.plays(arm))
    ]


def bench_cells(evidence: Evidence) -> list[CellSummary]:
    """In the order of play; a search's in the order of load, with both plays of its best one together."""
    timings = {entry.place: entry.timing for entry in evidence.journal if isinstance(entry, Played)}
    counted = {entry.place: len(entry.tokens) for entry in evidence.journal if isinstance(entry, Counted)}
    places = [place for place in evidence.records | timings if place.phase in ("timed", "search")]
    cells: dict[tuple[str, Cell], list[_Load]] = {}
    for place in sorted(places, key=lambda p: (p.cell.size if p.phase == "search" else 0, p.round)):
        load = _Load(evidence.records.get(place, []), timings.get(place), counted.get(place, 0))
        cells.setdefault((place.arm, place.cell), []).append(load)
    return [_cell(arm, cell, loads, evidence.header.limits) for (arm, cell), loads in cells.items()]
