"""Starting and stopping the servers of a pair's arms."""

import contextlib
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from paircard.evidence import Store, write_json
from paircard.measure.launching.head_start import HeadStart
from paircard.measure.launching.kv_demand import kv_demand
from paircard.measure.launching.light_load import has_light_load
from paircard.measure.launching.placement import Footprint, Layout, Tenant, lay_out
from paircard.measure.launching.running import Running, Turns
from paircard.measure.launching.starting import as_they_are_ready
from paircard.plan import PairStudy
from paircard.preflight import Checked, Resolved
from paircard.progress import Progress, events
from paircard_loadgen import InputError, MeasureError
from paircard_servers import (
    Command,
    Gpu,
    ServerProcess,
    free_host_gib,
    gpu_processes,
    local_hardware,
    scrub,
    visible_gpus,
    wait_until_released,
)

_log = logging.getLogger(__name__)


def _tenants(study: PairStudy, checked: Checked | Resolved) -> dict[str, Tenant]:
    has_gpus = bool(visible_gpus())
    return {name: _tenant(study, checked, name, has_gpus) for name in study.arms}


def _tenant(study: PairStudy, checked: Checked | Resolved, name: str, has_gpus: bool) -> Tenant:
    arm = checked.arms[name]
    footprint = Footprint(None)
    if has_gpus:
        demand = kv_demand(study, checked.prompts, arm.needs.running_requests)
        footprint = Footprint.of(arm.serving, arm.needs, demand)
    env = {**os.environ, **study.arms[name].env}
    # Until the check has asked the installation, the engine's usual share stands in.
    installation = arm.installation if isinstance(checked, Checked) else None
    default_share = arm.engine.default_memory_share(installation, env)
    if not has_gpus and env.get("CUDA_VISIBLE_DEVICES") == "":  # The user has hidden every GPU.
        default_share = None
    judges_memory = study.criteria.max_extra_gpu_gib is not None
    cache_bytes_flag = None if judges_memory else arm.engine.cache_bytes_flag(arm.serving)
    needs = arm.needs
    if needs.cache_tokens and footprint.token_gib:
        needs = needs._replace(cache_bytes=needs.cache_tokens * footprint.token_gib * 2**30 / needs.gpus)
    is_light = has_gpus and has_light_load(study, checked.prompts, needs)
    return Tenant(arm.engine, needs, footprint, default_share, cache_bytes_flag, is_light)


def _free_share(gpus: Sequence[Gpu]) -> float:
    memories = filter(None, (gpu.memory_gib() for gpu in gpus))
    return min((free / total for free, total in memories if free), default=1.0)


def placement_here(study: PairStudy, checked: Checked) -> str | None:
    """The one that a run on this machine would get. None if the plan seems meant for another machine."""
    if study.attached:
        return "attached"
    if study.placement != "auto":
        return study.placement
    with contextlib.suppress(InputError):
        if gpus := visible_gpus():
            return lay_out(_tenants(study, checked), "auto", gpus, free_host_gib()).placement
    return None


class Launcher:
    def __init__(self, study: PairStudy, checked: Checked | Resolved, placement: str) -> None:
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
        self._tenants = _tenants(study, checked)
        self.layout = lay_out(self._tenants, placement, visible_gpus(), free_host_gib())
        # Those that were on its GPUs before it started any server.
        self.other_pids = set(gpu_processes(self.layout.all_gpus))
        self.hardware = local_hardware(self.layout.gpus["candidate"])
        gpu_models = {tuple(sorted(set(local_hardware(gpus).gpus))) for gpus in self.layout.gpus.values()}
        if len(gpu_models) > 1:
            raise InputError(
                f"The arms would get different GPUs ({sorted(gpu_models)}). Set CUDA_VISIBLE_DEVICES."
            )
        # By arm: the flags and variables that force on another arm the mode that its engine chose.
        self._modes: dict[str | None, Command] = {}
        self._head_start = HeadStart()
        self._may_overlap = True

    @classmethod
    def begun(cls, resolved: Resolved, names: Sequence[str], head_start: HeadStart) -> Self | None:
        """One whose first servers are starting already, if their commands can be foreseen."""
        study = resolved.study
        if study.attached or not visible_gpus():  # On a CPU, the check and a start would slow each other.
            return None
        try:
            launcher = cls(study, resolved, study.placement)
        except InputError:  # It is raised again after the check, whose own complaints come first.
            return None
        if launcher.layout.placement == "alternate":
            names = names[:1]
        layout = launcher.layout_for(names)
        commands = {}
        for name in launcher._starting_groups(names, layout)[0]:
            if command := launcher._command(name, layout):
                commands[name] = resolved.arms[name].engine, command
        head_start.start(commands)
        launcher._head_start = head_start
        return launcher

    def confirmed(self, study: PairStudy, checked: Checked) -> "Launcher":
        """This one, if the check changes nothing in where its servers go."""
        if _tenants(study, checked) == self._tenants:
            self._study = study
            self._checked = checked
            return self
        our_pids = gpu_processes(self.layout.all_gpus).keys() - self.other_pids
        self._head_start.stop()
        wait_until_released(self.layout.all_gpus, our_pids)
        return Launcher(study, checked, study.placement)

    def layout_for(self, names: Sequence[str]) -> Layout:
        """The one in which these arms start at once, if there is such a one."""
        overlaps = self._may_overlap and len(names) > 1
        return self.layout.overlapped if overlaps and self.layout.overlapped else self.layout

    def command(self, name: str, layout: Layout) -> Command:
        command = self._command(name, layout)
        assert command is not None
        return command

    def _command(self, name: str, layout: Layout) -> Command | None:
        """It is None only before the check, where the engine cannot foresee it."""
        arm = self._study.arms[name]
        engine, installation, serving, _ = self._checked.arms[name]
        assert installation is not None
        mode = self._modes.get(arm.mode_of, Command([]))
        traffic = self._study.traffic
        serving = serving._replace(
            args=[*serving.args, *layout.args.get(name, []), *mode.argv],
            counts_cached=any(map(traffic.shares_prefixes, traffic.workloads_by_name)),
            free_share=_free_share(layout.gpus[name]) if layout.placement in ("together", "swap") else 1.0,
        )
        command_of = engine.command if isinstance(self._checked, Checked) else engine.likely_command
        command = command_of(serving, installation)
        if command is None:
            return None
        given = {**os.environ, **arm.env}
        quick = {key: value for key, value in engine.quick_start_env(given).items() if key not in given}
        env = {**quick, **arm.env, **command.env, **mode.env}
        if gpus := layout.gpus[name]:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.label for gpu in gpus)
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        return Command(command.argv, env, command.lock)

    @contextlib.contextmanager
    def running(self, names: Sequence[str], store: Store, progress: Progress) -> Iterator[dict[str, Running]]:
        """However the block is left, the servers are gone and their GPU memory is free."""
        started: dict[str, Running] = {}
        try:
            try:
                self._start_all(names, started, store, progress)
            except MeasureError as error:
                if self.layout_for(names) is self.layout:
                    raise
                progress(events.StartsRetriedAlone(str(error).partition(" Full log: ")[0]))
                self._may_overlap = False
                self._stop(started)
                while started:  # The next log must not tell of this start.
                    started.popitem()[1].process.log_path.unlink()
                self._start_all(names, started, store, progress)
            yield started
        finally:
            self._stop(started)

    def _start_all(
        self, names: Sequence[str], started: dict[str, Running], store: Store, progress: Progress
    ) -> None:
        """Each server is put in `started` as it begins."""
        layout = self.layout_for(names)
        launch_pids: set[int] = set()
        timeout_s = self._study.startup_timeout
        turns = Turns(timeout_s) if layout.placement == "swap" and len(names) > 1 else None
        copied_arms = {arm.mode_of for arm in self._study.arms.values()}
        groups = self._starting_groups(names, layout)
        # A plan that asks for `swap` gets its sleeps.
        may_stay_awake = layout.spare_gib < math.inf and len(groups) == 1 and self._study.placement == "auto"
        for group in groups:
            gpus = [gpu for name in group for gpu in layout.gpus[name]]
            pids_before = self.other_pids if self._head_start.has_servers else set(gpu_processes(gpus))
            for name in group:
                started[name] = self._start(name, layout, store, launch_pids, turns)
            self._head_start.stop()
            for server in as_they_are_ready([started[name] for name in group], timeout_s, progress):
                name = server.process.name
                if name in copied_arms:
                    self._modes[name] = server.engine.same_mode(server.process)
                if turns:
                    turns.awake.append(server)
                    # What a first sleep changes must be over before an arm's warm-up. The others of a
                    # single group can have theirs during the first one's.
                    if len(groups) > 1 or (name == names[0] and not may_stay_awake):
                        progress(events.ServerFallsAsleep(name))
                        turns.begin_sleep(server)
            for name in group:
                _claim_pids(started[name], pids_before, len(group) == 1 or layout.placement == "separate")
            if turns:
                turns.wait_for_sleepers()
        if turns and turns.awake:
            _begin_turns(turns, started[names[0]], layout, progress)

    def _stop(self, started: Mapping[str, Running]) -> None:
        for server in started.values():
            server.process.begin_stop()
        self._head_start.stop()
        for server in started.values():
            server.process.stop()
        for server in started.values():
            wait_until_released(server.gpus, server.own_pids or server.launch_pids)

    def _starting_groups(self, names: Sequence[str], layout: Layout) -> list[list[str]]:
        """The arms of a group start at once. One that copies another's mode starts in a later group."""
        if not layout.start_together:
            return [[name] for name in names]
        first = [name for name in names if not self._study.arms[name].mode_of]
        later = [name for name in names if name not in first]
        return [group for group in (first, later) if group]

    def _start(
        self, name: str, layout: Layout, store: Store, launch_pids: set[int], turns: Turns | None
    ) -> Running:
        folder = store.folder_of(name)
        command = self.command(name, layout)
        argv = [Path(command.argv[0]).name, *map(scrub, command.argv[1:])]
        env = {variable: scrub(value) for variable, value in command.env.items()}
        write_json(folder / "command.json", {"argv": argv, "env": env})
        _log.debug("The %s gets %s, with %s.", name, argv, env)
        engine = self._checked.arms[name].engine
        log = folder / "server.log"
        process = self._head_start.take(name, command, log)
        return Running(
            process or ServerProcess(name, command, log, engine.cause_of_death),
            engine,
            layout.gpus[name],
            launch_pids,
            turns=turns,
            withheld_kv_tokens=layout.withheld_kv_tokens.get(name, 0),
            reckoned_from=self._tenants[name].size if layout is self.layout.overlapped else None,
        )


def _begin_turns(turns: Turns, first: Running, layout: Layout, progress: Progress) -> None:
    """After a start at once. `first` is still awake only if the servers may stay so."""
    if first in turns.awake:
        if _free_gib(first) >= layout.spare_gib:
            turns.dissolve()
            return
        progress(events.ServerFallsAsleep(first.process.name))
        turns.begin_sleep(first)
        turns.wait_for_sleepers()
    if _free_gib(first) >= layout.waking_gib:
        turns.wake(first)
    else:
        turns.give_to(first)


def _free_gib(server: Running) -> float:
    free_gib, _ = server.gpus[0].memory_gib() or (0, 0)
    return free_gib


def _claim_pids(server: Running, pids_before: set[int], alone: bool) -> None:
    """In a container NVML may give the host's ids; then what appeared during the start is taken as ours."""
    on_gpu = gpu_processes(server.gpus).keys()
    known = on_gpu & server.process.pids()
    server.own_pids = known or (on_gpu - pids_before if alone else set())
    server.launch_pids |= known or on_gpu - pids_before
