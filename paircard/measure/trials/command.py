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
from paircard.measure.launching.launcher import Launcher
from paircard.measure.lifecycle import new_result, work_and_seal
from paircard.measure.pair import RunOptions, pair_header, run_pair
from paircard.measure.resuming import require_same_setup
from paircard.measure.sampling import as_served
from paircard.measure.trials.plan import TunePlan
from paircard.measure.trials.search import CheckedPlan, Search
from paircard.plan import located, parse_tables
from paircard.preflight import check
from paircard.progress import Progress, events
from paircard.result import first_difference, require_intact, seal
from paircard.tuning import (
    TRIALS,
    TUNING,
    WINNER,
    Setting,
    Trial,
    Trials,
    TuningResult,
    describe,
    family,
    unscheduled,
)
from paircard_loadgen import InputError
from paircard_servers import Pin


class _Settings:
    """Each setting's plan, checked once. Settings differ only in their speculation."""

    def __init__(self, tuned: TunePlan, base: Path, progress: Progress, pins: dict[str, Pin]) -> None:
        """`pins` hold a resumed search to the models that it began with."""
        self._tuned, self._base, self._progress, self._pins = tuned, base, progress, pins
        self._known: list[CheckedPlan] = []

    def __call__(self, setting: Setting) -> CheckedPlan:
        if known := [one for one in self._known if one.study.candidate.speculation == setting]:
            return known[0]
        study, own = self._tuned.study(setting), family(unscheduled(setting))
        sound = (one for one in self._known if not _faults(one))
        siblings = [
            one.checked.pins for one in sound if family(unscheduled(one.study.candidate.speculation)) == own
        ]
        pins = {
            role: pin
            for role, pin in self._pins.items()
            if role != "draft" or pin.model == setting.get("model")
        }
        # The engine is slow to ask, and what it takes at one draft length it nearly always takes at another.
        pinned, say = (
            (siblings[0], None) if siblings else (pins, lambda text: self._progress(events.Notice(text)))
        )
        prompts = self._known[0].checked.prompts if self._known else None
        self._known.append(CheckedPlan(study, check(study, self._base, False, pinned, prompts, say)))
        return self._known[-1]


def _faults(pair: CheckedPlan) -> str:
    return " ".join(
        f"{f.code}: {f.message} {f.remedy or ''}".strip() for f in pair.checked.findings if f.blocks
    )


def run_tuning(plan_path: Path, out: Path, progress: Progress, options: RunOptions) -> TuningResult:
    deadline = time.monotonic() + (options.budget_s or math.inf)
    tuned, base = TunePlan.read(plan_path), plan_path.parent
    resuming = options.resume and Folder(out).is_tuning
    if not (options.resume and (resuming or not Folder(out).files())):
        require_unused(out, "Choose another --out, or continue it with --resume")
    if resuming:
        Folder(out).recorded.header().require_resumable(out)
    pair_of = _Settings(tuned, base, progress, Folder(out / SEARCH).header().pins if resuming else {})
    progress(events.CheckingSettings(len(tuned.settings)))
    with located(plan_path, tuned.source):
        faults = [_faults(pair_of(setting)) for setting in tuned.settings]
    if all(faults):
        raise InputError(f"No setting can run. {describe(tuned.settings[0])}: {faults[0]}")
    first = pair_of(tuned.settings[faults.index("")])
    options.fleet.reserve(max(first.study.traffic.load.concurrency, default=None))
    refused = [Trial(one, failure=fault) for one, fault in zip(tuned.settings, faults, strict=True) if fault]
    opened = _reopened(out, tuned, first) if resuming else _begun(out, tuned, first, options)
    with opened as (folder, store):
        trials = (
            store.folder.json(TRIALS, Trials) if store.folder.has(TRIALS) else Trials(tuned.settings, refused)
        )
        header = store.folder.header()
        search = Search(
            Harness(store, header.traffic, first.checked.prompts, options.fleet, progress), trials, pair_of
        )
        confirmation = plan_forecast(store.evidence().pair, header.placement)
        progress(events.SearchPlanned(faults.count(""), confirmation))
        progress(events.SamplingFixed(header.traffic.sampling, header.sampling_from))

        def work() -> Outcome:
            # Once a confirmation has begun its winner stands, or the search would be a second chance.
            if not folder.has(WINNER) and (best := search.run(deadline)):
                progress(events.ConfirmationBegan(best))
                write_file(out / WINNER, tuned.confirmation(best, search.used))
            if folder.has(WINNER):
                left = None if deadline == math.inf else max(1e-3, deadline - time.monotonic())
                again = resuming and (out / CONFIRM).exists()
                run_pair(
                    out / WINNER,
                    out / CONFIRM,
                    progress,
                    replace(options, resume=again, budget_s=left, base=base),
                )
            return "finished"

        return work_and_seal(store, work, TuningResult, folder)


@contextlib.contextmanager
def _begun(
    out: Path, tuned: TunePlan, first: CheckedPlan, options: RunOptions
) -> Iterator[tuple[Folder, Store]]:
    launcher = Launcher(first.study, first.checked, first.study.placement)
    served = as_served(first.study, tuned.source, first.checked, tuned.base)
    header = pair_header(served, tuned.source, first.checked, launcher, options.declared)
    reuse = options.resume  # A tuning that was stopped before its header left nothing but empty folders.
    with locked(out, True, reuse) as folder, new_result(out / SEARCH, header, reuse=reuse) as store:
        close_to_others(out, first.study.traffic)
        write_file(out / PLAN, tuned.source)
        yield folder, store


@contextlib.contextmanager
def _reopened(out: Path, tuned: TunePlan, first: CheckedPlan) -> Iterator[tuple[Folder, Store]]:
    """Refuses before anything in the folder is changed."""
    with locked(out) as folder, locked(out / SEARCH) as search:
        evidence, afresh = search.evidence(), "Restore it, or tune again in another folder."
        if folder.has(PLAN) and (change := first_difference(parse_tables(folder.read(PLAN)), tuned.tables)):
            raise InputError(f"The plan has changed since this tuning began: {change}. {afresh}")
        if folder.has(MANIFEST):
            require_intact(folder, TuningResult)
        # What is started follows from the user's plan alone, wherever the folder came from.
        saved = search.json(TRIALS, Trials) if search.has(TRIALS) else Trials(tuned.settings, [])
        listed = [one for one in saved.settings if one != saved.schedule]
        foreign = (
            listed != tuned.settings
            or evidence.pair.candidate.speculation != first.study.candidate.speculation
        )
        foreign |= bool(saved.schedule and not tuned.offers(saved.schedule))
        foreign |= folder.has(WINNER) and not tuned.confirms(folder.read(WINNER))
        if foreign or any(path.is_symlink() for path in out.rglob("*")):
            raise InputError(f"{out} holds links, or its {SEARCH}/{HEADER} is not of this plan. {afresh}")
        require_same_setup(
            evidence, first.checked, Launcher(first.study, first.checked, str(evidence.header.placement))
        )
        _unseal(folder)
        if not folder.has(PLAN):
            write_file(out / PLAN, tuned.source)
        yield folder, Store(search)


def _unseal(folder: Folder) -> None:
    for name in (MANIFEST, TUNING, *RENDERED):
        if not name.startswith(CONFIRM):
            (folder.path / name).unlink(missing_ok=True)


@contextlib.contextmanager
def tuning_around(out: Path) -> Iterator[None]:
    """Where a pair's folder is the confirmation of a tuning, that tuning's answer follows what it finds."""
    if (whole := out.resolve()).name != CONFIRM or not Folder(whole.parent).is_tuning:
        yield
        return
    with locked(whole.parent) as folder:
        folder.recorded.header().require_resumable(out)
        if folder.has(MANIFEST):
            require_intact(folder, TuningResult)
        _unseal(folder)
        try:
            yield
        finally:
            seal(folder, TuningResult)
