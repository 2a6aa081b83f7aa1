"""The harness under `bench`, `run` and `tune`: it claims a folder, plays loads into it, and seals it."""

import contextlib
import dataclasses
import math
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from msgspec.structs import replace

from paircard.evidence import (
    HEADER,
    PLAN,
    Folder,
    Outcome,
    Phase,
    Place,
    Played,
    RunHeader,
    Stopped,
    Store,
    TokensCounted,
    locked,
    write_file,
    write_json,
)
from paircard.figures import Probe, latency_of, next_level
from paircard.measure.arms import LiveArm
from paircard.plan import BenchTraffic, Cell, Traffic
from paircard.preflight import TokenCounter, require_fit
from paircard.report import Progress
from paircard.result import Derived, seal
from paircard_loadgen import (
    Fleet,
    InputError,
    Load,
    MeasureError,
    Record,
    Request,
    Sessions,
    Sink,
    SteadySlots,
    records_of,
)
from paircard_workloads import Draw, Padding, Prompts

_D = TypeVar("_D", bound=Derived)
# The sampled token can push the last of the likeliest off the list, so that test asks for one more.
_TOP_LOGPROBS = {("answers", "baseline"): 5, ("samples", "baseline"): 6, ("samples", "candidate"): 6}
# Answers are compared under the kind of load that is timed, since rounding depends on what shares a step.
_STEADY_PHASES = ("timed", "answers", "repeat")
# A load that only its duration ends draws from this many requests.
_ENDLESS = 10**12
# After a load with failures, a server has this many tries and at least this long to show that it lives.
_SIGN_OF_LIFE, _TRIES, _PATIENCE_S = Request(-1, "probe", "probe", "Name one colour.", 2), 3, 60.0
# A queue shows only in a load that lasts several times as long as a request takes.
_LATENCIES_IN_A_SEARCHED_RATE = 8


@contextlib.contextmanager
def new_result(
    out: Path, header: RunHeader, plan_source: bytes | None = None, reuse: bool = False
) -> Iterator[Store]:
    """Locks the folder for the block. With `reuse`, it may hold what a run left that had no header yet."""
    with locked(out, create=True, reuse=reuse) as folder:
        if folder.has(HEADER):
            raise InputError(f"Another paircard has begun a run in {out}. Choose another folder.")
        if plan_source is not None:
            write_file(out / PLAN, plan_source)
        write_json(out / HEADER, header)
        yield Store(folder)


def conduct(
    store: Store,
    work: Callable[[], Outcome],
    kind: type[_D],
    folder: Folder | None = None,
    on_failure: Callable[[_D], None] = lambda _: None,
) -> _D:
    """Does the work and seals the store's folder, or one around it, also after Ctrl-C or a failure.

    `on_failure` gets what had been measured, before the failure is raised.
    """
    try:
        store.note(Stopped(work()))
    except (KeyboardInterrupt, MeasureError, InputError) as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        store.note(Stopped("interrupted") if interrupted else Stopped("failed", store.portable(str(error))))
        partial = seal(folder or store.folder, kind)
        if not interrupted:
            on_failure(partial)
        raise
    return seal(folder or store.folder, kind)


def _require_reply(arm: LiveArm, timeout_s: float, private: bool) -> None:
    """Failures are a measurement only if the server still serves. A gateway's /health would not tell."""
    load = Load(arm.endpoint, arm.settings, [_SIGN_OF_LIFE], timeout_s=max(timeout_s, _PATIENCE_S))
    for _ in range(_TRIES):
        (record,) = records_of(load)
        if record.error == "timeout":
            break
        if not record.server_failed:
            return
    raise MeasureError(
        f"{arm.endpoint.url} stopped serving: requests failed during the load, and still did after it "
        f"({record.failure(private)}). See the server's log, and start it again."
    )


@dataclass
class Harness:
    store: Store
    traffic: Traffic
    prompts: dict[str, Prompts]
    fleet: Fleet
    progress: Progress
    # Counts the tokens of replies for which the server gives no count.
    counter: TokenCounter | None = None
    # The number of the last round. That of a round which was cut short is never used again.
    last_round: int = 0
    # The mean length of each cell's answers in its first warm-up. Every arm's lead-in is cut to it.
    _answer_tokens: dict[Cell, int] = field(default_factory=dict)

    def next_round(self) -> int:
        self.last_round += 1
        return self.last_round

    def require_fit(self, arm: LiveArm) -> None:
        for prompts in (part for own in self.prompts.values() for part in own.parts if part.file):
            arm.take_turn()
            require_fit(
                arm.endpoint, arm.settings, prompts, self.traffic.load.timeout, self.traffic.load.private
            )

    def play_alone(self, arm: LiveArm, phase: Phase, cell: Cell, count: int | None) -> Played:
        """A round of one load, on requests that no other arm plays. With no count, the duration ends it."""
        draw = self.store.next_draw(self.prompts[cell.workload], count or _ENDLESS)
        return self.play(
            arm, phase, self.next_round(), cell, self.traffic.dealt(draw, cell, phase == "timed")
        )

    def play(
        self,
        arm: LiveArm,
        phase: Phase,
        number: int,
        cell: Cell,
        draw: Draw,
    ) -> Played:
        """One load of the round with that number. Its records are saved as they end."""
        place, store, count = (
            Place(arm.name, self.store.launch, phase, number, *cell),
            self.store,
            len(draw),
        )
        load, errors, uncounted, lengths = (
            self._load(arm, place, draw),
            list[Record](),
            list[Record](),
            list[int](),
        )
        seconds = (
            self.traffic.duration if isinstance(self.traffic, BenchTraffic) and phase != "warmup" else None
        )
        tick = self.progress.counting(f"{phase}: {arm.name}, {cell}", count, seconds)

        # The load's start on this process's clock. No record comes before its end, so the earliest is best.
        began = math.inf
        # When the server last failed a request, and when the last one that it answered was sent.
        failed_s = served_s = -math.inf

        def on_record(record: Record) -> None:
            nonlocal began, failed_s, served_s
            began = min(began, time.monotonic() - record.ended_s)
            save(record)
            if record.server_failed or record.error == "timeout":
                failed_s = max(failed_s, record.ended_s)
            elif not record.cut:
                served_s = max(served_s, record.sent_s)
            if record.error and arm.watched:
                errors.append(replace(record, text="", gaps_us=[]))
            if self.counter and record.output_tokens is None and record.text and not record.error:
                uncounted.append(record)
            if phase == "warmup" and record.output_tokens:
                lengths.append(record.output_tokens)
            if record.part == "judged":
                tick(record.ended_s)

        arm.take_turn()
        try:
            with (
                arm.watching(hangs_up=load.schedule.has_tail) as seen,
                store.saving(draw) as save_request,
                store.recorder(place) as save,
            ):
                timing = self.fleet.play(load, Sink(on_record, save_request))
        finally:
            self._count_tokens(place, uncounted)
        if timing.overloaded:
            arm.settle(self.traffic.load.timeout)
        if errors:
            fatal = errors[0] if phase == "warmup" and len(errors) == count else None
            arm.require_serving(fatal, self.traffic.load.private)
        if lengths:
            self._answer_tokens.setdefault(cell, round(fmean(lengths)))
        states = seen.pop("server", []) if began < math.inf else []
        seen["server"] = [replace(state, at_s=round(state.at_s - began, 3)) for state in states]
        if timing.worker_fate:
            timing = replace(timing, worker_fate=store.portable(timing.worker_fate))
        store.note(played := Played(place, timing, **seen))
        if load.stops_at_loss and timing.lost_workers:
            raise MeasureError(
                f"A worker was lost: {timing.worker_fate}. Check its machine's memory, disk and logs."
            )
        if load.stops_at_loss and failed_s > served_s:
            _require_reply(arm, self.traffic.load.timeout, self.traffic.load.private)
        return played

    def _load(self, arm: LiveArm, place: Place, draw: Draw) -> Load:
        traffic, cell = self.traffic, place.cell
        # A new salt gives the load an empty prefix cache, whatever the server was sent before.
        settings = replace(
            arm.settings,
            cache_salt=secrets.token_hex(8),
            token_ids=place.phase in ("answers", "repeat", "samples"),
            top_logprobs=_TOP_LOGPROBS.get((place.phase, arm.name), 0),
        )
        padding = Padding(draw) if traffic.load.steady and place.phase in _STEADY_PHASES else None
        usual = max(
            (n for own, n in self._answer_tokens.items() if own.workload == cell.workload), default=None
        )
        schedule = traffic.schedule(cell, place.round, padding, usual, draw)
        key = secrets.token_bytes(32) if traffic.load.private else None
        load = Load(arm.endpoint, settings, draw, schedule, traffic.load.timeout, file_key=key)
        if not isinstance(traffic, BenchTraffic):
            return load
        if isinstance(schedule, SteadySlots | Sessions) and schedule.has_tail:
            schedule.window_s = traffic.duration
        ends_itself = place.phase == "warmup" or schedule.has_tail
        return dataclasses.replace(
            load,
            duration_s=None if ends_itself else traffic.duration,
            max_rate=traffic.max_rate,
            stops_at_loss=True,
        )

    def _count_tokens(self, place: Place, records: list[Record]) -> None:
        if records and self.counter:
            for record, count in zip(records, self.counter.count([r.text for r in records]), strict=True):
                record.output_tokens = count
            self.store.note(TokensCounted(place, {r.request: r.output_tokens or 0 for r in records}))

    def search(self, arm: LiveArm, first: Cell, count: Callable[[Cell], int | None]) -> list[int]:
        """Seeks the arm's highest load within the limits, from that cell on. Gives its rounds' numbers."""
        limits, probes, rounds = self.traffic.sought, list[Probe](), []
        latencies_ms: list[float] = []
        while limits and (level := next_level(limits, probes, first.size)) is not None:
            cell = first._replace(rate=level) if limits.search == "rate" else Cell(first.workload, int(level))
            self.fleet.reserve(cell.concurrency)
            self.progress.say(f"Searching: {arm.name}, {cell}.")
            requests = self._long_enough(cell, count(cell), min(latencies_ms, default=0.0))
            played = self.play_alone(arm, "search", cell, requests)
            records = self.store.evidence().records_of(played)
            probes.append(Probe.of(limits, cell, played.timing, records))
            latencies_ms += filter(None, [latency_of(records).mean])
            rounds.append(played.place.round)
        return rounds

    def _long_enough(self, cell: Cell, requests: int | None, latency_ms: float) -> int | None:
        """More requests, if a searched rate would be too brief and the user did not set its size."""
        traffic = self.traffic
        if isinstance(traffic, BenchTraffic) and (traffic.duration or traffic.played[cell.workload].requests):
            return requests
        if not (cell.rate and requests):
            return requests
        needed = math.ceil(cell.rate * _LATENCIES_IN_A_SEARCHED_RATE * latency_ms / 1e3)
        return traffic.in_whole_cycles(cell, needed) if needed > requests else requests
