"""The search: one baseline, and a short trial of each setting that may win."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import SEARCH, Phase, Played, write_json
from paircard.figures import ARMS
from paircard.measure.harness import Harness
from paircard.measure.launching.launcher import Launcher
from paircard.measure.serving import serving
from paircard.measure.trials.checking import SettingChecker
from paircard.plan import Cell
from paircard.progress import events
from paircard.tuning import (
    TRIALS,
    Outlook,
    Setting,
    Trial,
    Trials,
    choice,
    next_for_a_load,
    next_setting,
    outlooks,
    proposed_schedule,
)
from paircard_loadgen import MeasureError
from paircard_workloads import Draw

ROUNDS = 2
# Beside its timed rounds, a pair run warms up and compares answers for about this many.
_UNTIMED_ROUNDS = 2


class _SharedLoad(NamedTuple):
    """A load that the baseline and every setting play. Round 0 is the warm-up."""

    phase: Phase
    round: int
    cell: Cell
    draw: Draw


class _LaunchTime(NamedTuple):
    # With its warm-up.
    start_s: float
    round_s: float


class Search:
    """Each server runs alone and plays the same requests, so the baseline is measured once for all."""

    def __init__(self, harness: Harness, trials: Trials, checker: SettingChecker) -> None:
        header = harness.store.folder.header()
        assert header.pair is not None and header.placement is not None
        self._harness = harness
        self._checker = checker
        self._store = harness.store
        self._study = header.pair
        self._placement = header.placement
        self._save(trials)
        # By workload. The confirmation skips so many.
        self.prompts_used = dict.fromkeys(harness.prompts, 0)
        self._loads = list(self._draw_loads())
        self._launch_times: list[_LaunchTime] = []
        # How many starts a pair has to wait for, one after the other.
        self._starts_in_turn = 2

    def run(self, deadline: float, launcher: Launcher | None) -> Setting | None:
        """Goes on from the trials that are saved, and gives the winner. `launcher` is the baseline's."""
        if len(self._baseline_plays()) < len(self._loads):
            self._save(replace(self._trials, baseline_launch=self._store.launch + 1))
            self._play(self._study.candidate.speculation, "baseline", launcher)
        while True:
            known = outlooks(self._store.evidence(), self._trials)
            best = choice(known, self._trials.schedule)
            setting = self._next_setting(known)
            if setting is None or not self._has_time(deadline, has_winner=best is not None):
                return best.speculation if best else None
            self._try(setting)

    def _draw_loads(self) -> Iterator[_SharedLoad]:
        traffic = self._study.traffic
        for cell, count in traffic.warm_ups(traffic.cells).items():
            yield _SharedLoad("warmup", 0, cell, self._draw(cell, count, timed=False))
        for rounds_done, cell in itertools.product(range(ROUNDS), traffic.cells):
            count = traffic.requests_per_round(cell)
            prompts = self._harness.prompts[cell.workload]
            next_index = self.prompts_used[cell.workload]
            if left_out := prompts.prompts_to_skip(next_index, count, played=rounds_done * count):
                self._draw(cell, left_out, timed=False)
            yield _SharedLoad(
                "timed", rounds_done + 1, cell, self._draw(cell, count, timed=True, rounds_done=rounds_done)
            )

    def _draw(self, cell: Cell, count: int, timed: bool, rounds_done: int = 0) -> Draw:
        """Counted from the first prompt, so that a search that is resumed plays the same requests."""
        used = self.prompts_used
        draw = Draw(self._harness.prompts[cell.workload], used[cell.workload], sum(used.values()), count)
        used[cell.workload] += count
        return self._store.saved(self._study.traffic.assign_to_slots(draw, cell, timed, rounds_done))

    def _save(self, trials: Trials) -> None:
        self._trials = trials
        write_json(self._store.folder.path / TRIALS, trials)

    def _baseline_plays(self) -> list[Played]:
        plays = self._store.evidence().entries(Played)
        return [played for played in plays if played.place.launch == self._trials.baseline_launch]

    def _next_setting(self, known: list[Outlook]) -> Setting | None:
        """First the best setting overall, then the best length at each load, and last a schedule of those."""
        if (setting := next_setting(known)) or self._trials.schedule:
            return setting
        if setting := next_for_a_load(self._study, known):
            return setting
        schedule = proposed_schedule(self._study, known)
        abilities = self._checker.checked(self._study.candidate.speculation).checked.abilities
        return schedule if abilities.schedules and schedule not in self._trials.settings else None

    def _try(self, setting: Setting) -> None:
        """A setting whose server fails is saved as such, and the search goes on."""
        self._harness.progress(events.TrialBegan(setting))
        failure = None
        try:
            self._play(setting, "candidate")
        except MeasureError as error:
            failure = self._store.portable(str(error), f"{SEARCH}/")
            self._harness.progress(events.Notice(failure))
        trials = self._trials
        if setting not in trials.settings:
            trials = replace(trials, settings=[*trials.settings, setting], schedule=setting)
        self._save(replace(trials, trials=[*trials.trials, Trial(setting, self._store.launch, failure)]))

    def _play(self, setting: Setting, arm: str, launcher: Launcher | None = None) -> None:
        study, checked = self._checker.checked(setting)
        study = study.with_traffic(sampling=self._study.traffic.sampling)
        began = time.monotonic()
        launcher = launcher or Launcher(study, checked, self._placement)
        self._starts_in_turn = 1 if launcher.layout_for(ARMS).start_together else 2
        self._store.begin_launch(launcher.hardware)
        timed_s = 0.0
        with serving(study, checked, [arm], launcher, self._store, self._harness.progress) as arms:
            if arm == "baseline":
                self._harness.require_fit(arms[arm])
            for load in self._loads:
                played = self._harness.play(arms[arm], load.phase, load.round, load.cell, load.draw)
                if load.phase == "timed":
                    timed_s += played.timing.wall_s
        self._launch_times.append(_LaunchTime(time.monotonic() - began - timed_s, timed_s / ROUNDS))

    def _has_time(self, deadline: float, has_winner: bool) -> bool:
        """For one more trial and, once there is a winner to lose by it, for the shortest confirmation.

        That one's servers have been started before, which makes them quicker, and a winner is not slower.
        """
        timed = [played for played in self._baseline_plays() if played.place.phase == "timed"]
        baseline_round_s = sum(played.timing.wall_s for played in timed) / ROUNDS
        times = self._launch_times or [_LaunchTime(0.0, baseline_round_s)]
        needed_s = times[-1].start_s + ROUNDS * times[-1].round_s
        if has_winner:
            rounds = self._study.traffic.load.rounds + _UNTIMED_ROUNDS
            needed_s += (
                self._starts_in_turn * min(each.start_s for each in times) + 2 * rounds * baseline_round_s
            )
        return time.monotonic() + needed_s < deadline
