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
from paircard.measure.launcher import Launcher
from paircard.measure.running import DYING_S, Running
from paircard.plan import Address, Arm, PairStudy
from paircard.preflight import Checked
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
from paircard_servers import GpuWatch, Snapshot, minimal_exchanges, scrub
from paircard_servers.engines import ServerWatch, final_metrics, identify, settings_in_metrics, snapshot

# The first request after a sleep finds the caches cold, and the first after an overload meets a long step.
_UNMEASURED = Request(0, "", "", "Count from one to twenty.", 8)
_IDLE_POLLS, _IDLE_POLL_S = 30, 0.03


def attached_endpoints(study: PairStudy, base: Path) -> dict[str, Endpoint]:
    """`base` is the plan's folder."""
    return {name: _endpoint(name, arm.address, base) for name, arm in study.arms.items() if arm.address}


def _endpoint(arm: str, server: Address, base: Path) -> Endpoint:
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
            seen |= {
                "gpu": watch.use,
                "compilations": running.engine.compilations(running.process.log(log_start)),
            }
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
    study: PairStudy,
    checked: Checked,
    names: Sequence[str],
    launcher: Launcher | None,
    store: Store,
    say: Callable[[str], None],
    base: Path | None = None,
) -> Iterator[dict[str, LiveArm]]:
    with contextlib.ExitStack() as stack:
        running = stack.enter_context(launcher.running(names, store, say)) if launcher else {}
        endpoints = {arm: server.process.endpoint for arm, server in running.items()} or attached_endpoints(
            study, base or Path()
        )
        arms = {}
        for name in reversed(names):  # The one that is awake at the end is then needed first.
            _woken(running.get(name))
            endpoints[name].announce_key(say)
            with _blaming(name, running.get(name)):
                settings = negotiate(
                    endpoints[name], _settings(study, name, endpoints[name]), study.traffic.load.timeout
                )
            arms[name] = LiveArm(name, endpoints[name], settings, running.get(name))
        arms = {name: arms[name] for name in names}
        for arm in arms.values():
            arm.settings = arm.settings.agreed_with(other.settings for other in arms.values())
            _woken(arm.running)
            with _blaming(arm.name, arm.running):
                _prove(arm, study, checked, store)
        if study.traffic.load.private:  # From here on, a log may quote a prompt in an error.
            for server in running.values():
                server.process.make_log_private(server.engine.compilation_pattern)
        yield arms
        for arm in arms.values():
            if text := final_metrics(arm.endpoint):
                write_file(
                    store.folder.path / arm_folder(arm.name, store.launch) / "metrics.txt",
                    scrub(text).encode(),
                )


def _woken(running: Running | None) -> bool:
    return bool(running and running.take_turn())


@contextlib.contextmanager
def _blaming(name: str, running: Running | None) -> Iterator[None]:
    try:
        yield
    except MeasureError as error:
        if running:
            running.process.check_alive("died on its first request", DYING_S)
        raise MeasureError(f"The {name} does not serve. {error}") from None


def _settings(study: PairStudy, name: str, endpoint: Endpoint) -> Settings:
    arm = study.arms[name]
    traffic = study.traffic
    if arm.draft_of:  # Only its pace matters, and it may have no chat template.
        return Settings(arm.model, "completions", replace(traffic.sampling, ignore_eos=True, stop=()))
    model = _served_name(name, arm, endpoint)
    return Settings(model, traffic.load.api, traffic.sampling, extra=traffic.load.body or None)


def _served_name(name: str, arm: Arm, endpoint: Endpoint) -> str:
    if arm.address is None:
        return arm.model
    served = served_models(endpoint, needed=not arm.address.model)
    if arm.address.model:
        return arm.address.model
    if served and arm.model not in [entry.id for entry in served]:
        return only_model(endpoint, served, f"set {name}.model in the plan").id
    return arm.model


def _prove(arm: LiveArm, study: PairStudy, checked: Checked, store: Store) -> None:
    """Saves what the server shows of itself, and its answers to a minimal request."""
    home = store.folder.path / arm_folder(arm.name, store.launch)
    running = arm.running
    server = identify(arm.endpoint)
    facts = checked.engine_facts(study.arms[arm.name], running.engine if running else server.engine)
    write_json(home / "config.json", ConfigFile(server.config, facts))
    write_json(
        home / "minimal.json",
        MinimalFile(minimal_exchanges(arm.endpoint, arm.settings, study.traffic.load.timeout)),
    )
    counters = snapshot(arm.endpoint)
    store.note(
        Ready(
            launch=store.launch,
            arm=arm.name,
            engine_version=server.version,
            simulated=server.simulated,
            settings=replace(arm.settings, model=scrub(arm.settings.model)),
            kv_tokens=counters.kv_tokens if counters else None,
            gpus=[gpu.label for gpu in running.gpus] if running else None,
            log=running.startup_facts() if running else None,
            proxy=arm.endpoint.proxy.url if arm.endpoint.proxy else None,
            settings_in_metrics=settings_in_metrics(arm.endpoint),
        )
    )
