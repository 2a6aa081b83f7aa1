"""`tune`: one baseline, a short trial of each setting that may win, and a whole pair run of the winner."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

from paircard.evidence import (
    CONFIRM,
    PLAN,
    SEARCH,
    Batch,
    Outcome,
    Phase,
    locked,
    require_unused,
    write_file,
    write_json,
)
from paircard.measure import (
    Harness,
    Launcher,
    RunOptions,
    conduct,
    new_result,
    pair_header,
    run_pair,
    serving,
)
from paircard.plan import Cell, Plan, located
from paircard.preflight import Checked, check
from paircard.report import Progress
from paircard.tuning.answer import TRIALS, WINNER, Trials, describe
from paircard.tuning.model import Trial, next_setting, outlooks, winner
from paircard.tuning.plan import Setting, TunePlan, family
from paircard.tuning.report import TuningResult
from paircard_loadgen import InputError, MeasureError

_ROUNDS = 2
# Beside its timed rounds, a pair run warms up and compares answers for about this many.
_UNTIMED_ROUNDS = 2


@dataclass(frozen=True)
class _Pair:
    plan: Plan
    checked: Checked


def tune(plan_path: Path, out: Path, progress: Progress, options: RunOptions) -> TuningResult:
    deadline = time.monotonic() + (options.budget_s or math.inf)
    tuned, base = TunePlan.read(plan_path), plan_path.parent
    require_unused(out)
    with located(plan_path, tuned.source):
        pairs, refused = _checked(tuned, base, progress)
    first = pairs[0]
    options.fleet.reserve(max(first.plan.load.concurrency, default=None))
    launcher = Launcher(first.plan, first.checked, first.plan.engine.placement)
    header = pair_header(first.plan, tuned.source, first.checked, launcher, options.declared)
    with locked(out, create=True) as folder, new_result(out / SEARCH, header) as store:
        write_file(out / PLAN, tuned.source)
        harness = Harness(store, first.plan, first.checked.prompts, options.fleet, progress)
        search = _Search(harness, first.plan, Trials(tuned.settings, refused))

        def work() -> Outcome:
            search.play(first, "baseline")
            if best := search.run(pairs, deadline):
                progress.say(f"Confirming {describe(best)} on fresh prompts.")
                write_file(out / WINNER, tuned.confirmation(best, search.used))
                left = None if deadline == math.inf else max(1e-3, deadline - time.monotonic())
                run_pair(out / WINNER, out / CONFIRM, progress, replace(options, budget_s=left, base=base))
            return "finished"

        return conduct(store, work, TuningResult, folder)


def _checked(tuned: TunePlan, base: Path, progress: Progress) -> tuple[list[_Pair], list[Trial]]:
    """Every setting is checked before anything is launched."""
    pairs, refused, prompts = list[_Pair](), list[Trial](), None
    progress.say(f"Checking {len(tuned.settings)} settings.")
    for setting in tuned.settings:
        siblings = [p.checked.pins for p in pairs if family(p.plan.speculation) == family(setting)]
        plan = tuned.plan(setting)
        checked = check(plan, base, pinned=siblings[0] if siblings else None, prompts=prompts)
        prompts = checked.prompts  # The settings differ only in their speculation.
        if faults := [
            f"{f.code}: {f.message} {f.remedy or ''}".strip() for f in checked.findings if f.blocks
        ]:
            refused.append(Trial(setting, failure=" ".join(faults)))
        else:
            pairs.append(_Pair(plan, checked))
    if not pairs:
        raise InputError(f"No setting can run. {describe(refused[0].speculation)}: {refused[0].failure}")
    return pairs, refused


class _Search:
    """Each server runs alone and plays the same requests, so the baseline is measured once for all."""

    def __init__(self, harness: Harness, plan: Plan, trials: Trials) -> None:
        self._harness, self._trials = harness, trials
        self._store, self._progress, prompts = harness.store, harness.progress, harness.prompts
        write_json(self._store.folder.path / TRIALS, trials)
        self._loads: list[tuple[Phase, int, Cell, Batch]] = []
        self.used = dict.fromkeys(prompts, 0)
        for number in range(_ROUNDS + 1):
            for cell in plan.cells:
                count = plan.requests_per_round(cell) if number else plan.warm_up_requests(cell)
                batch = self._store.shared_batch(prompts[cell.workload], count)
                self._loads.append(("timed" if number else "warmup", number, cell, batch))
                self.used[cell.workload] += count
        # For each launch: the seconds of its start and warm-up, and of one round.
        self._seconds: dict[int, tuple[float, float]] = {}

    def play(self, pair: _Pair, arm: str) -> None:
        store, began, timed_s = self._store, time.monotonic(), 0.0
        launcher = Launcher(pair.plan, pair.checked, pair.plan.engine.placement)
        self._starts = 1 if launcher.layout.start_together else 2
        store.begin_launch(launcher.hardware)
        with serving(pair.plan, [arm], launcher, store, self._progress.say) as arms:
            if arm == "baseline":
                self._harness.require_fit(arms[arm])
            for phase, number, cell, batch in self._loads:
                played = self._harness.play(arms[arm], phase, number, cell, batch)
                timed_s += played.timing.wall_s if number else 0
        self._seconds[store.launch] = (time.monotonic() - began - timed_s, timed_s / _ROUNDS)

    def run(self, pairs: list[_Pair], deadline: float) -> Setting | None:
        while True:
            found = outlooks(self._store.folder.evidence(), self._trials.settings, self._trials.trials)
            best, setting = winner(found), next_setting(found)
            if setting is None or not self._has_time(pairs[0].plan, deadline, best is not None):
                return best.speculation if best else None
            self._progress.say(f"Trying {describe(setting)}.")
            failure = None
            try:
                self.play(next(pair for pair in pairs if pair.plan.speculation == setting), "candidate")
            except MeasureError as error:
                failure = self._store.portable(str(error), f"{SEARCH}/")
                self._progress.say(failure)
            self._trials.trials.append(Trial(setting, self._store.launch, failure))
            write_json(self._store.folder.path / TRIALS, self._trials)

    def _has_time(self, plan: Plan, deadline: float, won: bool) -> bool:
        """For one more trial and, once there is a winner to lose by it, for the shortest confirmation.

        That one's servers have been started before, which makes them quicker, and a winner is not slower.
        """
        start_s, round_s = self._seconds[max(self._seconds)]
        quickest_s, baseline_round_s = min(s for s, _ in self._seconds.values()), self._seconds[1][1]
        confirm_s = self._starts * quickest_s + 2 * (plan.load.rounds + _UNTIMED_ROUNDS) * baseline_round_s
        return time.monotonic() + start_s + _ROUNDS * round_s + won * confirm_s < deadline
