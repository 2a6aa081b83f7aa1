"""The harness under `bench`, `run` and `tune`: it plays loads on arms, and saves what happens."""

import dataclasses
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard.evidence import Phase, Place, Played, Store, TokensCounted
from paircard.measure.arms import LiveArm
from paircard.measure.tally import Tally
from paircard.plan import BenchTraffic, Cell, Traffic
from paircard.preflight import TokenCounter, require_fit
from paircard.progress import Progress, events, metering
from paircard_loadgen import (
    Fleet,
    Load,
    MeasureError,
    Record,
    Sessions,
    Sink,
    SteadySlots,
    negotiate,
    served_models,
)
from paircard_servers.engines import known_extra_fields
from paircard_workloads import Draw, Prompts

_log = logging.getLogger(__name__)
# By phase and arm. The sampled token can push the last of the likeliest off the list, so that test asks for
# one more.
_TOP_LOGPROBS = {("answers", "baseline"): 5, ("samples", "baseline"): 6, ("samples", "candidate"): 6}
# Answers are compared under the kind of load that is timed, since rounding depends on what shares a step.
_STEADY_PHASES = ("timed", "answers", "repeat")
# A load that only its duration ends draws from this many requests.
_ENDLESS = 10**12


@dataclass
class Harness:
    store: Store
    traffic: Traffic
    prompts: dict[str, Prompts]
    fleet: Fleet
    progress: Progress
    # It counts the tokens of replies for which the server gives no count.
    counter: TokenCounter | None = None
    # The number of the last round. That of a round which was cut short is never used again.
    last_round: int = 0
    # The mean length of each cell's answers in its first warm-up. Every arm's lead-in is cut to it.
    _answer_tokens: dict[Cell, int] = field(default_factory=dict)
    # Whether each cell's warm-ups settled at once in every arm.
    _settled: dict[Cell, bool] = field(default_factory=dict)

    def next_round(self) -> int:
        self.last_round += 1
        return self.last_round

    def require_fit(self, arm: LiveArm) -> None:
        """Refuses a prompt file whose longest rows do not fit the arm's context."""
        load = self.traffic.load
        for workload in self.prompts.values():
            for part in workload.parts:
                if part.file or part.images:
                    arm.take_turn()
                    require_fit(arm.endpoint, arm.settings, part, load.timeout, load.private)

    def play_alone(self, arm: LiveArm, phase: Phase, cell: Cell, count: int | None) -> Played:
        """A round of one load, on requests that no other arm plays. With no count, the duration ends it."""
        draw = self.store.next_draw(self.prompts[cell.workload], count or _ENDLESS)
        draw = self.traffic.assign_to_slots(draw, cell, timed=phase == "timed")
        return self.play(arm, phase, self.next_round(), cell, draw, in_round=False)

    def play(
        self,
        arm: LiveArm,
        phase: Phase,
        round_number: int,
        cell: Cell,
        draw: Draw,
        keep: Callable[[Record], None] | None = None,
        in_round: bool = True,
    ) -> Played:
        """Plays one load. Its records are saved as they end, and `keep` gets each before it is masked."""
        store = self.store
        place = Place(arm.name, store.launch, phase, round_number, *cell)
        if phase == "samples":
            arm = _for_logprobs(arm, self.traffic.load.timeout)
        load = self._load(arm, place, draw)
        requests = None if draw.count == _ENDLESS else len(draw)
        began = events.LoadBegan(phase, arm.name, cell, requests, self._duration_s(phase), in_round)
        self.progress(began)
        tally = Tally(phase, keeps_errors=arm.watched, keeps_uncounted=self.counter is not None)

        def on_record(record: Record) -> None:
            meter.add(record)
            tally.add(record)
            if keep:
                keep(record)
            save_record(record)

        arm.take_turn()
        try:
            with (
                arm.watching(hangs_up=load.schedule.has_tail) as observed,
                store.saving(draw) as save_request,
                store.recorder(place) as save_record,
                metering(began, self.progress) as meter,
            ):
                timing = self.fleet.play(load, Sink(on_record, save_request))
        finally:
            self._count_tokens(place, tally.uncounted)
        _log.debug("%r: %r", place, timing)
        timeout_s = self.traffic.load.timeout
        private = self.traffic.load.private
        if timing.overloaded:
            self.progress(events.Working("Waiting for the server to work off its queue"))
            arm.settle(timeout_s)
        if tally.errors:
            all_failed = phase == "warmup" and len(tally.errors) == len(draw)
            arm.require_serving(tally.errors[0] if all_failed else None, private)
        if tally.warm_up and (tokens := tally.warm_up.answer_tokens):
            self._answer_tokens.setdefault(cell, tokens)
            settled = len(draw) >= cell.size and tally.warm_up.settles_at_once  # A bench's may be smaller.
            self._settled[cell] = settled and self._settled.get(cell, True)
        if timing.worker_fate:
            timing = replace(timing, worker_fate=store.portable(timing.worker_fate))
        played = observed.as_played(place, timing, meter.began)
        store.note(played)
        if load.stops_at_loss and timing.lost_workers:
            raise MeasureError(
                f"A worker was lost: {timing.worker_fate}. Check its machine's memory, disk and logs."
            )
        if load.stops_at_loss and tally.ended_in_failure:
            self.progress(events.Working("Asking whether the server still serves"))
            arm.require_reply(timeout_s, private)
        return played

    def _duration_s(self, phase: Phase) -> float | None:
        return self.traffic.duration if isinstance(self.traffic, BenchTraffic) and phase != "warmup" else None

    def _load(self, arm: LiveArm, place: Place, draw: Draw) -> Load:
        traffic = self.traffic
        settings = replace(
            arm.settings,
            # A new salt gives the load an empty prefix cache, whatever the server was sent before.
            cache_salt=secrets.token_hex(8),
            token_ids=arm.settings.token_ids or place.phase == "samples",
            top_logprobs=_TOP_LOGPROBS.get((place.phase, arm.name), 0),
        )
        is_steady = traffic.load.steady and place.phase in _STEADY_PHASES
        seeks_rate = place.phase == "search" and traffic.goodput and traffic.goodput.search == "rate"
        padding = draw.padding() if is_steady or seeks_rate else None
        lengths = [tokens for cell, tokens in self._answer_tokens.items() if cell.workload == place.workload]
        schedule = traffic.schedule(place.cell, place.round, padding, max(lengths, default=None), draw)
        if isinstance(schedule, SteadySlots):
            schedule.settles_at_once = self._settles_at_once(place.cell)
            schedule.limits_are_random = draw.prompts.draws_limits and not isinstance(traffic, BenchTraffic)
        file_key = secrets.token_bytes(32) if traffic.load.private else None
        load = Load(arm.endpoint, settings, draw, schedule, traffic.load.timeout, file_key=file_key)
        if not isinstance(traffic, BenchTraffic):
            return load
        if isinstance(schedule, SteadySlots | Sessions) and schedule.has_tail:
            schedule.window_s = traffic.duration
        return dataclasses.replace(
            load,
            duration_s=None if schedule.has_tail else self._duration_s(place.phase),  # A tail ends itself.
            max_rate=traffic.max_rate,
            stops_at_loss=True,
        )

    def _settles_at_once(self, cell: Cell) -> bool:
        """Fewer slots settle no more slowly, so a heavier load's warm-up will do."""
        return any(
            settled and warmed.workload == cell.workload and (warmed.concurrency or 0) >= cell.size
            for warmed, settled in self._settled.items()
        )

    def _count_tokens(self, place: Place, records: list[Record]) -> None:
        if records and self.counter:
            counts = self.counter.count([record.text for record in records])
            by_request = {record.request: count for record, count in zip(records, counts, strict=True)}
            self.store.note(TokensCounted(place, by_request))


def _for_logprobs(arm: LiveArm, timeout_s: float) -> LiveArm:
    """The arm through chat, since the Responses API names no token by its id. Both have the same sampler."""
    if arm.settings.api != "responses":
        return arm
    arm.take_turn()
    fields = known_extra_fields("chat", served_models(arm.endpoint, needed=False))
    try:
        settings = negotiate(arm.endpoint, replace(arm.settings, api="chat"), timeout_s, fields)
    except MeasureError:
        return arm
    return dataclasses.replace(arm, settings=settings)
