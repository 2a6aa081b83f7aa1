"""Starting and stopping the servers of a pair's arms."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard.evidence import Store, arm_folder, write_json
from paircard.measure.launching.kv_demand import kv_demand
from paircard.measure.launching.placement import Footprint, Layout, Tenant, lay_out
from paircard.measure.launching.running import Running, Turns
from paircard.measure.launching.starting import wait_until_ready
from paircard.plan import PairStudy
from paircard.preflight import Checked
from paircard.progress import Progress, events
from paircard_loadgen import InputError
from paircard_servers import (
    Command,
    ServerProcess,
    free_host_gib,
    gpu_processes,
    local_hardware,
    scrub,
    visible_gpus,
    wait_until_released,
)

_log = logging.getLogger(__name__)


def _layout(study: PairStudy, checked: Checked, placement: str) -> Layout:
    gpus = visible_gpus()
    tenants = {name: _tenant(study, checked, name, has_gpus=bool(gpus)) for name in study.arms}
    return lay_out(tenants, placement, gpus, free_host_gib())


def _tenant(study: PairStudy, checked: Checked, name: str, has_gpus: bool) -> Tenant:
    arm = checked.arms[name]
    footprint = Footprint(None)
    if has_gpus:
        demand = kv_demand(study, checked.prompts, arm.needs.running_requests)
        footprint = Footprint.of(arm.serving, arm.needs, demand)
    env = {**os.environ, **study.arms[name].env}
    default_share = arm.engine.default_memory_share(arm.installation, env)
    if not has_gpus and env.get("CUDA_VISIBLE_DEVICES") == "":  # The user has hidden every GPU.
        default_share = None
    return Tenant(arm.engine, arm.needs, footprint, default_share)


def placement_here(study: PairStudy, checked: Checked) -> str | None:
    """The one that a run on this machine would get. None if the plan seems meant for another machine."""
    if study.attached:
        return "attached"
    if study.placement != "auto":
        return study.placement
    with contextlib.suppress(InputError):
        return _layout(study, checked, "auto").placement if visible_gpus() else None
    return None


class Launcher:
    def __init__(self, study: PairStudy, checked: Checked, placement: str) -> None:
        for name, arm in study.arms.items():
            engine = checked.arms[name].engine
            if arm.launch and checked.arms[name].installation is None:
                table = name if {"python", "engine"} & set(arm.stated_keys) else "engine"
                raise InputError(
                    f"{engine.name} is not installed for {arm.launch.python or 'this Python'}. Install it "
                    f"({engine.install_command}), set {table}.python to an interpreter that has it, "
                    "or attach with baseline.url and candidate.url."
                )
        self._study = study
        self._checked = checked
        self.layout = _layout(study, checked, placement)
        self.hardware = local_hardware(self.layout.gpus["candidate"])
        gpu_models = {tuple(sorted(set(local_hardware(gpus).gpus))) for gpus in self.layout.gpus.values()}
        if len(gpu_models) > 1:
            raise InputError(
                f"The arms would get different GPUs ({sorted(gpu_models)}). Set CUDA_VISIBLE_DEVICES."
            )
        # By arm: the flags and variables that force on another arm the mode that its engine chose.
        self._modes: dict[str | None, Command] = {}

    def command(self, name: str) -> Command:
        arm = self._study.arms[name]
        engine, installation, serving, _ = self._checked.arms[name]
        assert installation is not None
        mode = self._modes.get(arm.mode_of, Command([]))
        traffic = self._study.traffic
        serving = serving._replace(
            args=[*serving.args, *self.layout.args.get(name, []), *mode.argv],
            counts_cached=any(map(traffic.shares_prefixes, traffic.workloads_by_name)),
        )
        command = engine.command(serving, installation)
        env = {**arm.env, **command.env, **mode.env}
        if gpus := self.layout.gpus[name]:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.label for gpu in gpus)
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        return Command(command.argv, env, command.lock)

    @contextlib.contextmanager
    def running(self, names: Sequence[str], store: Store, progress: Progress) -> Iterator[dict[str, Running]]:
        """However the block is left, the servers are gone and their GPU memory is free."""
        started: dict[str, Running] = {}
        launch_pids: set[int] = set()
        timeout_s = self._study.startup_timeout
        turns = Turns(timeout_s) if self.layout.placement == "swap" and len(names) > 1 else None
        copied_arms = {arm.mode_of for arm in self._study.arms.values()}
        try:
            for group in self._starting_groups(names):
                pids_before = set(gpu_processes([gpu for name in group for gpu in self.layout.gpus[name]]))
                for name in group:
                    started[name] = self._start(name, store, launch_pids, turns)
                wait_until_ready([started[name] for name in group], timeout_s, progress)
                for name in group:
                    server = started[name]
                    _claim_pids(
                        server, pids_before, alone=len(group) == 1 or self.layout.placement == "separate"
                    )
                    if name in copied_arms:
                        self._modes[name] = server.engine.same_mode(server.process)
                    if turns:  # The last one too: what a first sleep changes must be over before the warm-up.
                        progress(events.ServerFallsAsleep(name))
                        turns.put_to_sleep(server)
            yield started
        finally:
            for server in started.values():
                server.process.begin_stop()
            for server in started.values():
                server.process.stop()
                wait_until_released(server.gpus, server.own_pids)

    def _starting_groups(self, names: Sequence[str]) -> list[list[str]]:
        """The arms of a group start at once. One that copies another's mode starts in a later group."""
        if not self.layout.start_together:
            return [[name] for name in names]
        first = [name for name in names if not self._study.arms[name].mode_of]
        later = [name for name in names if name not in first]
        return [group for group in (first, later) if group]

    def _start(self, name: str, store: Store, launch_pids: set[int], turns: Turns | None) -> Running:
        folder = store.folder.path / arm_folder(name, store.launch)
        command = self.command(name)
        argv = [Path(command.argv[0]).name, *map(scrub, command.argv[1:])]
        env = {variable: scrub(value) for variable, value in command.env.items()}
        write_json(folder / "command.json", {"argv": argv, "env": env})
        _log.debug("The %s gets %s, with %s.", name, argv, env)
        engine = self._checked.arms[name].engine
        return Running(
            ServerProcess(name, command, folder / "server.log", engine.cause_of_death),
            engine,
            self.layout.gpus[name],
            launch_pids,
            turns=turns,
            withheld_kv_tokens=self.layout.withheld_kv_tokens.get(name, 0),
        )


def _claim_pids(server: Running, pids_before: set[int], alone: bool) -> None:
    """In a container NVML may give the host's ids; then what appeared during the start is taken as ours."""
    on_gpu = gpu_processes(server.gpus).keys()
    known = on_gpu & server.process.pids()
    server.own_pids = known or (on_gpu - pids_before if alone else set())
    server.launch_pids |= known or on_gpu - pids_before
