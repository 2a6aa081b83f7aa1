"""`run`: check a plan, claim its folder, and leave a card there however the study ends."""

import hashlib
import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from paircard import __version__
from paircard.evidence import (
    FORMAT,
    HEADER,
    MANIFEST,
    METHOD,
    PLAN,
    Declared,
    Evidence,
    Finding,
    Folder,
    RunHeader,
    Stopped,
    Store,
    locked,
    now,
    partial_name,
    require_unused,
    write_file,
    write_json,
)
from paircard.measure.arms import attached_endpoints
from paircard.measure.launcher import Launcher
from paircard.measure.protocol import Study
from paircard.plan import Plan, load_prompts, located, parse_tables, read_plan
from paircard.preflight import Checked, check
from paircard.report import Progress
from paircard.result import Analysis, first_difference, require_intact, sealing
from paircard.verdict import Looks
from paircard_loadgen import Fleet, InputError
from paircard_servers import effective_config, engine_version, gpu_processes
from paircard_workloads import Prompts

_AFRESH = "Restore it, or start a new run in another folder."
# The cache's size is measured at each start, and varies a little.
_MEASURED = ("cache.num_", "cache.kv_cache_size", "cache.kv_cache_max")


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
    plan, source = read_plan(plan_path)
    base = options.base or plan_path.parent
    options.fleet.reserve(max(plan.load.concurrency, default=None))
    if options.resume and _never_began(out, source):
        progress.say(f"Nothing was measured in {out}, so the run begins anew.")
    elif options.resume:
        with locked(out) as folder:
            launcher, prompts = _reopen(folder, plan, source, base)
            return _conduct(folder, launcher, options.fleet, progress, deadline, base, prompts)
    else:
        require_unused(out, "Choose another --out, or continue it with --resume")
    attached_endpoints(plan, base)  # A missing variable or CA file is said before the folder is made.
    # An attached server's model need not be on the hub, so the hub is not waited for.
    with located(plan_path, source):
        checked = check(plan, base, offline=plan.attached)
    refused = any(finding.blocks for finding in checked.findings)
    launcher = None if plan.attached or refused else Launcher(plan, checked, plan.engine.placement)
    header = msgspec.structs.replace(_header(plan, source, checked, launcher), declared=options.declared)
    for finding in header.checks:
        if finding.status == "note" and finding.code in ("prompt_file", "prompts_repeat"):
            progress.say(finding.message)
    with locked(out, create=True, reuse=options.resume) as folder:
        if folder.has(HEADER):
            raise InputError(f"Another paircard has begun a run in {out}. Choose another folder.")
        write_file(out / PLAN, source)
        write_json(out / HEADER, header)
        return _conduct(folder, launcher, options.fleet, progress, deadline, base, checked.prompts)


def _never_began(out: Path, source: bytes) -> bool:
    """A run that was stopped before its header leaves at most a copy of its plan."""
    if not out.exists():
        return True
    with locked(out) as folder:
        if not {path.name for path in out.iterdir()} <= {PLAN, partial_name(PLAN), partial_name(HEADER)}:
            return False
        return not folder.has(PLAN) or folder.read(PLAN) == source


def _conduct(
    folder: Folder,
    launcher: Launcher | None,
    fleet: Fleet,
    progress: Progress,
    deadline: float,
    base: Path,
    prompts: dict[str, Prompts],
) -> Analysis:
    if launcher and (others := gpu_processes(launcher.layout.gpus["candidate"])):
        progress.say(
            f"{len(others)} other processes hold the GPU. Rounds in which they compute cannot decide a cell."
        )
    store = Store(folder)
    with sealing(store) as sealed:
        store.note(Stopped(Study(store, launcher, fleet, progress, deadline, base, prompts).run()))
    return sealed[0]


def _header(plan: Plan, source: bytes, checked: Checked, launcher: Launcher | None) -> RunHeader:
    placement = launcher.layout.placement if launcher else None
    return RunHeader(
        format=FORMAT,
        method=METHOD,
        paircard=__version__,
        created=now(),
        plan=plan,
        plan_sha256=hashlib.sha256(source).hexdigest(),
        pins=checked.pins,
        checks=[*checked.findings, *_repetition(plan, checked, Looks.of(plan, placement))],
        placement="attached" if plan.attached else placement,
        installed_version=checked.installation.version if checked.installation else None,
        prompts_sha256=_hashes(checked.prompts),
    )


def _hashes(prompts: dict[str, Prompts]) -> dict[str, str]:
    return {name: workload.sha256 for name, workload in prompts.items() if workload.sha256}


def _repetition(plan: Plan, checked: Checked, schedule: Looks) -> list[Finding]:
    findings = []
    for workload in plan.workload:
        prompts = checked.prompts[workload.name]
        if prompts.rows and plan.prompts_needed(workload.name, plan.load.rounds) > prompts.distinct:
            continue  # The check has said more than this.
        # Warm-up and the comparison of answers take at most three rounds' worth more.
        if plan.prompts_needed(workload.name, schedule.maximum + 3) > (distinct := prompts.distinct):
            message = (
                f"'{workload.name}' has {distinct} distinct prompts, so late rounds may repeat early ones."
            )
            findings.append(
                Finding("note", "prompts_repeat", message, "That flatters a method that remembers.")
            )
    return findings


def _reopen(
    folder: Folder, wanted: Plan, source: bytes, base: Path
) -> tuple[Launcher | None, dict[str, Prompts]]:
    """Refuses before anything in the folder is changed."""
    evidence = folder.evidence()
    header = evidence.header
    if header.plan is None:
        raise InputError(f"{folder.path} holds a bench, which cannot be resumed. Choose another --out.")
    if change := first_difference(parse_tables(folder.read(PLAN)), parse_tables(source)):
        raise InputError(f"The plan has changed since this run began: {change}. {_AFRESH}")
    if folder.has(MANIFEST):
        require_intact(folder)
    plan = header.plan
    # What is started, read and sent follows from the user's plan alone, wherever the folder came from.
    if _reach(plan) != _reach(wanted) or any(path.is_symlink() for path in folder.path.rglob("*")):
        raise InputError(f"{folder.path} holds links, or its {HEADER} is not of this plan. {_AFRESH}")
    if header.placement is None:
        raise InputError(
            f"The pair in {folder.path} failed its checks, so there is nothing to resume. Fix the plan."
        )
    prompts = load_prompts(plan, base)
    for name, digest in _hashes(prompts).items():
        if digest != header.prompts_sha256.get(name):
            raise InputError(
                f"The prompts in {prompts[name].file} have changed since this run began. {_AFRESH}"
            )
    if header.placement == "attached":
        _require_same_servers(plan, evidence, base)
        return None, prompts
    checked = check(plan, base, pinned=header.pins, prompts=prompts)
    launcher = Launcher(plan, checked, header.placement)
    gpus = [launch.hardware.gpus for launch in evidence.launches] or [launcher.hardware.gpus]
    for what, then, today in (
        ("engine version", header.installed_version, launcher.version),
        ("GPU model", gpus[0], launcher.hardware.gpus),
        ("model", msgspec.to_builtins(header.pins), msgspec.to_builtins(checked.pins)),
    ):
        if change := first_difference(then, today):
            raise InputError(f"The {what} has changed since this run began: {change}. {_AFRESH}")
    return launcher, prompts


def _reach(plan: Plan) -> tuple[object, ...]:
    files = [workload.file for workload in plan.workload]
    return plan.target, plan.speculation, plan.engine, plan.baseline, plan.candidate, files


def _require_same_servers(plan: Plan, evidence: Evidence, base: Path) -> None:
    for name, endpoint in attached_endpoints(plan, base).items():
        endpoint.get("/health")  # One that is down is reported as that, and not as changed.
        for arm in evidence.launches_of(name)[:1]:
            then, today = (
                {key: value for key, value in (config or {}).items() if not key.startswith(_MEASURED)}
                for config in (arm.config, effective_config(endpoint))
            )
            then["version"], today["version"] = arm.ready.engine_version, engine_version(endpoint)[0]
            if change := first_difference(then, today):
                raise InputError(f"The {name}'s engine has changed since this run began: {change}. {_AFRESH}")
