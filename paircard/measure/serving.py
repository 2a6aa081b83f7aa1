"""Bringing a pair's arms into service: started or attached, agreed on their requests, and proven."""

import contextlib
import importlib
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from paircard.evidence import ConfigFile, MinimalFile, Ready, Store, write_file, write_json
from paircard.measure.arms import LiveArm
from paircard.measure.launching.launcher import Launcher
from paircard.measure.launching.running import DYING_S, Running
from paircard.plan import Address, Arm, PairStudy
from paircard.preflight import (
    AskedModels,
    Checked,
    base_names_of,
    newly_ignored,
    require_applied,
    require_same_adapters,
    unknown_models_note,
    with_adapters,
)
from paircard.progress import Progress, events
from paircard_loadgen import (
    Endpoint,
    InputError,
    MeasureError,
    ServedModel,
    Settings,
    negotiate,
    only_model,
    served_models,
)
from paircard_servers import minimal_exchanges, scrub
from paircard_servers.engines import (
    Identity,
    final_metrics,
    identify,
    known_extra_fields,
    settings_in_metrics,
    snapshot,
)

_log = logging.getLogger(__name__)
# These are slow to load, and are first needed once the servers are up.
_LOADED_DURING_A_START = ("openai", "scipy.special")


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


@contextlib.contextmanager
def serving(
    study: PairStudy,
    checked: Checked,
    names: Sequence[str],
    launcher: Launcher | None,
    store: Store,
    progress: Progress,
    base: Path = Path(),
) -> Iterator[dict[str, LiveArm]]:
    """The named arms serve within the block. Without a launcher they are attached to."""
    with contextlib.ExitStack() as stack:
        # The servers are stopped before these threads are waited for, which ends any request to them.
        threads = stack.enter_context(ThreadPoolExecutor())
        running: dict[str, Running] = {}
        if launcher:
            threads.map(importlib.import_module, _LOADED_DURING_A_START)
            running = stack.enter_context(launcher.running(names, store, progress))
        endpoints = {name: server.process.endpoint for name, server in running.items()}
        # A server takes seconds to show its configuration. One that is known to answer is asked now.
        identities = {name: threads.submit(identify, endpoint) for name, endpoint in endpoints.items()}
        endpoints = endpoints or attached_endpoints(study, base)
        asked = AskedModels.of(checked.prompts.values())
        contacted = {}
        for name in reversed(names):  # The one that is awake at the end is then needed first.
            endpoints[name].announce_key(lambda text: progress(events.Notice(text)))
            with _first_requests(name, running.get(name)):
                contacted[name] = _negotiated(study, name, endpoints[name], asked)
        serving_target = {name: contacted[name] for name in names if not study.arms[name].draft_of}
        require_same_adapters(asked, {name: settings.adapters for name, settings in serving_target.items()})
        unknown = Counter[str]()
        if settings := next(iter(serving_target.values()), None):
            served_names = {other.model for other in serving_target.values()}
            if unknown := asked.unknown_in_rows(settings, base_names_of(study) | served_names):
                progress(
                    events.Notice(unknown_models_note(unknown, settings, not study.traffic.load.private))
                )
        identities = identities or {name: threads.submit(identify, endpoints[name]) for name in endpoints}
        arms = {}
        for name in names:
            settings = contacted[name].agreed_with(contacted.values())
            arms[name] = LiveArm(name, endpoints[name], settings, running.get(name))
            with _first_requests(name, running.get(name)):
                _save_minimal_exchanges(arms[name], store, study.traffic.load.timeout)
        servers = {name: identity.result() for name, identity in identities.items()}
        require_applied(study, checked.prompts, newly_ignored(servers))
        for name in names:
            _note_ready(arms[name], servers[name], study, checked, store, unknown.total())
        if study.traffic.load.private:  # From here on, a log may quote a prompt in an error.
            for server in running.values():
                server.process.make_log_private(server.engine.compilation_pattern)
        yield arms
        for arm in arms.values():
            if metrics := final_metrics(arm.endpoint):
                write_file(store.folder_of(arm.name) / "metrics.txt", scrub(metrics).encode())


@contextlib.contextmanager
def _first_requests(name: str, running: Running | None) -> Iterator[None]:
    """The server is awake within the block, and a failure there names its arm."""
    if running:
        running.wake()
    try:
        yield
    except MeasureError as error:
        if running:
            running.process.check_alive("died on its first request", DYING_S)
        raise MeasureError(f"The {name} does not serve. {error}") from None


def _negotiated(study: PairStudy, name: str, endpoint: Endpoint, asked: AskedModels) -> Settings:
    """A pair asks for token ids, so the handshake does too: an engine may refuse another's field for them."""
    arm = study.arms[name]
    timeout_s = study.traffic.load.timeout
    served = served_models(endpoint, needed=bool(arm.address and not arm.address.model))
    wanted = replace(_settings(study, name, endpoint, asked.choices(served)), token_ids=True)
    fields = known_extra_fields(wanted.api, served)
    settings = replace(negotiate(endpoint, wanted, timeout_s, fields), token_ids=False)
    if arm.draft_of:
        return settings
    return with_adapters(endpoint, settings, served, asked, timeout_s, base_names_of(study))


def _settings(study: PairStudy, name: str, endpoint: Endpoint, served: list[ServedModel]) -> Settings:
    arm = study.arms[name]
    traffic = study.traffic
    if arm.draft_of:  # Only its pace matters, and it may have no chat template.
        return Settings(arm.model, "completions", replace(traffic.sampling, ignore_eos=True, stop=()))
    model = _served_name(name, arm, endpoint, served)
    return Settings(model, traffic.load.api, traffic.sampling, extra=traffic.load.body or None)


def _served_name(name: str, arm: Arm, endpoint: Endpoint, served: list[ServedModel]) -> str:
    if arm.address is None:
        return arm.model
    if arm.address.model:
        return arm.address.model
    if served and arm.model not in [entry.id for entry in served]:
        return only_model(endpoint, served, f"set {name}.model in the plan").id
    return arm.model


def _save_minimal_exchanges(arm: LiveArm, store: Store, timeout_s: float) -> None:
    exchanges = minimal_exchanges(arm.endpoint, arm.settings, timeout_s)
    write_json(store.folder_of(arm.name) / "minimal.json", MinimalFile(exchanges))


def _note_ready(
    arm: LiveArm, server: Identity, study: PairStudy, checked: Checked, store: Store, unknown_rows: int
) -> None:
    """Saves what the server shows of itself."""
    running = arm.running
    _log.debug("The %s is %s %s.", arm.name, server.engine.name, server.version)
    arm.engine = running.engine if running else server.engine
    facts = checked.engine_facts(arm.name, study.arms[arm.name], arm.engine)
    arm.forgets = facts.forgets
    write_json(store.folder_of(arm.name) / "config.json", ConfigFile(server.config, facts))
    counters = snapshot(arm.endpoint)
    adapters = {name: scrub(model) for name, model in arm.settings.adapters.items()}
    store.note(
        Ready(
            launch=store.launch,
            arm=arm.name,
            engine_version=server.version,
            simulated=server.simulated,
            settings=replace(arm.settings, model=scrub(arm.settings.model), adapters=adapters),
            kv_tokens=counters.kv_tokens if counters else None,
            gpus=[gpu.label for gpu in running.gpus] if running else None,
            log=running.startup_facts() if running else None,
            proxy=arm.endpoint.proxy.url if arm.endpoint.proxy else None,
            settings_in_metrics=settings_in_metrics(arm.endpoint),
            rows_of_unknown_models=unknown_rows,
        )
    )
