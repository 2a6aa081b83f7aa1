"""A pair's protocol: launches, warm-up, the comparison of answers, and rounds until every cell is done."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard.evidence import Outcome, Phase, Place, RoundDone, SweepRose, verdict_of
from paircard.figures import ARMS, further_cells
from paircard.measure.answers.loads import AnswerLoads
from paircard.measure.answers.scoring import AnswerScoring
from paircard.measure.arms import LiveArm
from paircard.measure.harness import Harness
from paircard.measure.launching.launcher import Launcher
from paircard.measure.pairs.rounds import Round, RoundMaker
from paircard.measure.pairs.timekeeper import Timekeeper
from paircard.measure.searching import arms_to_search, search
from paircard.measure.serving import serving
from paircard.measure.stages import StageClock
from paircard.plan import Cell
from paircard.preflight import Checked
from paircard.progress import events
from paircard.verdict import StillReasoning, StoppingRule, accident_finding, new_accidents
from paircard_servers import Hardware
from paircard_workloads import Draw

_STAGES = {
    "warmup": "warm-up",
    "greedy": "answers",
    "answers": "answers",
    "samples": "sampling",
    "timed": "rounds",
}


class PairProtocol:
    def __init__(
        self,
        harness: Harness,
        checked: Checked,
        launcher: Launcher | None,
        clock: StageClock,
        deadline: float,
        base: Path,
    ) -> None:
        """`deadline` is on the monotonic clock. `base` is the plan's folder."""
        self._harness = harness
        self._checked = checked
        self._launcher = launcher
        self._clock = clock
        self._deadline = deadline
        self._base = base
        self._store = harness.store
        self._evidence = self._store.evidence()
        self._study = self._evidence.pair
        self._stopping_rule = StoppingRule(self._evidence)
        self._analyses = self._stopping_rule.standing.analyses
        self._rounds = RoundMaker(self._study, harness, self._analyses)
        self._answer_loads = AnswerLoads(self._study.traffic, harness.prompts)
        target = checked.arms["baseline"].serving.checkpoints.get("target")
        self._scoring = AnswerScoring(self._study, self._store, self._analyses, target)
        self._times = Timekeeper(self._study)
        harness.last_round = max((place.round for place in self._evidence.records), default=0)
        # The arms whose context is known to hold the prompts.
        self._fitting_arms: set[str] = set()
        # How long a launch takes to begin, with its warm-up.
        self._start_s = 0.0
        self._reported_reasoning = False

    def run(self) -> Outcome:
        alternates = self._evidence.header.placement == "alternate"
        per_launch = self._analyses.per_launch
        self._extend_sweeps()  # A run may have been stopped just before it did so.
        while self._has_work:
            self._store.begin_launch(self._launcher.hardware if self._launcher else Hardware())
            if alternates:
                self._play_in_turn()
            else:
                self._play_side_by_side()
            # Alternating arms cannot stop between the rounds of a launch.
            next_rounds = (per_launch or 1) if alternates else 1
            next_launch_s = self._start_s + next_rounds * self._next_round_s
            if self._has_work and (per_launch is None or self._out_of_time(next_launch_s)):
                return "budget"
        return "finished"

    @property
    def _has_work(self) -> bool:
        return bool(self._stopping_rule.open_cells or self._arms_to_search)

    @property
    def _has_fault(self) -> bool:
        return verdict_of(self._stopping_rule.standing.shared) == "reject"

    @property
    def _arms_to_search(self) -> set[str]:
        """The capacity of a pair with a fault is of no use."""
        if self._has_fault or not self._study.traffic.search_limits:
            return set()
        return arms_to_search(self._store.evidence())

    @property
    def _cells_to_warm_up(self) -> list[Cell]:
        """A launch that only searches needs warm servers too."""
        return self._stopping_rule.open_cells or self._evidence.cells

    def _play_side_by_side(self) -> None:
        """One launch in which all arms are up together."""
        began = time.monotonic()
        with self._serving(self._rounds.arms_after(self._rounds_done)) as arms:
            warm_cells = self._cells_to_warm_up
            self._play(self._rounds.warm_up(warm_cells), arms)
            self._start_s = time.monotonic() - began
            comparisons = [*self._answer_rounds(), *self._rounds.samples(self._evidence)]
            comparisons_s = self._times.comparison_s() if comparisons else 0
            self._report(self._start_s, further_s=comparisons_s, just_warmed_up=True)
            self._compare(comparisons, arms)
            if comparisons:
                self._report(self._start_s)
            goals = self._rounds_by_launch_end()
            while due := self._due_cells(goals):
                if cold_cells := [cell for cell in due if cell not in warm_cells]:
                    self._play(self._rounds.warm_up(cold_cells), arms)
                    warm_cells = [*warm_cells, *cold_cells]
                timed = self._rounds.timed(due)
                self._play(timed, arms)
                if self._should_score(due, arms):
                    self._score(arms)
                    self._compare(self._answer_rounds(), arms)
                self._close([timed.number])
                self._report(self._start_s)
                if self._out_of_time(self._next_round_s):
                    break
            self._score(arms)
            if not self._stopping_rule.open_cells:
                self._search(arms)

    def _play_in_turn(self) -> None:
        """One launch in which each arm is started, plays all the launch's rounds, and is stopped."""
        goals = self._rounds_by_launch_end()
        warm_up = self._rounds.warm_up(self._cells_to_warm_up)
        rounds = [*self._answer_rounds(), *self._rounds.samples(self._evidence)]
        for ahead in itertools.count():
            due = {
                cell: done + ahead for cell, done in self._open_cells.items() if done + ahead < goals[cell]
            }
            if not due:
                break
            rounds.append(self._rounds.timed(due))
        order = self._rounds.arms_after(self._rounds_done)
        earlier_launches = {played.place.launch for played in self._evidence.completed_loads("timed")}
        if len(earlier_launches) % 2:
            order[:2] = reversed(order[:2])
        self._start_s = 0
        if not self._open_cells:
            order = sorted(self._arms_to_search)
        for name in order:
            began = time.monotonic()
            with self._serving([name]) as arms:
                self._play(warm_up, arms)
                start_s = time.monotonic() - began
                self._start_s += start_s
                if name == order[0] and not self._evidence.completed_loads("timed"):
                    further_s = (len(order) - 1) * start_s + self._times.comparison_s()
                    self._report(len(order) * start_s, further_s, just_warmed_up=True)
                for planned in rounds:
                    self._play(planned, arms)
                self._score(arms)
                self._search(arms)
        self._close([planned.number for planned in rounds])
        self._report(self._start_s)

    def _answer_rounds(self) -> list[Round]:
        needed = self._answer_loads.needed(self._store.evidence(), self._scoring.waiting_workloads)
        return self._rounds.answers(needed)

    def _compare(self, rounds: Sequence[Round], arms: dict[str, LiveArm]) -> None:
        """Plays untimed rounds on arms that are up together."""
        for planned in rounds:
            self._play(planned, arms)
            self._score(arms)
            self._close([planned.number])

    def _should_score(self, played: dict[Cell, int], arms: dict[str, LiveArm]) -> bool:
        """Waking the baseline takes time, so arms that sleep wait until a cell may stop."""
        may_stop = any(self._analyses.may_stop(done + 1) for done in played.values())
        return may_stop or not arms["baseline"].sleeps

    def _score(self, arms: dict[str, LiveArm]) -> None:
        """Where the arms alternate, the candidate's answers wait until the baseline is up again."""
        if self._scoring.waiting_workloads:
            self._clock.enter("answers")
            self._harness.progress(events.Working("Scoring answers"))
            self._scoring.score(arms.get("baseline"))

    @property
    def _open_cells(self) -> dict[Cell, int]:
        """The cells that need more rounds, with the number that count so far."""
        return {cell: self._stopping_rule.rounds[cell] for cell in self._stopping_rule.open_cells}

    @property
    def _rounds_done(self) -> int:
        return min(self._open_cells.values(), default=max(self._stopping_rule.rounds.values()))

    def _rounds_by_launch_end(self) -> dict[Cell, int]:
        """How many rounds each open cell is to have when this launch ends, where launches are planned."""
        size = self._analyses.per_launch or 1
        return {cell: (done // size + 1) * size for cell, done in self._open_cells.items()}

    def _due_cells(self, goals: dict[Cell, int]) -> dict[Cell, int]:
        """The open cells that are to play another round in this launch."""
        if not self._analyses.per_launch:
            return self._open_cells
        return {cell: done for cell, done in self._open_cells.items() if done < goals.get(cell, 0)}

    @contextlib.contextmanager
    def _serving(self, names: Sequence[str]) -> Iterator[dict[str, LiveArm]]:
        self._clock.enter("starts")
        progress = self._harness.progress
        with serving(
            self._study, self._checked, names, self._launcher, self._store, progress, self._base
        ) as arms:
            for name in ARMS:
                if name in arms and name not in self._fitting_arms:
                    self._harness.require_fit(arms[name])
                    self._fitting_arms.add(name)
            self._scoring.meet(arms)
            progress(events.WarmingUp())
            yield arms
            self._clock.enter("stopping and writing")
            if self._launcher:
                progress(events.Working("Stopping the servers"))

    def _play(self, planned: Round, arms: dict[str, LiveArm]) -> None:
        """Plays the round on those of its arms that are up."""
        self._clock.enter(_STAGES[planned.phase])
        loads = [
            (turn, name, cell_round)
            for cell_round in planned.cells
            for turn, name in enumerate(cell_round.arms)
            if name in arms
        ]
        if any(arm.sleeps for arm in arms.values()):  # Each arm plays all its cells in one turn.
            loads.sort(key=lambda load: load[:2])
        for _, name, (cell, _, draw) in loads:
            if planned.phase == "samples" and not arms[name].settings.capabilities.extra_fields.token_ids:
                continue  # It would give no token ids.
            self._play_load(arms[name], planned.phase, planned.number, cell, draw)
            if (planned.phase, name) == ("answers", "baseline"):
                self._play_load(
                    arms[name], "repeat", planned.number, cell, dataclasses.replace(draw, backwards=True)
                )

    def _play_load(self, arm: LiveArm, phase: Phase, round_number: int, cell: Cell, draw: Draw) -> None:
        settings = self._answer_loads.settings(arm.settings, phase, cell.workload)
        arm = dataclasses.replace(arm, settings=settings)
        place = Place(arm.name, self._store.launch, phase, round_number, *cell)
        # A cell that has won has passed with its answers too. Its further rounds only sharpen its speed-up.
        has_won = phase == "timed" and cell not in self._stopping_rule.standing.open_cells
        is_scored = self._answer_loads.is_scored(phase, cell.workload) and not has_won
        keep = self._scoring.holder(arm, place, draw) if is_scored else None
        began = time.monotonic()
        played = self._harness.play(arm, phase, round_number, cell, draw, keep)
        took_s = time.monotonic() - began
        if phase == "timed":
            self._times.note_timed(arm.name, cell, len(draw), played.timing.wall_s, took_s)
        else:
            records = self._store.evidence().records_of(played)
            self._times.note_untimed(arm.name, phase, cell, records, played.timing.wall_s, took_s)

    def _search(self, arms: dict[str, LiveArm]) -> None:
        """Seeks the capacity of the arms that are up, from what their rounds have shown."""
        if (names := sorted(self._arms_to_search & arms.keys())) and not self._out_of_time(0):
            self._clock.enter("search")
            search(self._harness, [arms[name] for name in names], self._deadline)

    def _close(self, round_numbers: Sequence[int]) -> None:
        """From here on these rounds count, but for the cells in which they met an accident."""
        began = time.monotonic()
        self._harness.progress(events.Working("Judging the round"))
        for set_aside in new_accidents(self._store.evidence(), round_numbers):
            self._store.note(set_aside)
            finding = accident_finding(set_aside)
            self._harness.progress(events.Found(finding, cell=set_aside.place.cell))
        for number in round_numbers:
            self._store.note(RoundDone(number))
        self._evidence = self._store.evidence()
        self._stopping_rule.update(self._evidence)
        self._extend_sweeps()
        self._times.round_overhead_s = time.monotonic() - began
        self._report_reasoning()

    def _extend_sweeps(self) -> None:
        """Adds a heavier load wherever the servers are not full yet, unless the pair has a fault."""
        if self._has_fault:
            return
        for cell in further_cells(self._evidence):
            self._harness.fleet.reserve(cell.concurrency)
            self._store.note(SweepRose(cell.workload, int(cell.size)))
            self._evidence = self._store.evidence()
            self._stopping_rule = StoppingRule(self._evidence)

    def _report_reasoning(self) -> None:
        """Says once that replies end while the model still reasons, since the user may want to stop."""
        findings = (finding for cell in self._stopping_rule.standing.cells for finding in cell.findings)
        finding = next((finding for finding in findings if finding.code == StillReasoning.code), None)
        if finding and not self._reported_reasoning:
            self._reported_reasoning = True
            self._harness.progress(events.Found(finding, with_remedy=True, cell=Cell.of(finding)))

    def _report(self, start_s: float, further_s: float = 0, just_warmed_up: bool = False) -> None:
        """Reports how far the run is. `further_s` is what it has left beside whole rounds and launches."""
        analyses = self._analyses
        done = self._rounds_done
        likely = self._times.likely_rounds(analyses)
        expected = analyses.maximum if done >= likely else likely
        launches = max(0, expected - done) // analyses.per_launch if analyses.per_launch else 0
        if just_warmed_up or not done:  # One of them is under way.
            launches = max(0, launches - 1)
        rounds_s = sum(
            self._round_s(cells, before)
            for before in range(done, max(expected, done + 1))
            if (cells := self._stopping_rule.may_play(before))
        )
        # A load that a sweep adds begins its own rounds late, and the count must not start again for it.
        played = {played.place.round for played in self._evidence.completed_loads("timed")}
        earlier = len(played) - done if self._study.traffic.load.sweep else 0
        self._harness.progress(
            events.RoundsAdvanced(
                done=earlier + done,
                expected=earlier + expected,
                past_likely=done >= likely,
                open_cells=self._stopping_rule.open_cells,
                remaining_s=rounds_s + launches * start_s + further_s,
                just_warmed_up=just_warmed_up,
                speedups=[
                    events.RunningSpeedup(cell, rounds, self._stopping_rule.running_speedup(cell))
                    for cell, rounds in self._stopping_rule.rounds.items()
                    if rounds
                ],
            )
        )

    @property
    def _next_round_s(self) -> float:
        return self._round_s(self._stopping_rule.open_cells, self._rounds_done)

    def _round_s(self, cells: Sequence[Cell], rounds_done: int) -> float:
        arms = self._rounds.arms_after(rounds_done)
        return self._times.round_s(arms, cells, self._analyses.is_opening(rounds_done))

    def _out_of_time(self, next_s: float) -> bool:
        return time.monotonic() + next_s > self._deadline
