"""The study: launches, warm-up, the comparison of answers, and paired rounds until every cell is done."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from paircard.evidence import Outcome, Phase, RoundDone
from paircard.figures import ARMS
from paircard.measure.arms import LiveArm, serving
from paircard.measure.harness import Harness
from paircard.measure.launcher import Launcher
from paircard.plan import Cell
from paircard.result import METHODS
from paircard.verdict import Standing
from paircard_loadgen import Request
from paircard_servers import Hardware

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
    def __init__(self, harness: Harness, launcher: Launcher | None, deadline: float, base: Path) -> None:
        """`deadline` is on the monotonic clock. `base` is the plan's folder."""
        self._harness, self._launcher, self._deadline, self._base = harness, launcher, deadline, base
        self._store, self._progress = harness.store, harness.progress
        self._take_stock()
        self._plan, self._looks = self._evidence.plan, self._standing.looks
        harness.last_round = max((place.round for place in self._evidence.records), default=0)
        self._fitted: set[str] = set()
        # How long each arm takes for a round of each cell, and how long a launch takes to begin.
        self._seconds: dict[tuple[str, Cell], float] = {}
        self._start_s = 0.0

    def _take_stock(self) -> None:
        self._evidence = self._store.folder.evidence()
        self._standing = Standing.of(self._evidence, METHODS[self._evidence.header.method].rules)

    def run(self) -> Outcome:
        alternate = self._evidence.header.placement == "alternate"
        while self._standing.open_cells:
            self._store.begin_launch(self._launcher.hardware if self._launcher else Hardware())
            if alternate:
                self._play_in_turn()
            else:
                self._play_side_by_side()
            per_launch = self._looks.per_launch
            next_s = self._start_s + self._round_s() * (per_launch or 1 if alternate else 1)
            if self._standing.open_cells and (per_launch is None or self._out_of_time(next_s)):
                return "budget"
        return "finished"

    def _play_side_by_side(self) -> None:
        began = time.monotonic()
        with self._serving(self._arms(self._rounds_done)) as arms:
            self._play(self._warm_up(), arms)
            self._start_s = time.monotonic() - began
            for answers in self._answers():
                self._play(answers, arms)
                self._close([answers.number])
            if probes := self._search(arms):
                self._close(probes)
            for _ in itertools.islice(itertools.count(), self._looks.per_launch):
                timed = self._timed(self._rounds_done)
                self._play(timed, arms)
                self._close([timed.number])
                if not self._standing.open_cells or self._out_of_time(self._round_s()):
                    return

    def _play_in_turn(self) -> None:
        size, done = self._looks.per_launch or 1, self._rounds_done
        warm_up, rounds = self._warm_up(), [*self._answers(), *(self._timed(done + at) for at in range(size))]
        order = self._arms(done)
        if done // size % 2:
            order[:2] = order[1::-1]
        self._start_s, probes = 0, list[int]()
        for name in order:
            began = time.monotonic()
            with self._serving([name]) as arms:
                self._play(warm_up, arms)
                self._start_s += time.monotonic() - began
                for one in rounds:
                    self._play(one, arms)
                probes += self._search(arms)
        self._close([*(one.number for one in rounds), *probes])

    @contextlib.contextmanager
    def _serving(self, names: Sequence[str]) -> Iterator[dict[str, LiveArm]]:
        with serving(self._plan, names, self._launcher, self._store, self._progress.say, self._base) as live:
            for name in ARMS:
                if name in live and name not in self._fitted:
                    self._fitted.add(name)
                    self._harness.require_fit(live[name])
            yield live

    @property
    def _rounds_done(self) -> int:
        return max(cell.rounds for cell in self._standing.cells)

    def _arms(self, rounds_done: int) -> list[str]:
        """The further arms decide nothing, so they play the minimum only."""
        return self._plan.arms if rounds_done < self._looks.minimum else self._plan.arms[:2]

    def _round(self, phase: Phase, arms: list[str], counts: dict[Cell, int]) -> _Round:
        requests = {
            cell: self._store.fresh_requests(self._harness.prompts[cell.workload], n)
            for cell, n in counts.items()
        }
        return _Round(self._harness.next_round(), phase, arms, requests)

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
        for cell, requests in one.requests.items():
            for arm in (live[name] for name in one.arms if name in live):
                wall_s = self._harness.play(arm, one.phase, one.number, cell, requests).timing.wall_s
                if one.phase != "answers":
                    self._seconds[arm.name, cell] = (
                        wall_s * self._plan.requests_per_round(cell) / len(requests)
                    )
                elif arm.name == "baseline":
                    self._harness.play(arm, "repeat", one.number, cell, requests[::-1])

    def _search(self, live: dict[str, LiveArm]) -> list[int]:
        """Each arm's capacity on each workload, once in a run. Gives the numbers of the rounds."""
        plan, rounds = self._plan, list[int]()
        if not plan.sought or self._evidence.whole("search"):
            return []
        by_rate = plan.sought.search == "rate"
        first = (
            (None, min(plan.load.rate, default=1))
            if by_rate
            else (min(plan.load.concurrency, default=1), None)
        )
        for workload, name in itertools.product(plan.workload, [name for name in ARMS if name in live]):
            rounds += self._harness.search(
                live[name],
                Cell(workload.name, *first),
                lambda cell: plan.usual_requests(cell, searching=True),
            )
        return rounds

    def _close(self, numbers: Sequence[int]) -> None:
        """From here on these rounds count."""
        for number in numbers:
            self._store.note(RoundDone(number))
        self._take_stock()
        done, looks, cells = self._rounds_done, self._looks, self._standing.open_cells
        extending = done >= looks.minimum
        goal = looks.maximum if extending else looks.minimum
        launches = (goal - done) // looks.per_launch if looks.per_launch else 0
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
