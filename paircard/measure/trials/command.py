"""`tune`: check every setting, search among them, and give the winner a whole pair run."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from paircard.evidence import (
    CONFIRM,
    HEADER,
    MANIFEST,
    PLAN,
    RENDERED,
    SEARCH,
    Folder,
    Outcome,
    Store,
    close_to_others,
    locked,
    require_unused,
    write_file,
)
from paircard.measure.forecast import plan_forecast
from paircard.measure.harness import Harness
from paircard.measure.launching.first_launch import FirstLaunch
from paircard.measure.launching.launcher import Launcher
from paircard.measure.lifecycle import new_result, work_and_seal
from paircard.measure.pair import RunOptions, pair_header, run_pair
from paircard.measure.resuming import require_same_setup, saved_hub_files
from paircard.measure.sampling import as_served
from paircard.measure.trials.checking import CheckedSetting, SettingChecker
from paircard.measure.trials.plan import TunePlan
from paircard.measure.trials.search import Search
from paircard.plan import located, parse_tables
from paircard.progress import Progress, events
from paircard.result import first_difference, require_intact, seal
from paircard.tuning import TRIALS, TUNING, WINNER, Trial, Trials, TuningResult, describe
from paircard_loadgen import InputError

_AFRESH = "Restore it, or tune again in another folder."


def run_tuning(plan_path: Path, out: Path, progress: Progress, options: RunOptions) -> TuningResult:
    with FirstLaunch(["baseline"]) as first_launch:
        return _tune(plan_path, out, progress, options, first_launch)


def _tune(
    plan_path: Path, out: Path, progress: Progress, options: RunOptions, first_launch: FirstLaunch
) -> TuningResult:
    deadline = time.monotonic() + (options.budget_s or math.inf)
    plan = TunePlan.read(plan_path, saved_hub_files(plan_path, out if options.resume else None))
    resuming = options.resume and Folder(out).is_tuning
    pins = {}
    if resuming:
        earlier = Folder(out).recorded.header()
        earlier.require_resumable(out)
        pins = earlier.pins
    elif not options.resume or Folder(out).files():
        require_unused(out, "Choose another --out, or continue it with --resume")

    progress(events.CheckingSettings(len(plan.settings)))
    checker = SettingChecker(plan, progress, pins)
    on_resolved = None if resuming else first_launch.begin  # A resumed search may need no baseline.
    with located(plan_path, plan.source):
        settings = [checker.checked(setting, on_resolved) for setting in plan.settings]
    sound = [setting for setting in settings if not setting.faults]
    refused = [Trial(setting.setting, failure=setting.faults) for setting in settings if setting.faults]
    if not sound:
        raise InputError(f"No setting can run. {describe(plan.settings[0])}: {settings[0].faults}")
    first = sound[0]
    options.fleet.reserve(max(first.study.traffic.load.concurrency, default=None))

    launcher = None if resuming else first_launch.launcher(first.study, first.checked)
    opened = _begun(out, plan, first, launcher, options) if launcher else _reopened(out, plan, first)
    with opened as (folder, store):
        trials = (
            store.folder.json(TRIALS, Trials) if store.folder.has(TRIALS) else Trials(plan.settings, refused)
        )
        header = store.folder.header()
        harness = Harness(store, header.traffic, first.checked.prompts, options.fleet, progress)
        search = Search(harness, trials, checker)
        progress(events.SearchPlanned(len(sound), plan_forecast(store.evidence().pair, header.placement)))
        progress(events.SamplingFixed(header.traffic.sampling, header.sampling_from))

        def search_and_confirm() -> Outcome:
            # Once a confirmation has begun its winner stands, or the search would be a second chance.
            if not folder.has(WINNER) and (best := search.run(deadline, launcher)):
                progress(events.ConfirmationBegan(best))
                write_file(out / WINNER, plan.confirmation(best, search.prompts_used))
            if folder.has(WINNER):
                confirming = replace(
                    options,
                    resume=resuming and (out / CONFIRM).exists(),
                    budget_s=None if deadline == math.inf else max(1e-3, deadline - time.monotonic()),
                    base=plan.base,
                )
                run_pair(out / WINNER, out / CONFIRM, progress, confirming)
            return "finished"

        return work_and_seal(store, search_and_confirm, TuningResult, progress, folder)


@contextlib.contextmanager
def _begun(
    out: Path, plan: TunePlan, first: CheckedSetting, launcher: Launcher, options: RunOptions
) -> Iterator[tuple[Folder, Store]]:
    served = as_served(first.study, plan.source, first.checked, plan.base)
    header = pair_header(served, plan.source, first.checked, launcher, options.declared)
    reuse = options.resume  # A tuning that was stopped before its header left nothing but empty folders.
    with (
        locked(out, create=True, reuse=reuse) as folder,
        new_result(out / SEARCH, header, reuse=reuse) as store,
    ):
        close_to_others(out, first.study.traffic)
        write_file(out / PLAN, plan.source)
        yield folder, store


@contextlib.contextmanager
def _reopened(out: Path, plan: TunePlan, first: CheckedSetting) -> Iterator[tuple[Folder, Store]]:
    """Refuses before anything in the folder is changed."""
    with locked(out) as folder, locked(out / SEARCH) as search:
        evidence = search.evidence()
        if folder.has(PLAN) and (change := first_difference(parse_tables(folder.read(PLAN)), plan.tables)):
            raise InputError(f"The plan has changed since this tuning began: {change}. {_AFRESH}")
        if folder.has(MANIFEST):
            require_intact(folder, TuningResult)
        # What is started follows from the user's plan alone, wherever the folder came from.
        saved = search.json(TRIALS, Trials) if search.has(TRIALS) else Trials(plan.settings, [])
        is_of_this_plan = (
            [setting for setting in saved.settings if setting != saved.schedule] == plan.settings
            and evidence.pair.candidate.speculation == first.setting
            and (not saved.schedule or plan.offers(saved.schedule))
            and (not folder.has(WINNER) or plan.confirms(folder.read(WINNER)))
        )
        if not is_of_this_plan or any(path.is_symlink() for path in out.rglob("*")):
            raise InputError(f"{out} holds links, or its {SEARCH}/{HEADER} is not of this plan. {_AFRESH}")
        launcher = Launcher(first.study, first.checked, str(evidence.header.placement))
        require_same_setup(evidence, first.checked, launcher)
        _unseal(folder)
        if not folder.has(PLAN):
            write_file(out / PLAN, plan.source)
        yield folder, Store(search)


def _unseal(folder: Folder) -> None:
    for name in (MANIFEST, TUNING, *RENDERED):
        if not name.startswith(CONFIRM):
            (folder.path / name).unlink(missing_ok=True)


@contextlib.contextmanager
def tuning_around(out: Path) -> Iterator[None]:
    """Where a pair's folder is the confirmation of a tuning, that tuning's answer follows what it finds."""
    pair = out.resolve()
    if pair.name != CONFIRM or not Folder(pair.parent).is_tuning:
        yield
        return
    with locked(pair.parent) as folder:
        folder.recorded.header().require_resumable(out)
        if folder.has(MANIFEST):
            require_intact(folder, TuningResult)
        _unseal(folder)
        try:
            yield
        finally:
            seal(folder, TuningResult)
