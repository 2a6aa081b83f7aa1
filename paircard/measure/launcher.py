"""Starting and stopping the servers of a plan."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from paircard.evidence import Store, arm_folder, write_json
from paircard.measure.kv_demand import kv_demand
from paircard.measure.placement import Footprint, Layout, lay_out
from paircard.measure.starting import wait_until_ready
from paircard.measure.turns import Turns
from paircard.plan import Plan
from paircard.preflight import Checked
from paircard_loadgen import InputError
from paircard_servers import (
    LAUNCHED,
    Command,
    Gpu,
    ServerProcess,
    Serving,
    StartupFacts,
    free_host_gib,
    gpu_processes,
    local_hardware,
    scrub,
    visible_gpus,
    wait_until_released,
)


@dataclass
class Running:
    process: ServerProcess
    gpus: list[Gpu]
    # As NVML numbers them: all of this launch's processes, and this server's if that can be told.
    launch_pids: set[int]
    own_pids: set[int]
    # Where the servers of a launch have the GPU in turn.
    turns: Turns | None = None
    withheld_kv_tokens: int | None = 0

    def startup_facts(self) -> StartupFacts:
        facts = LAUNCHED.startup_facts(self.process.log())
        return replace(facts, withheld_kv_tokens=self.withheld_kv_tokens)


def _layout(plan: Plan, checked: Checked, placement: str) -> Layout:
    gpus = visible_gpus()
    size = Footprint(None)
    if gpus:
        size = Footprint.of(plan, checked.serving, kv_demand(plan, checked.prompts))
    env = {**os.environ, **plan.engine.env}
    default_share = LAUNCHED.default_memory_share(checked.installation, env)
    if not gpus and env.get("CUDA_VISIBLE_DEVICES") == "":  # The user has hidden every GPU.
        default_share = None
    return lay_out(plan, placement, gpus, size, free_host_gib(), default_share)


def placement_here(plan: Plan, checked: Checked) -> str | None:
    """The one that a run on this machine would get. None if the plan seems meant for another machine."""
    if plan.attached or plan.engine.placement != "auto":
        return "attached" if plan.attached else plan.engine.placement
    with contextlib.suppress(InputError):
        return _layout(plan, checked, "auto").placement if visible_gpus() else None
    return None


class Launcher:
    def __init__(self, plan: Plan, checked: Checked, placement: str) -> None:
        if checked.installation is None:
            raise InputError(
                f"{LAUNCHED.name} is not installed for {plan.engine.python or 'this Python'}. Install it "
                f"({LAUNCHED.install_command}), set engine.python to an interpreter that has it, "
                "or attach with [baseline] and [candidate]."
            )
        self._plan, self._installation = plan, checked.installation
        self._checkpoints, self._args = dict(checked.serving.checkpoints), checked.serving.args
        self.layout = _layout(plan, checked, placement)
        self.version = checked.installation.version
        self.hardware = local_hardware(self.layout.gpus["candidate"])
        models = {tuple(local_hardware(own).gpus) for own in self.layout.gpus.values()}
        if len(models) > 1:
            raise InputError(
                f"The arms would get different GPUs ({sorted(models)}). Set CUDA_VISIBLE_DEVICES."
            )
        # What the candidate's engine chose by itself: the flags and variables that force it on another arm.
        self._mode: Command | None = None

    def command(self, arm: str) -> Command:
        plan, checkpoints = self._plan, self._checkpoints
        if arm == "draft":
            checkpoints = checkpoints | {"target": checkpoints.get("draft") or checkpoints["head"]}
        mode = self._mode if self._mode and arm in ("control", "draft") else Command([])
        speculation = plan.speculation if arm == "candidate" and plan.speculates else None
        serving = Serving(
            plan.target.model, checkpoints, [*self._args, *self.layout.args, *mode.argv], speculation
        )
        serving = serving._replace(counts_cached=any(map(plan.shares_prefixes, plan.played)))
        base = LAUNCHED.command(serving, self._installation)
        env = {**plan.engine.env, **base.env, **mode.env}
        if gpus := self.layout.gpus[arm]:
            env |= {
                "CUDA_VISIBLE_DEVICES": ",".join(g.label for g in gpus),
                "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
            }
        return Command(base.argv, env, base.lock)

    @contextlib.contextmanager
    def running(
        self, arms: Sequence[str], store: Store, say: Callable[[str], None]
    ) -> Iterator[dict[str, Running]]:
        """However the block is left, the servers are gone and their GPU memory is free."""
        started: dict[str, Running] = {}
        launch_pids: set[int] = set()
        groups = [[arm] for arm in arms]
        if self.layout.start_together:  # The further arms need to know the candidate's mode first.
            groups = [group for group in (list(arms[:2]), list(arms[2:])) if group]
        timeout_s = self._plan.engine.startup_timeout
        turns = Turns(timeout_s) if self.layout.placement == "swap" and len(arms) > 1 else None
        try:
            for group in groups:
                gpus = [gpu for arm in group for gpu in self.layout.gpus[arm]]
                before = gpu_processes(gpus).keys()
                for arm in group:
                    process = self._start(arm, store)
                    withheld = self.layout.withheld_kv_tokens.get(arm, 0)
                    started[arm] = Running(
                        process, self.layout.gpus[arm], launch_pids, set(), turns, withheld
                    )
                wait_until_ready([started[arm].process for arm in group], timeout_s, say)
                for arm in group:
                    _claim_pids(started[arm], set(before), alone=len(group) == 1 or self._apart)
                if "candidate" in group and len(self._plan.arms) > 2:
                    self._mode = LAUNCHED.same_mode(started["candidate"].process)
                if turns:  # The last one too: what a first sleep changes must be over before the warm-up.
                    say(f"  {group[0]}: going to sleep.")
                    turns.put_to_sleep(started[group[0]].process)
            yield started
        finally:
            for server in started.values():
                server.process.begin_stop()
            for server in started.values():
                server.process.stop()
                wait_until_released(server.gpus, server.own_pids)

    @property
    def _apart(self) -> bool:
        return self.layout.placement == "separate"

    def _start(self, arm: str, store: Store) -> ServerProcess:
        home, command = store.folder.path / arm_folder(arm, store.launch), self.command(arm)
        argv = [Path(command.argv[0]).name, *map(scrub, command.argv[1:])]
        write_json(
            home / "command.json", {"argv": argv, "env": {k: scrub(v) for k, v in command.env.items()}}
        )
        return ServerProcess(arm, command, home / "server.log", LAUNCHED.cause_of_death)


def _claim_pids(server: Running, before: set[int], alone: bool) -> None:
    """In a container NVML may give the host's ids; then what appeared during the start is taken as ours."""
    on_gpu = gpu_processes(server.gpus).keys()
    known = on_gpu & server.process.pids()
    server.own_pids = known or (on_gpu - before if alone else set())
    server.launch_pids |= known or on_gpu - before
