"""summary.json: each arm's own figures in each cell."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import msgspec
import numpy as np

from loadgen._load import Timing
from loadgen._record import Record
from paircard._cell_data import CellData, succeeded, total_tokens
from paircard._evidence import BenchSetup, Evidence, Played
from paircard._plan import Cell

# A client this busy cannot take more; and lag above these shares of a latency moves it visibly. The
# floors keep a scheduler's ordinary jitter from flagging very short requests.
_MAX_CPU = 0.9
_MEAN_LAG = (0.02, 2.0)
_MAX_LAG = (0.25, 150.0)


class Spread(msgspec.Struct, frozen=True):
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None


class ClientLoad(msgspec.Struct, frozen=True):
    cpu_share: float
    lag_mean_ms: float
    lag_max_ms: float
    bound: bool


class CellSummary(msgspec.Struct, frozen=True):
    arm: str
    workload: str
    concurrency: int
    requests: int
    succeeded: int
    failed: int
    errors: dict[str, int]
    first_error: str | None
    wall_s: float
    output_tokens: int | None
    output_tokens_per_s: float | None
    total_tokens_per_s: float | None
    requests_per_s: float | None
    ttft_ms: Spread
    latency_ms: Spread
    tpot_ms: Spread
    # The server did not say how many tokens the first chunk held, and chunks were not one token each.
    tpot_estimated: bool
    chunk_gap_ms: Spread
    client: ClientLoad | None


class Summary(msgspec.Struct, frozen=True):
    method: int
    simulated: bool
    complete: bool
    evidence_sha256: str
    bench: BenchSetup | None
    cells: list[CellSummary]


def _spread(values: Iterable[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    return Spread(fmean(known), *map(float, np.percentile(known, (50, 90, 99)))) if known else Spread()


def client_load(timings: Sequence[Timing], records: Sequence[Record]) -> ClientLoad | None:
    wall = sum(timing.wall_s for timing in timings)
    if wall <= 0:
        return None
    cpu = sum(timing.cpu_s for timing in timings) / wall
    mean = sum(timing.lag_mean_ms * timing.wall_s for timing in timings) / wall
    worst = max(timing.lag_max_ms for timing in timings)
    latency = _spread(record.latency_ms for record in succeeded(records)).mean
    bound = latency is not None and (
        cpu > _MAX_CPU
        or any(
            lag > max(share * latency, floor)
            for lag, (share, floor) in ((mean, _MEAN_LAG), (worst, _MAX_LAG))
        )
    )
    return ClientLoad(cpu, mean, worst, bound)


def _cell(arm: str, cell: Cell, records: list[Record], timings: list[Timing]) -> CellSummary:
    good = succeeded(records)
    failures = [record for record in records if record.error]
    # An interrupted bench has records but no timing.
    wall = sum(timing.wall_s for timing in timings) or max((record.ended_s for record in records), default=0)
    tokens = total_tokens(good)
    prompts = [record.prompt_tokens for record in good if record.prompt_tokens is not None]

    def rate(amount: int | None) -> float | None:
        return amount / wall if good and wall > 0 and amount is not None else None

    return CellSummary(
        arm=arm,
        workload=cell.workload,
        concurrency=cell.concurrency,
        requests=len(records),
        succeeded=len(good),
        failed=len(failures),
        errors=dict(sorted(Counter(str(record.error) for record in failures).items())),
        first_error=failures[0].message if failures else None,
        wall_s=wall,
        output_tokens=tokens,
        output_tokens_per_s=rate(tokens),
        total_tokens_per_s=rate(
            tokens + sum(prompts) if tokens is not None and len(prompts) == len(good) else None
        ),
        requests_per_s=rate(len(good)),
        ttft_ms=_spread(record.ttft_ms for record in good),
        latency_ms=_spread(record.latency_ms for record in good),
        tpot_ms=_spread(record.tpot_ms for record in good),
        tpot_estimated=any(
            r.tpot_ms is not None and r.first_chunk_tokens is None and r.output_tokens != len(r.gaps_us) + 1
            for r in good
        ),
        chunk_gap_ms=_spread(gap / 1e3 for record in good for gap in record.gaps_us),
        client=client_load(timings, records),
    )


def pair_cells(evidence: Evidence) -> list[CellSummary]:
    return [
        _cell(arm, data.cell, data.records(arm), [played.timing for played in data.plays(arm)])
        for data in (CellData(evidence, cell) for cell in evidence.plan.cells)
        for arm in evidence.plan.arms
        if data.plays(arm)
    ]


def bench_cells(evidence: Evidence) -> list[CellSummary]:
    timings = {entry.place: [entry.timing] for entry in evidence.journal if isinstance(entry, Played)}
    return [
        _cell(place.arm, place.cell, evidence.records[place], timings.get(place, []))
        for place in sorted(evidence.records, key=lambda place: place.round)
        if place.phase == "timed"
    ]
