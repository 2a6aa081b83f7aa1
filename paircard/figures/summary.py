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
from paircard.figures.capacity.of_arms import Capacity, capacities
from paircard.figures.capacity.sizing import Size, arm_sizes
from paircard.figures.cell_data import CellData
from paircard.figures.client import ClientLoad, client_load
from paircard.figures.drafts import Acceptance, bench_acceptance, counted_drafts
from paircard.figures.flow import peak_in_flight
from paircard.figures.goodput import Goodput, goodput_of
from paircard.figures.groups import GroupFigures, by_kind, by_turn
from paircard.figures.intervals import Bounds, Intervals, blocks, bounds_of
from paircard.figures.measures import JUDGED, LATENCY, TTFT, Figures, Measure, measured
from paircard.figures.sample import Sample
from paircard.figures.spread import Spread
from paircard.figures.sweep import Sweep, sweeps
from paircard.plan import BenchStudy, Cell, Limits
from paircard_loadgen import Flaw, Record, Request
from paircard_servers import Hardware


class ArrivalFigures(msgspec.Struct, frozen=True):
    achieved_per_s: float | None
    # The time in the client, from the due time to the send.
    wait_ms: Spread
    max_wait_ms: float
    ttft_from_due_ms: Spread
    latency_from_due_ms: Spread


class CellSummary(Figures, frozen=True):
    """One arm in one cell: its measures, and the counts and circumstances that they rest on."""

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
    # Requests whose whole prompt the server took from its cache, where it says so.
    cached_prompts: int | None
    output_tokens: int | None
    # The seconds that `steady_tokens_per_s` covers.
    steady_s: float | None
    # The server did not say how many tokens the first chunk held, and chunks were not one token each.
    tpot_estimated: bool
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
    flaws: dict[Flaw, int] = msgspec.field(default_factory=dict)
    hidden_tokens: int = 0
    # Its figures by kind, which in a mix is the part, and by the turn of a conversation, if it has several.
    kinds: list[GroupFigures] = msgspec.field(default_factory=list)
    turns: list[GroupFigures] = msgspec.field(default_factory=list)
    # Only a bench has intervals, and only where its load was long enough.
    intervals: Intervals = Intervals()
    # The share of drafts whose token at each position was accepted.
    acceptance_by_position: list[float] | None = None
    # The server counted drafts, but its counters do not fit these requests, so the acceptance is unknown.
    acceptance_withheld: bool = False

    def as_users_meet(self, measure: Measure) -> Spread | float | None:
        """A measure's value. Under a rate, the times that a user waits count from the due time."""
        value: Spread | float | None = getattr(self, measure.key)
        if self.arrivals and measure.from_due_key:
            value = getattr(self.arrivals, measure.from_due_key)
        return value

    def main(self, measure: Measure) -> float | None:
        """A measure's main figure, as users meet it."""
        return measure.main(self.as_users_meet(measure))

    def bounds(self, measure: Measure) -> Bounds | None:
        """The interval of a judged measure's main figure."""
        bounds: Bounds | None = getattr(self.intervals, measure.main_key)
        return bounds

    @property
    def client_bound(self) -> bool:
        return self.client is not None and self.client.bound

    @property
    def load_not_reached(self) -> bool:
        return not (self.rate or self.turns) and self.peak_in_flight < (self.concurrency or 0)

    @property
    def too_brief(self) -> bool:
        """Whether a rate stopped before its requests had filled the server, so that it was never borne."""
        if self.steady or not self.rate:
            return False
        return self.requests / self.rate < (self.latency_ms.mean or 0) / 1e3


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
    sweeps: list[Sweep] = []
    # One for each capacity that is a rate.
    sizing: list[Size] = []


def _arrivals(
    loads: Sequence[CountedLoad], records: Sequence[Record], replies: Sequence[Record]
) -> ArrivalFigures:
    sends = (np.fromiter((record.sent_s for record in load.records), float) for load in loads if load.records)
    spans = [float(np.ptp(times)) for times in sends]
    from_due = Sample(replies, from_due=True)
    return ArrivalFigures(
        achieved_per_s=(len(records) - len(spans)) / sum(spans) if any(spans) else None,
        wait_ms=Spread.of(record.wait_ms for record in records),
        max_wait_ms=max(record.wait_ms for record in records),
        ttft_from_due_ms=TTFT.spread(from_due),
        latency_from_due_ms=LATENCY.spread(from_due),
    )


def _tpot_is_estimated(record: Record) -> bool:
    return (
        record.tpot_ms is not None
        and record.first_chunk_tokens is None
        and record.output_tokens != record.hidden_tokens + record.later_chunks + 1
    )


def summarise(
    loads: Sequence[CountedLoad],
    limits: Limits | None,
    counted_by_tokenizer: int = 0,
    requests: Mapping[int, Request] | None = None,
    drafts: Acceptance | None = None,
) -> CellSummary:
    """The figures of one arm in one cell."""
    place = loads[0].place
    records = joined(load.records for load in loads)
    replies = succeeded(records)
    failures = where(records, lambda record: record.error)
    timings = [load.played.timing for load in loads if load.played]
    valid = not any(timing.lost_workers for timing in timings)
    sample = Sample.of_loads(loads, replies, drafts)
    seconds = sample.output.seconds
    cached_prompts = (
        sum(record.prompt_was_cached for record in replies) if sample.tells_cached_tokens else None
    )
    return CellSummary(
        arm=place.arm,
        **place.cell._asdict(),
        **measured(sample, counts_only=not valid),
        valid=valid,
        requests=len(records),
        succeeded=len(replies),
        failed=len(failures),
        errors=dict(sorted(Counter(str(record.error) for record in failures).items())),
        first_error=failures[0].message if failures else None,
        wall_s=seconds,
        peak_in_flight=max(peak_in_flight(load.all_records, requests) for load in loads),
        cached_prompts=cached_prompts,
        output_tokens=sample.output_tokens,
        steady_s=(sample.steady_output.seconds or None) if valid else None,
        tpot_estimated=any(map(_tpot_is_estimated, replies)),
        arrivals=_arrivals(loads, records, replies) if place.rate and valid and records else None,
        goodput=goodput_of(limits, records, seconds) if limits and valid and records else None,
        client=client_load(timings, records),
        counted_by_tokenizer=counted_by_tokenizer,
        steady=any(load.padding for load in loads),
        overloaded=sum(load.overloaded for load in loads),
        silent=sum(record.silent for record in replies),
        flaws=dict(sorted(Counter(flaw for record in replies for flaw in record.flaws).items())),
        hidden_tokens=sum(record.hidden_tokens for record in replies),
        kinds=by_kind(replies, requests) if requests and valid else [],
        turns=by_turn(replies, requests) if requests and valid else [],
        acceptance_by_position=(drafts.rate_by_position or None) if drafts and valid else None,
        acceptance_withheld=drafts is None and counted_drafts(loads),
    )


def _with_intervals(cell: CellSummary, load: CountedLoad) -> CellSummary:
    whole = {measure.main_key: cell.main(measure) for measure in JUDGED}
    bounds = bounds_of(whole, list(blocks(load.records, load.padding)))
    return replace(cell, intervals=Intervals(**bounds))


def _loads_by_cell_and_arm(evidence: Evidence) -> list[list[CountedLoad]]:
    def search_order(load: CountedLoad) -> tuple[bool, float]:
        """A search shows its closed loops and then its rates, each from the lightest up."""
        place = load.place
        return (bool(place.rate), place.cell.size) if place.phase == "search" else (False, 0)

    header = evidence.header
    groups: dict[tuple[Cell, str], list[CountedLoad]] = {}
    if header.pair:
        groups = {key: [] for key in itertools.product(evidence.cells, header.study.arms)}
    for load in sorted(evidence.counted_loads(), key=search_order):
        groups.setdefault((load.place.cell, load.place.arm), []).append(load)
    return [loads for loads in groups.values() if loads]


def _drafts(evidence: Evidence, loads: Sequence[CountedLoad]) -> Acceptance | None:
    """A pair's are those on its card."""
    if evidence.header.bench:
        return bench_acceptance(loads)
    place = loads[0].place
    return Acceptance.of(CellData(evidence, place.cell).counters(place.arm))


def make_summary(evidence: Evidence, evidence_sha256: str, complete: bool) -> Summary:
    header = evidence.header
    limits = header.traffic.goodput
    counted = {
        entry.place: len(entry.tokens) for entry in evidence.journal if isinstance(entry, TokensCounted)
    }
    cells = []
    for loads in _loads_by_cell_and_arm(evidence):
        counted_by_tokenizer = sum(counted.get(load.place, 0) for load in loads)
        cell = summarise(loads, limits, counted_by_tokenizer, evidence.requests, _drafts(evidence, loads))
        cells.append(_with_intervals(cell, loads[-1]) if header.bench and not cell.overloaded else cell)
    found = capacities(evidence)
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
        capacity=found,
        sizing=arm_sizes(evidence, found),
        cells=cells,
        sweeps=sweeps(evidence),
    )
