"""A server as the study meets it: proven with a minimal request, then given loads."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from paircard.evidence import (
    WITHHELD,
    ConfigFile,
    MinimalFile,
    Ready,
    Store,
    arm_folder,
    write_file,
    write_json,
)
from paircard.measure.launcher import Launcher, Running
from paircard.measure.turns import DYING_S
from paircard.plan import Attached, Plan
from paircard_loadgen import (
    DEFAULT_TIMEOUT_S,
    Endpoint,
    InputError,
    Load,
    MeasureError,
    Record,
    Request,
    Settings,
    negotiate,
    only_model,
    records_of,
    served_models,
)
from paircard_servers import (
    LAUNCHED,
    GpuWatch,
    ServerWatch,
    Snapshot,
    effective_config,
    engine_version,
    final_metrics,
    minimal_exchanges,
    scrub,
    settings_in_metrics,
    snapshot,
)

# The first request after a sleep finds the caches cold, and the first after an overload meets a long step.
_UNMEASURED = Request(0, "", "", "Count from one to twenty.", 8)
_IDLE_POLLS, _IDLE_POLL_S = 30, 0.03


def attached_endpoints(plan: Plan, base: Path) -> dict[str, Endpoint]:
    """`base` is the plan's folder."""
    servers = {"baseline": plan.baseline, "candidate": plan.candidate}
    return {arm: _endpoint(arm, server, base) for arm, server in servers.items() if server}


def _endpoint(arm: str, server: Attached, base: Path) -> Endpoint:
    def variable(name: str) -> str:
        if not (value := os.environ.get(name, "").strip()):
            raise InputError(f"The environment variable {name} is empty or not set. Export it.")
        return value

    try:
        return Endpoint(
            server.url,
            os.environ.get("OPENAI_API_KEY"),
            {header: variable(name) for header, name in server.headers_env.items()},
            base / Path(server.ca_file).expanduser() if server.ca_file else None,
            variable(server.proxy_env) if server.proxy_env else server.proxy,
        )
    except InputError as error:
        raise InputError(f"[{arm}]: {error}") from None


@dataclass
class LiveArm:
    name: str
    endpoint: Endpoint
    settings: Settings
    # None for a server that paircard did not start.
    running: Running | None = None
    # A pair's arms are watched and must keep serving. A bench's endpoint only gets its load.
    watched: bool = True
    # Whether its queue and its KV use are read during a load.
    gauged: bool = False

    def take_turn(self) -> None:
        """Where the arms have the GPU in turn, it is this one's from now on."""
        if _woken(self.running):
            self.settle()

    def settle(self, timeout_s: float = DEFAULT_TIMEOUT_S) -> None:
        """Waits for one unmeasured reply, which comes only after what the server was still busy with."""
        records_of(Load(self.endpoint, self.settings, [_UNMEASURED], timeout_s=timeout_s))

    @contextlib.contextmanager
    def watching(self, hangs_up: bool = False) -> Iterator[dict[str, Any]]:
        """Once the block has ended, the dict holds what counters, log and GPU showed, as fields of Played."""
        seen: dict[str, Any] = {"before": snapshot(self.endpoint)} if self.watched else {}
        if running := self.running:
            log_start = running.process.log_path.stat().st_size
            with GpuWatch(running.gpus, running.own_pids, running.launch_pids) as watch:
                yield seen
            seen |= {"gpu": watch.use, "compilations": LAUNCHED.compilations(running.process.log(log_start))}
        elif self.gauged:
            with ServerWatch(self.endpoint) as gauges:
                yield seen
            seen["server"] = gauges.states
        else:
            yield seen
        seen["after"] = (self._once_idle() if hangs_up else snapshot(self.endpoint)) if self.watched else None

    def _once_idle(self) -> Snapshot | None:
        """The counters when they stand still. A server takes a moment to notice that the client hung up."""
        earlier = snapshot(self.endpoint)
        for _ in range(_IDLE_POLLS if earlier else 0):
            time.sleep(_IDLE_POLL_S)
            if (later := snapshot(self.endpoint)) in (None, earlier):
                break
            earlier = later
        return earlier

    def require_serving(self, fatal: Record | None, private: bool) -> None:
        """A dead server's failures are no measurement. `fatal` is from a warm-up that failed altogether."""
        try:
            healthy = self.endpoint.get("/health")[0] < 500
        except MeasureError:
            healthy = False
        try:
            if self.running:
                self.running.process.check_alive("died", 0 if healthy else DYING_S)
        except MeasureError as error:
            withheld = f"The {self.name} server died. To see its last words, run without load.private."
            raise MeasureError(withheld) if private else error from None
        if not healthy:
            raise MeasureError(
                f"The {self.name} at {self.endpoint.url} stopped answering. Restart it and --resume."
            )
        if fatal:
            raise MeasureError(
                f"The {self.name} failed every request of a warm-up ({fatal.error}: "
                f"{WITHHELD if private else fatal.message}). Check its context length, and load.timeout."
            )


@contextlib.contextmanager
def serving(
    plan: Plan,
    names: Sequence[str],
    launcher: Launcher | None,
    store: Store,
    say: Callable[[str], None],
    base: Path | None = None,
) -> Iterator[dict[str, LiveArm]]:
    with contextlib.ExitStack() as stack:
        running = stack.enter_context(launcher.running(names, store, say)) if launcher else {}
        endpoints = {arm: server.process.endpoint for arm, server in running.items()} or attached_endpoints(
            plan, base or Path()
        )
        arms = {}
        for name in reversed(names):  # The one that is awake at the end is then needed first.
            _woken(running.get(name))
            endpoints[name].announce_key(say)
            with _blaming(name, running.get(name)):
                settings = negotiate(
                    endpoints[name], _settings(plan, name, endpoints[name]), plan.load.timeout
                )
            arms[name] = LiveArm(name, endpoints[name], settings, running.get(name))
        arms = {name: arms[name] for name in names}
        for arm in arms.values():
            arm.settings = arm.settings.agreed_with(other.settings for other in arms.values())
            _woken(arm.running)
            with _blaming(arm.name, arm.running):
                _prove(arm, store, plan.load.timeout)
        if plan.load.private:  # From here on, a log may quote a prompt in an error.
            for server in running.values():
                server.process.make_log_private(LAUNCHED.compilation_pattern)
        yield arms
        for arm in arms.values():
            if text := final_metrics(arm.endpoint):
                write_file(
                    store.folder.path / arm_folder(arm.name, store.launch) / "metrics.txt",
                    scrub(text).encode(),
                )


def _woken(running: Running | None) -> bool:
    return bool(running and running.turns and running.turns.give_to(running.process))


@contextlib.contextmanager
def _blaming(name: str, running: Running | None) -> Iterator[None]:
    try:
        yield
    except MeasureError as error:
        if running:
            running.process.check_alive("died on its first request", DYING_S)
        raise MeasureError(f"The {name} does not serve. {error}") from None


def _settings(plan: Plan, name: str, endpoint: Endpoint) -> Settings:
    model = plan.target.model
    if name == "draft":  # Only its pace matters, and it may have no chat template.
        return Settings(model, "completions", replace(plan.sampling, ignore_eos=True, stop=()))
    if attached := plan.baseline if name == "baseline" else plan.candidate:
        served = served_models(endpoint, needed=not attached.model)
        if attached.model:
            model = attached.model
        elif served and model not in [entry.id for entry in served]:
            model = only_model(endpoint, served, f"set {name}.model in the plan").id
    return Settings(model, plan.load.api, plan.sampling, extra=plan.load.body or None)


def _prove(arm: LiveArm, store: Store, timeout_s: float) -> None:
    home, running = store.folder.path / arm_folder(arm.name, store.launch), arm.running
    write_json(home / "config.json", ConfigFile(effective_config(arm.endpoint)))
    write_json(
        home / "minimal.json",
        MinimalFile(minimal_exchanges(arm.endpoint, arm.settings, timeout_s)),
    )
    version, simulated = engine_version(arm.endpoint)
    counters = snapshot(arm.endpoint)
    store.note(
        Ready(
            launch=store.launch,
            arm=arm.name,
            engine_version=version,
            simulated=simulated,
            settings=replace(arm.settings, model=scrub(arm.settings.model)),
            kv_tokens=counters.kv_tokens if counters else None,
            gpus=[gpu.label for gpu in running.gpus] if running else None,
            log=running.startup_facts() if running else None,
            proxy=arm.endpoint.proxy.url if arm.endpoint.proxy else None,
            settings_in_metrics=settings_in_metrics(arm.endpoint),
        )
    )
