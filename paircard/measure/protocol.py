"""The study: launches, warm-up, the comparison of answers, and paired rounds until every cell is done."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paircard.evidence import Outcome, Phase, RoundDone
from paircard.figures import ARMS
from paircard.measure.arms import LiveArm, serving
from paircard.measure.forecast import Timekeeper
from paircard.measure.harness import Harness
from paircard.measure.launcher import Launcher
from paircard.plan import Cell
from paircard.preflight import Checked
from paircard.report import in_words
from paircard.verdict import Lookout, accident_finding, new_accidents
from paircard_loadgen import NEUTRAL_SAMPLING, Dialect, Settings
from paircard_servers import Hardware
from paircard_workloads import Draw

_STAGES = {"warmup": "warm-up", "answers": "answers", "samples": "sampling", "timed": "rounds"}


class _Game(NamedTuple):
    """One cell in one round."""

    cell: Cell
    # In the order of play.
    arms: list[str]
    draw: Draw


class _Round(NamedTuple):
    number: int
    phase: Phase
    games: list[_Game]


def _greedy(settings: Settings) -> Settings:
    """A penalty would move the choice of a token away from the log-probabilities by which it is judged."""
    changes: dict[str, Any] = {"temperature": 0.0, "row_temperature": False}
    if settings.dialect == Dialect.EXTENDED:
        changes |= {name: value for name, value in NEUTRAL_SAMPLING.items() if name.endswith("_penalty")}
    return msgspec.structs.replace(settings, sampling=msgspec.structs.replace(settings.sampling, **changes))


class PairProtocol:
    def __init__(
        self, harness: Harness, checked: Checked, launcher: Launcher | None, deadline: float, base: Path
    ) -> None:
        """`deadline` is on the monotonic clock. `base` is the plan's folder."""
        self._harness, self._launcher, self._deadline, self._base = harness, launcher, deadline, base
        self._checked = checked
        self._store, self._progress = harness.store, harness.progress
        self._evidence = self._store.evidence()
        self._lookout = Lookout(self._evidence)
        self._study, self._looks = self._evidence.pair, self._lookout.standing.looks
        harness.last_round = max((place.round for place in self._evidence.records), default=0)
        self._fitted: set[str] = set()
        self._times = Timekeeper(self._study)
        # How long a launch takes to begin, with its warm-up.
        self._start_s = 0.0
        self._said_thinking = False

    @property
    def _open(self) -> dict[Cell, int]:
        """How many rounds count so far in each cell that needs more."""
        return {cell: self._lookout.rounds[cell] for cell in self._lookout.open_cells}

    def run(self) -> Outcome:
        alternate = self._evidence.header.placement == "alternate"
        while self._lookout.open_cells:
            self._store.begin_launch(self._launcher.hardware if self._launcher else Hardware())
            if alternate:
                self._play_in_turn()
            else:
                self._play_side_by_side()
            per_launch = self._looks.per_launch
            next_s = self._start_s + self._round_s() * (per_launch or 1 if alternate else 1)
            if self._lookout.open_cells and (per_launch is None or self._out_of_time(next_s)):
                return "budget"
        return "finished"

    def _play_side_by_side(self) -> None:
        began = time.monotonic()
        with self._serving(self._arms(min(self._open.values()))) as arms:
            self._play(self._warm_up(), arms)
            self._start_s = time.monotonic() - began
            comparison = self._comparison()
            self._announce(self._start_s, self._times.comparison_s() if comparison else 0, "Warmed up.")
            for untimed in comparison:
                self._play(untimed, arms)
                self._close([untimed.number], announce=untimed is comparison[-1])
            if probes := self._search(arms):
                self._close(probes)
            goals = self._next_looks()
            while due := {
                cell: done
                for cell, done in self._open.items()
                if not self._looks.per_launch or done < goals.get(cell, 0)
            }:
                self._play(timed := self._timed(due), arms)
                self._close([timed.number])
                if self._out_of_time(self._round_s()):
                    return

    def _play_in_turn(self) -> None:
        goals, done = self._next_looks(), min(self._open.values())
        warm_up, rounds = self._warm_up(), self._comparison()
        for ahead in itertools.count():
            if not (due := {cell: n + ahead for cell, n in self._open.items() if n + ahead < goals[cell]}):
                break
            rounds.append(self._timed(due))
        order = self._arms(done)
        if done // (self._looks.per_launch or 1) % 2:
            order[:2] = order[1::-1]
        self._start_s, probes = 0, list[int]()
        for name in order:
            began = time.monotonic()
            with self._serving([name]) as arms:
                self._play(warm_up, arms)
                self._start_s += (start_s := time.monotonic() - began)
                if name == order[0] and not self._evidence.completed_loads("timed"):
                    more_s = (len(order) - 1) * start_s + self._times.comparison_s()
                    self._announce(len(order) * start_s, more_s, "Warmed up.")
                for one in rounds:
                    self._play(one, arms)
                probes += self._search(arms)
        self._close([*(one.number for one in rounds), *probes])

    def _next_looks(self) -> dict[Cell, int]:
        """How many rounds each open cell is to have when this launch ends, where launches are planned."""
        size = self._looks.per_launch or 1
        return {cell: (done // size + 1) * size for cell, done in self._open.items()}

    @contextlib.contextmanager
    def _serving(self, names: Sequence[str]) -> Iterator[dict[str, LiveArm]]:
        self._progress.stage("starts")
        with serving(
            self._study, self._checked, names, self._launcher, self._store, self._progress.say, self._base
        ) as live:
            for name in ARMS:
                if name in live and name not in self._fitted:
                    self._fitted.add(name)
                    self._harness.require_fit(live[name])
            self._progress.say("Warming up.")
            yield live
            self._progress.stage("stopping and writing")

    @property
    def _rounds_done(self) -> int:
        return min(self._open.values(), default=max(self._lookout.rounds.values()))

    def _arms(self, rounds_done: int) -> list[str]:
        """The further arms decide nothing, so they play the minimum only."""
        return list(self._study.arms if rounds_done < self._looks.minimum else ARMS)

    def _draw(self, cell: Cell, count: int, seed: int | None = None, timed: bool = False) -> Draw:
        draw = self._store.next_draw(self._harness.prompts[cell.workload], count, seed)
        return self._store.saved(self._study.traffic.dealt(draw, cell, timed))

    def _timed_draw(self, cell: Cell, rounds_done: int) -> Draw:
        prompts, count = self._harness.prompts[cell.workload], self._study.traffic.requests_per_round(cell)
        next_index = self._store.next_draw(prompts, count).first_index
        if left_out := prompts.to_pass_over(next_index, count, rounds_done):
            self._draw(cell, left_out)  # Saved all the same: a resumed run finds its place by their number.
        return self._draw(cell, count, timed=True)

    def _warm_up(self) -> _Round:
        """Real decoding at every batch size to come, so that kernels are compiled outside the timings."""
        study = self._study
        games = [
            _Game(cell, list(study.arms), self._draw(cell, study.traffic.warm_up_requests(cell)))
            for cell in self._open
        ]
        return _Round(self._harness.next_round(), "warmup", games)

    def _comparison(self) -> list[_Round]:
        """The untimed rounds that compare greedy answers and test sampled ones, once in a run."""
        study, rounds = self._study, []
        if not self._evidence.completed_loads("answers"):
            counts = study.traffic.compared_requests("answers")
            games = [_Game(cell, list(ARMS), self._draw(cell, count)) for cell, count in counts.items()]
            rounds.append(_Round(self._harness.next_round(), "answers", games))
        counts = {
            cell: n for cell, n in study.traffic.compared_requests("samples").items() if self._samples(cell)
        }
        if counts and not self._evidence.completed_loads("samples"):
            # They are seeded if the timed requests are, and then each apart, so that their draws differ.
            seed = study.traffic.sampling.seed if study.traffic.sampling.unseeded is False else None
            games = [_Game(cell, list(ARMS), self._draw(cell, count, seed)) for cell, count in counts.items()]
            rounds.append(_Round(self._harness.next_round(), "samples", games))
        return rounds

    def _samples(self, cell: Cell) -> bool:
        sampling = self._study.traffic.sampling
        return sampling.temperature > 0 or any(
            map(sampling.samples, self._harness.prompts[cell.workload].rows())
        )

    def _timed(self, rounds_done: dict[Cell, int]) -> _Round:
        games = [
            _Game(cell, self._arms(done)[:: -1 if done % 2 else 1], self._timed_draw(cell, done))
            for cell, done in rounds_done.items()
        ]
        return _Round(self._harness.next_round(), "timed", games)

    def _play(self, one: _Round, live: dict[str, LiveArm]) -> None:
        self._progress.stage(_STAGES[one.phase])
        loads = [(at, name, game) for game in one.games for at, name in enumerate(game.arms) if name in live]
        if self._evidence.header.placement == "swap":  # Each arm plays all its cells in one turn.
            loads.sort(key=lambda load: load[:2])
        for _, name, (cell, _, draw) in loads:
            if one.phase == "samples" and live[name].settings.dialect < Dialect.EXTENDED:
                continue  # It would give no token ids.
            self._play_load(live[name], one.phase, one.number, cell, draw)
            if (one.phase, name) == ("answers", "baseline"):
                self._play_load(live[name], "repeat", one.number, cell, replace(draw, backwards=True))

    def _play_load(self, arm: LiveArm, phase: Phase, number: int, cell: Cell, draw: Draw) -> None:
        if phase in ("answers", "repeat"):
            arm = replace(arm, settings=_greedy(arm.settings))
        began, played = time.monotonic(), self._harness.play(arm, phase, number, cell, draw)
        records = [] if phase == "timed" else self._store.evidence().records_of(played)
        self._times.note(arm.name, phase, cell, records, played.timing.wall_s, time.monotonic() - began)

    def _search(self, live: dict[str, LiveArm]) -> list[int]:
        """Each arm's capacity on each workload, once in a run. Gives the numbers of the rounds."""
        study, rounds = self._study, list[int]()
        if not study.traffic.sought or self._evidence.completed_loads("search"):
            return []
        self._progress.stage("search")
        by_rate = study.traffic.sought.search == "rate"
        first = (
            (None, min(study.traffic.load.rate, default=1))
            if by_rate
            else (min(study.traffic.load.concurrency, default=1), None)
        )
        for workload, name in itertools.product(
            study.traffic.played, [name for name in ARMS if name in live]
        ):
            rounds += self._harness.search(
                live[name],
                Cell(workload, *first),
                lambda cell: study.traffic.usual_requests(cell, searching=True),
            )
        return rounds

    def _close(self, numbers: Sequence[int], announce: bool = True) -> None:
        """From here on these rounds count, but for the cells in which they met an accident."""
        began = time.monotonic()
        for aside in new_accidents(self._store.evidence(), numbers):
            self._store.note(aside)
            self._progress.say(f"{aside.place.cell}: {in_words(accident_finding(aside)).message}")
        for number in numbers:
            self._store.note(RoundDone(number))
        self._evidence = self._store.evidence()
        self._lookout.update(self._evidence)
        self._times.round_overhead_s = time.monotonic() - began
        thinking = (
            f for cell in self._lookout.standing.cells for f in cell.findings if f.code == "still_reasoning"
        )
        if not self._said_thinking and (found := next(thinking, None)):
            self._said_thinking, worded = True, in_words(found)
            self._progress.say(f"{Cell.of(found)}: {worded.message} {worded.remedy}")
        if announce:
            self._announce(self._start_s)

    def _announce(self, start_s: float, more_s: float = 0, news: str | None = None) -> None:
        """Says how far the run is. `more_s` is what it has left beside whole rounds and launches."""
        done, looks, cells = self._rounds_done, self._looks, self._lookout.open_cells
        likely = self._times.likely_rounds(looks)
        goal = looks.maximum if done >= likely else likely
        launches = max(0, goal - done) // looks.per_launch if looks.per_launch else 0
        if news or not done:  # One of them is under way.
            launches = max(0, launches - 1)
        remaining_s = max(1, goal - done) * self._round_s() + launches * start_s + more_s
        if not cells:
            self._progress.advance(f"Round {done} was the last.", 1.0, None)
        elif done >= likely and not news:
            text = f"Round {done} done; going on with {', '.join(map(str, cells))}. Up to {goal} rounds."
            self._progress.advance(text, done / goal, remaining_s)
        else:
            text = news or (f"{done} of {goal} rounds done." if done else "The timed rounds begin.")
            self._progress.advance(text, done / goal, remaining_s)

    def _round_s(self) -> float:
        return self._times.round_s(self._arms(self._rounds_done), self._lookout.open_cells)

    def _out_of_time(self, next_s: float) -> bool:
        return time.monotonic() + next_s > self._deadline
