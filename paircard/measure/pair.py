"""`run`: check a plan, claim its folder, and leave a card there however the study ends."""

import hashlib
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from paircard.evidence import Declared, RunHeader, Store, locked, require_unused
from paircard.measure.arms import attached_endpoints
from paircard.measure.forecast import plan_forecast
from paircard.measure.harness import Harness, conduct, new_result
from paircard.measure.launcher import Launcher
from paircard.measure.protocol import PairProtocol
from paircard.measure.resuming import never_began, prompt_hashes, reopen
from paircard.measure.sampling import ServedPlan, as_served
from paircard.plan import located, parse_tables
from paircard.preflight import Checked, check, read_study
from paircard.report import Progress, sampling_sentence
from paircard.result import Analysis
from paircard.verdict import Looks
from paircard_loadgen import Fleet
from paircard_servers import gpu_processes

# Notes for which a user may want to stop the run before it takes the GPU.
_SAID_AT_ONCE = (
    "context_reduced", "control_is_copy", "engine_doubt", "flags_unknown", "prompt_file", "prompts_repeat",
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
    deadline, fleet = time.monotonic() + (options.budget_s or math.inf), options.fleet
    progress.stage("checks")
    study, source = read_study(plan_path, options.base)
    base = options.base or plan_path.parent
    fleet.reserve(max(study.traffic.load.concurrency, default=None))

    def measure(store: Store, checked: Checked, launcher: Launcher | None) -> Analysis:
        if launcher and (others := len(gpu_processes(launcher.layout.gpus["candidate"]))):
            progress.say(
                f"{others} other processes hold the GPU. Rounds in which they compute decide nothing."
            )
        harness = Harness(store, store.folder.header().traffic, checked.prompts, fleet, progress)
        result = conduct(store, PairProtocol(harness, checked, launcher, deadline, base).run, Analysis)
        if result.card and result.card.cells:
            progress.say_stages()
        return result

    if options.resume and never_began(out, source):
        progress.say(f"Nothing was measured in {out}, so the run begins anew.")
    elif options.resume:
        with locked(out) as folder:
            checked, launcher, more = reopen(folder, study, source, base)
            store = Store(folder)
            if more:
                store.note(more)
                rate = Looks.of(folder.evidence()).error_rate
                progress.say(f"Going on to {more.max_rounds} rounds raises the error rate to {rate:.1%}.")
            return measure(store, checked, launcher)
    else:
        require_unused(out, "Choose another --out, or continue it with --resume")
    attached_endpoints(study, base)  # A missing variable or CA file is said before the folder is made.
    # An attached server's model need not be on the hub, so the hub is not waited for.
    with located(plan_path, source):
        checked = check(study, base, offline=study.attached, say=progress.say)
        served = as_served(study, source, checked, base)
    refused = any(finding.blocks for finding in checked.findings)
    launcher = None if study.attached or refused else Launcher(study, checked, study.placement)
    for finding in checked.findings:
        if finding.status == "note" and finding.code in _SAID_AT_ONCE:
            progress.say(finding.message)
    header = pair_header(served, source, checked, launcher, options.declared)
    if not refused:
        progress.say(sampling_sentence(served.study.traffic.sampling, served.sampling_from))
        progress.say(plan_forecast(served.study, header.placement))
    with new_result(out, header, source, reuse=options.resume) as store:
        return measure(store, checked, launcher)


def pair_header(
    served: ServedPlan, source: bytes, checked: Checked, launcher: Launcher | None, declared: Declared
) -> RunHeader:
    study = served.study
    return RunHeader.new(
        study=study,
        plan_sha256=hashlib.sha256(source).hexdigest(),
        pins=checked.pins,
        checks=checked.findings,
        placement="attached" if study.attached else launcher.layout.placement if launcher else None,
        installed_version=checked.installed_version,
        declared=declared,
        prompts_sha256=prompt_hashes(checked.prompts),
        stated_criteria=list(parse_tables(source).get("criteria", {})),
        sampling_from=served.sampling_from,
    )
