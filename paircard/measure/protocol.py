"""The study: launches, warm-up, the comparison of answers, and paired rounds until every cell is done."""

import itertools
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from paircard.evidence import Launched, Outcome, Phase, Place, RoundDone, Store, now
from paircard.figures import Probe, next_level, probe_cell, probe_requests
from paircard.measure.arms import LiveArm, serving
from paircard.measure.launcher import Launcher
from paircard.plan import Cell
from paircard.preflight import require_fit
from paircard.report import Progress
from paircard.verdict import Standing
from paircard_loadgen import Fleet, Request
from paircard_servers import Hardware
from paircard_workloads import Prompts

# At concurrency 1: one prompt of each kind of task in the largest workload.
_FEWEST_ANSWERS = 4
# The concurrency at which answers are compared under load, for a plan that has only rates.
_ANSWERS_UNDER_RATES = 16


@dataclass(frozen=True)
class _Round:
    number: int
    phase: Phase
    # In the order of play.
    arms: list[str]
    requests: dict[Cell, list[Request]]


class Study:
    def __init__(
        self,
        store: Store,
        launcher: Launcher | None,
        fleet: Fleet,
        progress: Progress,
        deadline: float,
        base: Path,
        prompts: dict[str, Prompts],
    ) -> None:
        """`deadline` is on the monotonic clock. `base` is the plan's folder."""
        self._base = base
        self._store, self._launcher, self._progress, self._deadline = store, launcher, progress, deadline
        self._fleet, self._evidence = fleet, store.folder.evidence()
        self._plan, self._standing = self._evidence.plan, Standing.of(self._evidence)
        self._schedule = self._standing.schedule
        # Numbers and prompts of a round that was cut short are never used again.
        self._numbers = itertools.count(max((place.round for place in self._evidence.records), default=0) + 1)
        self._prompts, self._fitted = prompts, set[str]()
        self._nonce = secrets.token_hex(8)
        self._seconds: dict[tuple[str, Cell], float] = {}
        self._start_s = 0.0

    def run(self) -> Outcome:
        alternate = self._evidence.header.placement == "alternate"
        while self._standing.open_cells:
            self._store.launch += 1
            hardware = self._launcher.hardware if self._launcher else Hardware()
            self._store.note(Launched(self._store.launch, now(), hardware))
            if alternate:
                self._play_in_turn()
            else:
                self._play_side_by_side()
            per_launch = self._schedule.per_launch
            next_s = self._start_s + self._round_s() * (per_launch or 1 if alternate else 1)
            if self._standing.open_cells and (per_launch is None or self._out_of_time(next_s)):
                return "budget"
        return "finished"

    def _play_side_by_side(self) -> None:
        began = time.monotonic()
        with serving(
            self._plan,
            self._arms(self._rounds_done),
            self._launcher,
            self._store,
            self._progress.say,
            self._base,
        ) as arms:
            self._require_fit(arms)
            self._play(self._warm_up(), arms)
            self._start_s = time.monotonic() - began
            for answers in self._answers():
                self._play(answers, arms)
                self._close([answers])
            if probes := self._search(arms):
                self._close(probes)
            for _ in itertools.islice(itertools.count(), self._schedule.per_launch):
                timed = self._timed(self._rounds_done)
                self._play(timed, arms)
                self._close([timed])
                if not self._standing.open_cells or self._out_of_time(self._round_s()):
                    return

    def _play_in_turn(self) -> None:
        size, done = self._schedule.per_launch or 1, self._rounds_done
        warm_up, rounds = self._warm_up(), [*self._answers(), *(self._timed(done + at) for at in range(size))]
        order = self._arms(done)
        if done // size % 2:
            order[:2] = order[1::-1]
        self._start_s, probes = 0, list[_Round]()
        for name in order:
            began = time.monotonic()
            with serving(self._plan, [name], self._launcher, self._store, self._progress.say) as arms:
                self._require_fit(arms)
                self._play(warm_up, arms)
                self._start_s += time.monotonic() - began
                for one in rounds:
                    self._play(one, arms)
                probes += self._search(arms)
        self._close([*rounds, *probes])

    def _require_fit(self, live: dict[str, LiveArm]) -> None:
        load = self._plan.load
        for name in self._plan.arms[:2]:
            if name in live and name not in self._fitted:
                self._fitted.add(name)
                for prompts in self._prompts.values():
                    require_fit(live[name].endpoint, live[name].settings, prompts, load.timeout, load.private)

    @property
    def _rounds_done(self) -> int:
        return max(cell.rounds for cell in self._standing.cells)

    def _arms(self, rounds_done: int) -> list[str]:
        """The further arms decide nothing, so they play the minimum only."""
        return self._plan.arms if rounds_done < self._schedule.minimum else self._plan.arms[:2]

    def _round(self, phase: Phase, arms: list[str], counts: dict[Cell, int]) -> _Round:
        requests = {
            cell: self._store.fresh_requests(self._prompts[cell.workload], n) for cell, n in counts.items()
        }
        return _Round(next(self._numbers), phase, arms, requests)

    def _warm_up(self) -> _Round:
        """Real decoding at every batch size to come, so that kernels are compiled outside the timings."""
        counts = {cell: self._plan.warm_up_requests(cell) for cell in self._standing.open_cells}
        return self._round("warmup", self._plan.arms, counts)

    def _answers(self) -> list[_Round]:
        if self._plan.sampling.temperature > 0 or self._evidence.whole("answers"):
            return []
        levels = sorted({1, max(self._plan.load.concurrency, default=_ANSWERS_UNDER_RATES)})
        # Two for each slot: rounding differs most in the steps that take in new requests beside old ones.
        counts = {Cell(w.name, n): max(_FEWEST_ANSWERS, 2 * n) for w in self._plan.workload for n in levels}
        return [self._round("answers", self._plan.arms[:2], counts)]

    def _timed(self, rounds_done: int) -> _Round:
        counts = {cell: self._plan.requests_per_round(cell) for cell in self._standing.open_cells}
        return self._round("timed", self._arms(rounds_done)[:: -1 if rounds_done % 2 else 1], counts)

    def _play(self, one: _Round, live: dict[str, LiveArm]) -> None:
        for at, (cell, requests) in enumerate(one.requests.items()):
            # A salt of its own gives both arms an empty prefix cache, whatever they served before.
            salt = f"{self._nonce}-{one.number}-{at}"
            for name in (name for name in one.arms if name in live):
                label = f"round {self._rounds_done + 1}" if one.phase == "timed" else one.phase
                self._progress.show(f"{label}: {name}, {cell}")
                place = Place(name, self._store.launch, one.phase, one.number, *cell)
                wall_s = live[name].play(self._store, self._fleet, place, requests, salt)[0].timing.wall_s
                if one.phase != "answers":
                    self._seconds[name, cell] = wall_s * self._plan.requests_per_round(cell) / len(requests)
                elif name == "baseline":
                    again = Place(name, self._store.launch, "repeat", one.number, *cell)
                    live[name].play(self._store, self._fleet, again, requests[::-1], f"{salt}-repeat")

    def _search(self, live: dict[str, LiveArm]) -> list[_Round]:
        """Each arm's capacity on each workload, once in a run. Every load is a round of its own."""
        limits, rounds = self._plan.goodput, list[_Round]()
        if limits is None or limits.search == "none" or self._evidence.whole("search"):
            return []
        load = self._plan.load
        first = min(load.rate if limits.search == "rate" else load.concurrency, default=1)
        for workload, name in itertools.product(self._prompts, self._plan.arms[:2]):
            probes: list[Probe] = []
            while name in live and (level := next_level(limits, probes, first)) is not None:
                cell = probe_cell(limits, workload, level)
                self._fleet.reserve(cell.concurrency)
                self._progress.show(f"capacity: {name}, {cell}")
                rounds.append(one := self._round("search", [name], {cell: probe_requests(limits, cell)}))
                place = Place(name, self._store.launch, "search", one.number, *cell)
                salt = f"{self._nonce}-{one.number}"
                played, records = live[name].play(self._store, self._fleet, place, one.requests[cell], salt)
                probes.append(Probe.of(limits, cell, played.timing, records))
        return rounds

    def _close(self, rounds: Sequence[_Round]) -> None:
        for one in rounds:
            self._store.note(RoundDone(one.number))
        self._evidence = self._store.folder.evidence()
        self._standing = Standing.of(self._evidence)
        done, schedule, cells = self._rounds_done, self._schedule, self._standing.open_cells
        extending = done >= schedule.minimum
        goal = schedule.maximum if extending else schedule.minimum
        launches = (goal - done) // schedule.per_launch if schedule.per_launch else 0
        remaining_s = (goal - done) * self._round_s() + launches * self._start_s
        if not cells:
            self._progress.advance(f"Round {done} was the last.", 1.0, None)
        elif extending:
            text = f"Round {done} done; still unclear: {', '.join(map(str, cells))}. Up to {goal} rounds."
            self._progress.advance(text, done / goal, remaining_s)
        else:
            self._progress.advance(
                f"{done} of {goal} rounds done." if done else "Warmed up.", done / goal, remaining_s
            )

    def _round_s(self) -> float:
        arms: Iterable[str] = self._arms(self._rounds_done)
        return sum(self._seconds.get(key, 0) for key in itertools.product(arms, self._standing.open_cells))

    def _out_of_time(self, next_s: float) -> bool:
        return time.monotonic() + next_s > self._deadline
