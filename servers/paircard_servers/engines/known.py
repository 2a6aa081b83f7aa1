"""The engines that paircard knows, and questions for a server of any of them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from paircard_loadgen import Endpoint, ExtraFields, ServedModel, unknown_choice
from paircard_servers.default_engine import DEFAULT_ENGINE
from paircard_servers.engines.command_line import Deployment, SecretNames, ServiceChoice
from paircard_servers.engines.interface import Engine, LaunchableEngine
from paircard_servers.engines.llama import Llama
from paircard_servers.engines.sglang.engine import Sglang
from paircard_servers.engines.vllm.engine import Vllm
from paircard_servers.facts import Config

_LAUNCHABLE: dict[str, LaunchableEngine] = {"vllm": Vllm(), "sglang": Sglang()}
ENGINES: tuple[Engine, ...] = (*_LAUNCHABLE.values(), Llama())


class Identity(NamedTuple):
    """What a running server shows of itself."""

    engine: Engine
    version: str | None
    simulated: bool
    config: Config | None


def engine_named(name: str | None) -> LaunchableEngine:
    if name and name not in _LAUNCHABLE:
        raise unknown_choice("engine.name", name, list(_LAUNCHABLE), " To judge any other, attach to it.")
    return _LAUNCHABLE[name or DEFAULT_ENGINE]


def read_deployment(
    text: str, read_file: Callable[[Path], str], path: Path, choice: ServiceChoice, secret_names: SecretNames
) -> Deployment:
    """Reads a deployment of any engine that can be launched. Relative paths begin beside `path`."""
    from paircard_servers.engines.deployment import DeploymentFile  # Only `init` needs all that.

    command_lines = {name: engine.command_line() for name, engine in _LAUNCHABLE.items()}
    file = DeploymentFile(command_lines, lambda name: read_file(path.parent / name), path)
    deployment = file.read(text, choice, secret_names)
    return deployment._replace(engine=None) if deployment.engine == DEFAULT_ENGINE else deployment


def known_extra_fields(api: str = "chat", served: Sequence[ServedModel] = ()) -> list[ExtraFields]:
    """The handshake offers these in turn, since a gateway may hide which engine answers.

    Those of the engine that owns the served models come first.
    """
    owners = [model.owned_by for model in served if model.owned_by]
    likeliest_first = sorted(ENGINES, key=lambda engine: engine.model_owner not in owners)
    return [engine.extra_fields_for(api) for engine in likeliest_first]


def adapter_model(adapter: ServedModel) -> str:
    owners = (engine for engine in ENGINES if engine.model_owner == adapter.owned_by)
    return next(owners, Engine()).adapter_model(adapter)


def identify(endpoint: Endpoint) -> Identity:
    """A server that shows neither a version nor a configuration is of an unknown engine."""
    for engine in ENGINES:
        version = engine.version(endpoint)
        config = engine.configuration(endpoint)
        if version or config is not None:
            number, simulated = version or (None, False)
            return Identity(engine, number, simulated, config)
    return Identity(Engine(), None, False, None)


def count_tokens(endpoint: Endpoint, body: dict[str, Any]) -> int | None:
    ways = dict.fromkeys(engine.count_tokens for engine in ENGINES)  # Engines may share one.
    return next(filter(None, (count(endpoint, body) for count in ways)), None)
