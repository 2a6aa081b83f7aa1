"""`run`: check a plan, claim its folder, and leave a card there however the study ends."""

import hashlib
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from paircard.evidence import Declared, RunHeader, Store, locked, require_unused
from paircard.measure.forecast import plan_forecast
from paircard.measure.harness import Harness
from paircard.measure.launching.first_launch import FirstLaunch
from paircard.measure.launching.launcher import Launcher
from paircard.measure.lifecycle import new_result, work_and_seal
from paircard.measure.pairs.protocol import PairProtocol
from paircard.measure.resuming import never_began, prompt_hashes, reopen, saved_hub_files
from paircard.measure.sampling import ServedStudy, as_served
from paircard.measure.serving import attached_endpoints
from paircard.measure.stages import StageClock
from paircard.plan import located, parse_tables
from paircard.preflight import Checked, check, read_study
from paircard.progress import Progress, events
from paircard.result import Analysis
from paircard.verdict import analyses_of
from paircard_loadgen import Fleet

# Notes for which a user may want to stop the run before it takes the GPU.
_SAID_AT_ONCE = (
    "context_reduced", "control_is_copy", "engine_doubt", "flags_unknown", "heterogeneous_vocab_unsupported",
    "mtp_missing", "prompt_file", "prompts_repeat", "requests_changed", "speculation_unsupported",
    "text_supplied",
)  # fmt: skip


@dataclass(frozen=True)
class RunOptions:
    resume: bool = False
    budget_s: float | None = None
    fleet: Fleet = field(default_factory=Fleet)
    declared: Declared = field(default_factory=Declared)
    # Where the plan's relative paths begin, if not in its own folder.
    base: Path | None = None


def run_pair(plan_path: Path, out: Path, progress: Progress, options: RunOptions | None = None) -> Analysis:
    options = options or RunOptions()
    deadline = time.monotonic() + (options.budget_s or math.inf)
    clock = StageClock("checks")
    study, source = read_study(
        plan_path, options.base, saved_hub_files(plan_path, out if options.resume else None)
    )
    base = options.base or plan_path.parent
    options.fleet.reserve(max(study.traffic.load.concurrency, default=None))

    def measure(store: Store, checked: Checked, launcher: Launcher | None) -> Analysis:
        if launcher and launcher.other_pids:
            progress(events.GpuInUse(len(launcher.other_pids)))
        harness = Harness(store, store.folder.header().traffic, checked.prompts, options.fleet, progress)
        protocol = PairProtocol(harness, checked, launcher, clock, deadline, base)
        result = work_and_seal(store, protocol.run, Analysis, progress, clock=clock)
        if result.card and result.card.cells:
            progress(clock.totals())
        return result

    if not options.resume:
        require_unused(out, "Choose another --out, or continue it with --resume")
    elif never_began(out, source):
        progress(events.BeginsAnew(out))
    else:
        with locked(out) as folder:
            checked, launcher, more_rounds = reopen(folder, study, source, base, progress)
            store = Store(folder)
            if more_rounds:
                store.note(more_rounds)
                progress(
                    events.RoundsExtended(more_rounds.max_rounds, analyses_of(folder.evidence()).error_rate)
                )
            return measure(store, checked, launcher)

    attached_endpoints(study, base)  # A missing variable or CA file is named before the folder is made.
    with FirstLaunch(list(study.arms)) as first:
        with located(plan_path, source):
            # An attached server's model need not be on the hub, so the hub is not waited for.
            checked = check(
                study, base, offline=study.attached, progress=progress, consult=True, on_resolved=first.begin
            )
            served = as_served(study, source, checked, base)
        if refused := any(finding.blocks for finding in checked.findings):
            first.cancel()
        launcher = None if study.attached or refused else first.launcher(study, checked)
        for finding in checked.findings:
            if finding.status == "note" and finding.code in _SAID_AT_ONCE:
                progress(events.Found(finding))
        header = pair_header(served, source, checked, launcher, options.declared)
        if not refused:
            progress(events.SamplingFixed(served.study.traffic.sampling, served.sampling_from))
            progress(plan_forecast(served.study, header.placement))
        with new_result(out, header, source, reuse=options.resume) as store:
            return measure(store, checked, launcher)


def pair_header(
    served: ServedStudy, source: bytes, checked: Checked, launcher: Launcher | None, declared: Declared
) -> RunHeader:
    study = served.study
    return RunHeader.new(
        study=study,
        plan_sha256=hashlib.sha256(source).hexdigest(),
        pins=checked.pins,
        checks=checked.findings,
        placement="attached" if study.attached else launcher.layout.placement if launcher else None,
        installed_version=checked.installed_version,
        baseline_version=checked.baseline_version,
        declared=declared,
        prompts_sha256=prompt_hashes(checked.prompts),
        stated_criteria=list(parse_tables(source).get("criteria", {})),
        sampling_from=served.sampling_from,
    )
