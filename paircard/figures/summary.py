"""summary.json: each arm's own figures in each cell."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from paircard.evidence import (
    METHOD,
    BenchFacts,
    CountedLoad,
    Evidence,
    TokensCounted,
    joined,
    succeeded,
    where,
)
from paircard.figures.capacity import Capacity, capacities
from paircard.figures.client import ClientLoad, client_load
from paircard.figures.flow import Output, output_of, peak_in_flight, steady_window, tokens_within
from paircard.figures.groups import GroupFigures, by_kind, by_turn
from paircard.figures.intervals import Bounds, MainFigures, blocks, bounds_of
from paircard.figures.measures import (
    Spread,
    cached_share,
    chunk_gaps_of,
    kept_to,
    latency_of,
    throughput_of,
    total_of,
    total_tokens,
    ttft_of,
)
from paircard.plan import BenchStudy, Cell, Limits
from paircard_loadgen import Record, Request
from paircard_servers import Hardware


class ArrivalFigures(msgspec.Struct, frozen=True):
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
    arrivals: ArrivalFigures | None
    goodput: Goodput | None
    client: ClientLoad | None
    # Replies whose output tokens --tokenizer counted from their text, since the server did not.
    counted_by_tokenizer: int = 0
    # The requests above are the judged ones of a steady load, and `wall_s` is its window.
    steady: bool = False
    # Loads in which the server's queue kept growing. Their times only tell how long they lasted.
    overloaded: int = 0
    # Replies with tokens and no text. They have a latency and no TTFT.
    silent: int = 0
    # How many replies had each flaw, and reasoning tokens that were counted and not sent.
    flaws: dict[str, int] = {}
    hidden_tokens: int = 0
    # The share of all prompt tokens that the server took from its cache, where it says so.
    cached_share: float | None = None
    mean_output_tokens: float | None = None
    # Where there are several: by kind, which in a mix is the part, and by the turn of a conversation.
    kinds: list[GroupFigures] = []
    turns: list[GroupFigures] = []
    # A bench's, by the names of MainFigures, where its load was long enough.
    intervals: dict[str, Bounds] = {}

    @property
    def times(self) -> tuple[Spread, Spread]:
        """TTFT and latency as a user meets them: under a rate, from the due time."""
        due = self.arrivals
        return (due.ttft_from_due_ms, due.latency_from_due_ms) if due else (self.ttft_ms, self.latency_ms)

    @property
    def load_not_reached(self) -> bool:
        return not (self.rate or self.turns) and self.peak_in_flight < (self.concurrency or 0)

    @property
    def too_brief(self) -> bool:
        """Whether a rate stopped before its requests had filled the server, so that it was never borne."""
        if self.steady or not self.rate:
            return False
        return self.requests / self.rate < (self.latency_ms.mean or 0) / 1e3

    @property
    def main(self) -> MainFigures:
        return MainFigures(self.times[1].mean, self.times[0].p50, self.output_tokens_per_s)


class Summary(msgspec.Struct, frozen=True):
    method: int
    simulated: bool
    complete: bool
    evidence_sha256: str
    # The servers' hardware as far as it was observed, and as --label and --gpus declare it.
    hardware: Hardware
    label: str | None
    gpu_count: int | None
    bench: BenchFacts | None
    limits: Limits | None
    capacity: list[Capacity]
    cells: list[CellSummary]
    # What a bench was asked for. A pair's is in its plan.
    study: BenchStudy | None = None


def _steady(loads: Sequence[CountedLoad]) -> tuple[float | None, float | None]:
    windows = [(load, window) for load in loads if (window := steady_window(load.records))]
    if len(windows) < len(loads):
        return None, None
    seconds = sum(end - start for _, (start, end) in windows)
    tokens = sum(tokens_within(succeeded(load.records), [start], [end]) for load, (start, end) in windows)
    return tokens / seconds, seconds


def _arrivals(
    loads: Sequence[CountedLoad], records: Sequence[Record], good: Sequence[Record]
) -> ArrivalFigures:
    sends = (np.fromiter((record.sent_s for record in load.records), float) for load in loads if load.records)
    spans = [float(np.ptp(times)) for times in sends]
    return ArrivalFigures(
        achieved_per_s=(len(records) - len(spans)) / sum(spans) if any(spans) else None,
        wait_ms=Spread.of(record.wait_ms for record in records),
        max_wait_ms=max(record.wait_ms for record in records),
        ttft_from_due_ms=Spread.of(r.from_due(r.ttft_ms) for r in good),
        latency_from_due_ms=Spread.of(r.from_due(r.latency_ms) for r in good),
    )


def _goodput(limits: Limits, records: Sequence[Record], wall: float) -> Goodput | None:
    if (kept := kept_to(limits, records)) is None or wall <= 0:
        return None
    return Goodput(len(kept) / len(records), len(kept) / wall, throughput_of(kept, wall))


def summarise(
    loads: Sequence[CountedLoad],
    limits: Limits | None,
    counted_by_tokenizer: int = 0,
    requests: Mapping[int, Request] | None = None,
) -> CellSummary:
    """The figures of one arm in one cell."""
    arm, cell = loads[0].place.arm, loads[0].place.cell
    records = joined(load.records for load in loads)
    good, failures = succeeded(records), where(records, lambda record: record.error)
    timings = [load.played.timing for load in loads if load.played]
    valid = not any(timing.lost_workers for timing in timings)
    timed = good if valid else []
    outputs, padded = list(map(output_of, loads)), any(load.padding for load in loads)
    wall, tokens = sum(output.seconds for output in outputs), total_tokens(good)
    throughput = (
        None if tokens is None or not timed else Output(sum(o.tokens or 0 for o in outputs), wall).per_second
    )
    all_prompts = total_of(record.prompt_tokens for record in good) if good else None
    tells_cached = any(record.cached_tokens is not None for record in good)
    steady, steady_s = (None, None) if not throughput else (throughput, wall) if padded else _steady(loads)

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
        peak_in_flight=max(peak_in_flight(load.all_records, requests) for load in loads),
        mean_prompt_tokens=None if all_prompts is None else all_prompts / len(good),
        cached_prompts=sum(record.prompt_was_cached for record in good) if tells_cached else None,
        output_tokens=tokens,
        output_tokens_per_s=throughput,
        steady_tokens_per_s=steady,
        steady_s=steady_s,
        total_tokens_per_s=rate(None if tokens is None or all_prompts is None else tokens + all_prompts),
        requests_per_s=rate(len(good)),
        ttft_ms=ttft_of(timed),
        latency_ms=latency_of(timed),
        tpot_ms=Spread.of(record.tpot_ms for record in timed),
        tpot_estimated=any(
            r.tpot_ms is not None
            and r.first_chunk_tokens is None
            and r.output_tokens != r.hidden_tokens + r.later_chunks + 1
            for r in good
        ),
        chunk_gap_ms=chunk_gaps_of(timed),
        arrivals=_arrivals(loads, records, good) if cell.rate and valid and records else None,
        goodput=_goodput(limits, records, wall) if limits and valid and records else None,
        client=client_load(timings, records),
        counted_by_tokenizer=counted_by_tokenizer,
        steady=padded,
        overloaded=sum(load.overloaded for load in loads),
        silent=sum(record.silent for record in good),
        flaws=dict(sorted(Counter(str(flaw) for record in good for flaw in record.flaws).items())),
        hidden_tokens=sum(record.hidden_tokens for record in good),
        cached_share=cached_share(good, all_prompts) if tells_cached else None,
        mean_output_tokens=tokens / len(good) if good and tokens is not None else None,
        kinds=by_kind(timed, requests) if requests else [],
        turns=by_turn(timed, requests) if requests else [],
    )


def make_summary(evidence: Evidence, evidence_sha256: str, complete: bool) -> Summary:
    header, groups = evidence.header, dict[tuple[Cell, str], list[CountedLoad]]()
    if header.pair:
        groups = {key: [] for key in itertools.product(header.traffic.cells, header.study.arms)}
    # A search is shown in the order of its loads, with both plays of its best one together.
    for load in sorted(
        evidence.counted_loads(), key=lambda load: load.place.cell.size * (load.place.phase == "search")
    ):
        groups.setdefault((load.place.cell, load.place.arm), []).append(load)
    counted = Counter({e.place: len(e.tokens) for e in evidence.journal if isinstance(e, TokensCounted)})
    limits = header.traffic.goodput

    def figures(loads: list[CountedLoad]) -> CellSummary:
        cell = summarise(loads, limits, sum(counted[one.place] for one in loads), evidence.requests)
        parts = (
            list(blocks(loads[-1].records, loads[-1].padding)) if header.bench and not cell.overloaded else []
        )
        return replace(cell, intervals=bounds_of(cell.main, parts))

    return Summary(
        method=METHOD,
        simulated=evidence.simulated,
        complete=complete,
        evidence_sha256=evidence_sha256,
        hardware=evidence.hardware,
        label=header.declared.label,
        gpu_count=evidence.gpu_count,
        bench=header.bench,
        study=header.study if isinstance(header.study, BenchStudy) else None,
        limits=limits,
        capacity=capacities(evidence),
        cells=[figures(loads) for loads in groups.values() if loads],
    )
