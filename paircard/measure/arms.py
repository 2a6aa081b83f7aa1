"""A server as the study meets it: proven with a minimal request, then given loads."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from paircard.evidence import (
    WITHHELD,
    ConfigFile,
    MinimalFile,
    Place,
    Played,
    Ready,
    Store,
    arm_folder,
    write_file,
    write_json,
)
from paircard.measure.launcher import Launcher, Running
from paircard.plan import Attached, Plan
from paircard_loadgen import (
    Endpoint,
    Fleet,
    InputError,
    Load,
    MeasureError,
    Record,
    Request,
    Settings,
    Shape,
    Sink,
    negotiate,
    only_model,
    served_models,
)
from paircard_servers import (
    GpuWatch,
    compilations,
    effective_config,
    engine_version,
    metrics_text,
    minimal_exchanges,
    scrub,
    snapshot,
    startup_facts,
)

_TOP_LOGPROBS = 5
# vLLM reports a dead engine to its clients a few seconds before the process exits.
_DYING_S = 10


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
    running: Running | None
    plan: Plan

    def play(
        self, store: Store, fleet: Fleet, place: Place, requests: Sequence[Request], salt: str
    ) -> tuple[Played, list[Record]]:
        """One load, with the counters, the log and the GPU watched around it."""
        settings = replace(self.settings, cache_salt=salt, token_ids=place.phase in ("answers", "repeat"))
        if (place.phase, self.name) == ("answers", "baseline"):
            settings = replace(settings, top_logprobs=_TOP_LOGPROBS)
        running, records, planned = self.running, list[Record](), self.plan.load
        # The arms of a round share its number, and with it their arrival times.
        seed = self.plan.sampling.seed + place.round
        shape = Shape(place.concurrency, place.rate, planned.arrival, planned.burstiness, seed)
        log_start = running.process.log_path.stat().st_size if running else 0
        watch = GpuWatch(running.gpus, running.own_pids, running.launch_pids) if running else None
        before = snapshot(self.endpoint)
        with store.recorder(place) as save, watch or contextlib.nullcontext():

            def on_record(record: Record) -> None:
                save(record)
                records.append(record)

            timing = fleet.play(
                Load(self.endpoint, settings, requests, shape, planned.timeout), Sink(on_record)
            )
        after = snapshot(self.endpoint)
        if failures := [record for record in records if record.error]:
            self._require_alive()
        if place.phase == "warmup" and len(failures) == len(requests):
            said = WITHHELD if planned.private else failures[0].message
            raise MeasureError(
                f"The {self.name} failed every warm-up request of {place.cell} ({failures[0].error}: "
                f"{said}). Check that the workload fits its context, and load.timeout."
            )
        compiled = compilations(running.process.log(log_start)) if running else None
        played = Played(place, timing, before, after, watch.use if watch else None, compiled)
        store.note(played)
        return played, records

    def _require_alive(self) -> None:
        """A dead server's failures are no measurement of anything."""
        try:
            healthy = self.endpoint.get("/health")[0] < 500
        except MeasureError:
            healthy = False
        if self.running:
            try:
                self.running.process.check_alive("died", 0 if healthy else _DYING_S)
            except MeasureError:
                if not self.plan.load.private:
                    raise
                raise MeasureError(
                    f"The {self.name} server died, and its last words may be private. To see them, run "
                    "without load.private."
                ) from None
        if not healthy:
            raise MeasureError(
                f"The {self.name} at {self.endpoint.url} stopped answering. Restart it and --resume."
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
        once_stopped = stack.enter_context(contextlib.ExitStack())
        running = stack.enter_context(launcher.running(names, store, say)) if launcher else {}
        endpoints = {arm: server.process.endpoint for arm, server in running.items()} or attached_endpoints(
            plan, base or Path()
        )
        arms = {}
        for name in names:
            with _blaming(name, running.get(name)):
                settings = negotiate(
                    endpoints[name], _settings(plan, name, endpoints[name]), plan.load.timeout
                )
            arms[name] = LiveArm(name, endpoints[name], settings, running.get(name), plan)
        dialect = min(arm.settings.dialect for arm in arms.values())
        for arm in arms.values():
            arm.settings = replace(arm.settings, dialect=dialect)
            with _blaming(arm.name, arm.running):
                _prove(arm, store)
        if plan.load.private:  # From here on, a log may quote a prompt in an error.
            for log in (server.process.log_path for server in running.values()):
                once_stopped.callback(os.truncate, log, log.stat().st_size)
        yield arms
        for arm in arms.values():
            if text := metrics_text(arm.endpoint):
                kept = [
                    line for line in text.splitlines() if line.startswith("vllm:") and "_bucket{" not in line
                ]
                path = store.folder.path / arm_folder(arm.name, store.launch) / "metrics.txt"
                write_file(path, scrub("\n".join([*kept, ""])).encode())


@contextlib.contextmanager
def _blaming(name: str, running: Running | None) -> Iterator[None]:
    try:
        yield
    except MeasureError as error:
        if running:
            running.process.check_alive("died on its first request", _DYING_S)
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


def _prove(arm: LiveArm, store: Store) -> None:
    home, running = store.folder.path / arm_folder(arm.name, store.launch), arm.running
    write_json(home / "config.json", ConfigFile(effective_config(arm.endpoint)))
    write_json(
        home / "minimal.json",
        MinimalFile(minimal_exchanges(arm.endpoint, arm.settings, arm.plan.load.timeout)),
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
            log=startup_facts(running.process.log()) if running else None,
            proxy=arm.endpoint.proxy.url if arm.endpoint.proxy else None,
        )
    )
