"""The search: one baseline, and a short trial of each setting that may win."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from paircard.evidence import SEARCH, Phase, Played, write_json
from paircard.measure.harness import Harness
from paircard.measure.launching.launcher import Launcher
from paircard.measure.serving import serving
from paircard.plan import Cell, PairStudy
from paircard.preflight import Checked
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


@dataclass(frozen=True)
class CheckedPlan:
    study: PairStudy
    checked: Checked


class Search:
    """Each server runs alone and plays the same requests, so the baseline is measured once for all."""

    def __init__(self, harness: Harness, trials: Trials, pair_of: Callable[[Setting], CheckedPlan]) -> None:
        self._harness, self._pair_of = harness, pair_of
        self._store, self._progress, prompts = harness.store, harness.progress, harness.prompts
        header = self._store.folder.header()
        assert header.pair is not None and header.placement is not None
        self._study, self._placement = header.pair, header.placement
        self._save(trials)
        self._loads: list[tuple[Phase, int, Cell, Draw]] = []
        self.used = dict.fromkeys(prompts, 0)
        for number in range(ROUNDS + 1):
            for cell in self._study.traffic.cells:
                count = (
                    self._study.traffic.requests_per_round(cell)
                    if number
                    else self._study.traffic.warm_up_requests(cell)
                )
                if number:
                    self._pass_over(cell, count, rounds_done=number - 1)
                draw = self._draw(cell, count, timed=number > 0)
                self._loads.append(("timed" if number else "warmup", number, cell, draw))
        # For each launch: the seconds of its start and warm-up, and of one round.
        self._seconds: dict[int, tuple[float, float]] = {}
        self._starts = 2

    def _pass_over(self, cell: Cell, count: int, rounds_done: int) -> None:
        prompts = self._harness.prompts[cell.workload]
        if left_out := prompts.to_pass_over(self.used[cell.workload], count, rounds_done):
            self._draw(cell, left_out, timed=False)

    def _draw(self, cell: Cell, count: int, timed: bool) -> Draw:
        """Counted from the first prompt, so that a search that is resumed plays the same requests."""
        name = cell.workload
        draw = Draw(self._harness.prompts[name], self.used[name], sum(self.used.values()), count)
        self.used[name] += count
        return self._store.saved(self._study.traffic.dealt(draw, cell, timed))

    def _save(self, trials: Trials) -> None:
        self._trials = trials
        write_json(self._store.folder.path / TRIALS, trials)

    def _baseline_plays(self) -> list[Played]:
        plays = self._store.evidence().entries(Played)
        return [played for played in plays if played.place.launch == self._trials.baseline_launch]

    def run(self, deadline: float) -> Setting | None:
        """Goes on from the trials that are saved, and gives the winner."""
        if len(self._baseline_plays()) < len(self._loads):
            self._save(replace(self._trials, baseline_launch=self._store.launch + 1))
            self._play(self._study.candidate.speculation, "baseline")
        while True:
            found = outlooks(self._store.evidence(), self._trials)
            best, setting = choice(found, self._trials.schedule), self._next(found)
            if setting is None or not self._has_time(deadline, best is not None):
                return best.speculation if best else None
            self._progress(events.TrialBegan(setting))
            failure, trials = None, self._trials
            try:
                self._play(setting, "candidate")
            except MeasureError as error:
                failure = self._store.portable(str(error), f"{SEARCH}/")
                self._progress(events.Notice(failure))
            if setting not in trials.settings:
                trials = replace(trials, settings=[*trials.settings, setting], schedule=setting)
            self._save(replace(trials, trials=[*trials.trials, Trial(setting, self._store.launch, failure)]))

    def _next(self, found: list[Outlook]) -> Setting | None:
        """First the best setting overall, then the best length at each load, and last a schedule of those."""
        if (setting := next_setting(found)) or self._trials.schedule:
            return setting
        if setting := next_for_a_load(self._study, found):
            return setting
        schedule = proposed_schedule(self._study, found)
        takes = self._pair_of(self._study.candidate.speculation).checked.abilities.schedules
        return schedule if takes and schedule not in self._trials.settings else None

    def _play(self, setting: Setting, arm: str) -> None:
        pair, store, began, timed_s = self._pair_of(setting), self._store, time.monotonic(), 0.0
        launcher = Launcher(pair.study, pair.checked, self._placement)
        self._starts = 1 if launcher.layout.start_together else 2
        store.begin_launch(launcher.hardware)
        study = pair.study.with_traffic(sampling=self._study.traffic.sampling)
        with serving(study, pair.checked, [arm], launcher, store, self._progress) as arms:
            if arm == "baseline":
                self._harness.require_fit(arms[arm])
            for phase, number, cell, draw in self._loads:
                played = self._harness.play(arms[arm], phase, number, cell, draw)
                timed_s += played.timing.wall_s if number else 0
        self._seconds[store.launch] = (time.monotonic() - began - timed_s, timed_s / ROUNDS)

    def _has_time(self, deadline: float, won: bool) -> bool:
        """For one more trial and, once there is a winner to lose by it, for the shortest confirmation.

        That one's servers have been started before, which makes them quicker, and a winner is not slower.
        """
        timed = [played for played in self._baseline_plays() if played.place.phase == "timed"]
        baseline_round_s = sum(played.timing.wall_s for played in timed) / ROUNDS
        seconds = list(self._seconds.values()) or [(0.0, baseline_round_s)]
        (start_s, round_s), quickest_s = seconds[-1], min(start_s for start_s, _ in seconds)
        confirm_s = (
            self._starts * quickest_s
            + 2 * (self._study.traffic.load.rounds + _UNTIMED_ROUNDS) * baseline_round_s
        )
        return time.monotonic() + start_s + ROUNDS * round_s + won * confirm_s < deadline
