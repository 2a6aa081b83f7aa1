"""Whether a stopped run may go on: it must be the same plan, prompts, models, engine and GPU."""

import contextlib
from pathlib import Path
from typing import Any

import msgspec

from paircard.evidence import HEADER, MANIFEST, PLAN, Evidence, Folder, MoreRounds, locked, partial_name
from paircard.measure.launching.launcher import Launcher
from paircard.measure.sampling import as_served
from paircard.measure.serving import attached_endpoints
from paircard.plan import PairStudy, parse_tables
from paircard.preflight import Checked, check
from paircard.progress import Progress
from paircard.result import Analysis, first_difference, require_intact
from paircard_loadgen import InputError
from paircard_servers import Config
from paircard_servers.engines import identify
from paircard_workloads import Prompts, is_on_hub

_AFRESH = "Restore it, or start a new run in another folder."
# The cache's size is measured at each start, and varies a little.
_MEASURED = ("cache.num_", "cache.kv_cache_size", "cache.kv_cache_max")


def never_began(out: Path, source: bytes) -> bool:
    """A run that was stopped before its header leaves at most a copy of its plan."""
    if not out.exists():
        return True
    with locked(out) as folder:
        if not {path.name for path in out.iterdir()} <= {PLAN, partial_name(PLAN), partial_name(HEADER)}:
            return False
        return not folder.has(PLAN) or folder.read(PLAN) == source


def prompt_hashes(prompts: dict[str, Prompts]) -> dict[str, str]:
    return {name: workload.sha256 for name, workload in prompts.items() if workload.sha256}


def saved_hub_files(plan_path: Path, resumed: Path | None) -> list[str]:
    """The pinned addresses in the result that is resumed, and then in the one in which the plan lies."""
    names = []
    for path in filter(None, (resumed, plan_path.parent)):
        with contextlib.suppress(InputError):  # The folder holds no result, or its fault is told later.
            workloads = Folder(path).recorded.header().traffic.workload
            names += [name for workload in workloads for name in (workload.file, workload.trace) if name]
    return list(filter(is_on_hub, names))


def reopen(
    folder: Folder, wanted: PairStudy, source: bytes, base: Path, progress: Progress
) -> tuple[Checked, Launcher | None, MoreRounds | None]:
    """Refuses before anything in the folder is changed."""
    evidence = folder.evidence()
    header = evidence.header
    if header.pair is None:
        raise InputError(f"{folder.path} holds a bench, which cannot be resumed. Choose another --out.")
    header.require_resumable(folder.path)
    if change := first_difference(_without_rounds(folder.read(PLAN)), _without_rounds(source)):
        raise InputError(f"The plan has changed since this run began: {change}. {_AFRESH}")
    if folder.has(MANIFEST):
        require_intact(folder, Analysis)
    study = header.pair
    # What is started, read and sent follows from the user's plan alone, wherever the folder came from.
    if _reach(study) != _reach(wanted) or any(path.is_symlink() for path in folder.path.rglob("*")):
        raise InputError(f"{folder.path} holds links, or its {HEADER} is not of this plan. {_AFRESH}")
    if header.placement is None:
        raise InputError(
            f"The pair in {folder.path} failed its checks, so there is nothing to resume. Fix the plan."
        )
    prompts = study.traffic.read_prompts(base)
    more_rounds = _more_rounds(evidence, wanted)
    if header.placement == "attached":
        _require_same_prompts(evidence, prompts)
        _require_same_servers(study, evidence, base)
        checked = check(wanted, base, offline=True, prompts=prompts)
        served = as_served(wanted, source, checked, base)
        if change := _change(study.traffic.sampling, served.study.traffic.sampling):
            raise InputError(
                f"The service's sampling is not that with which this run began: {change}. {_AFRESH}"
            )
        return checked, None, more_rounds
    checked = check(study, base, pinned=header.pins, prompts=prompts, progress=progress)
    launcher = Launcher(study, checked, header.placement)
    require_same_setup(evidence, checked, launcher)
    return checked, launcher, more_rounds


def _require_same_prompts(evidence: Evidence, prompts: dict[str, Prompts]) -> None:
    for name, digest in prompt_hashes(prompts).items():
        if digest != evidence.header.prompts_sha256.get(name):
            files = " or ".join(origin.name for part in prompts[name].parts for origin in part.origins)
            raise InputError(f"The prompts in {files} have changed since. {_AFRESH}")


def require_same_setup(evidence: Evidence, checked: Checked, launcher: Launcher) -> None:
    """The prompts, engine, GPU and models of launched servers."""
    header = evidence.header
    _require_same_prompts(evidence, checked.prompts)
    first_hardware = evidence.launches[0].hardware if evidence.launches else launcher.hardware
    changes = {
        "engine version": _change(header.installed_version, checked.installed_version),
        "baseline's engine version": _change(header.baseline_version, checked.baseline_version),
        "GPU model": _change(first_hardware.gpus, launcher.hardware.gpus),
        "model": _change(header.pins, {role: checked.pins.get(role) for role in header.pins}),
    }
    for what, change in changes.items():
        if change:
            raise InputError(f"The {what} has changed since this run began: {change}. {_AFRESH}")


def _change(then: object, today: object) -> str | None:
    return first_difference(msgspec.to_builtins(then), msgspec.to_builtins(today))


def _without_rounds(source: bytes) -> dict[str, Any]:
    tables = parse_tables(source)
    load = {
        key: value for key, value in tables.get("load", {}).items() if key not in ("rounds", "max_rounds")
    }
    return tables | {"load": load}


def _more_rounds(evidence: Evidence, wanted: PairStudy) -> MoreRounds | None:
    """The plan may differ in one way: it may allow more rounds."""
    first = evidence.pair.traffic.load
    asked = wanted.traffic.load.max_rounds or wanted.traffic.load.rounds
    allowed = [first.max_rounds or first.rounds, *(more.max_rounds for more in evidence.entries(MoreRounds))]
    if asked in allowed[1:] or (asked, wanted.traffic.load.rounds) == (allowed[0], first.rounds):
        return None
    if asked <= allowed[-1]:
        raise InputError(
            f"The plan has changed since this run began: its rounds can change only by a load.max_rounds "
            f"above {allowed[-1]}. {_AFRESH}"
        )
    return MoreRounds(asked)


def _reach(study: PairStudy) -> tuple[object, ...]:
    """What the study starts, reads and sends to."""
    files = [(workload.file, workload.trace) for workload in study.traffic.workload]
    return study.arms, study.differs, study.placement, study.startup_timeout, files


def _require_same_servers(study: PairStudy, evidence: Evidence, base: Path) -> None:
    for name, endpoint in attached_endpoints(study, base).items():
        endpoint.get("/health")  # One that is down is reported as that, and not as changed.
        for arm in evidence.launches_of(name)[:1]:
            server = identify(endpoint)
            then = _chosen_settings(arm.config, arm.ready.engine_version)
            if change := first_difference(then, _chosen_settings(server.config, server.version)):
                raise InputError(f"The {name}'s engine has changed since this run began: {change}. {_AFRESH}")


def _chosen_settings(config: Config | None, version: str | None) -> Config:
    chosen = {key: value for key, value in (config or {}).items() if not key.startswith(_MEASURED)}
    return chosen | {"version": version}
