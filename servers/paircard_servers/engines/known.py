"""The engines that paircard knows, and questions for a server of any of them."""

from typing import Any

from paircard_loadgen import Endpoint
from paircard_servers.engines.interface import Config, Engine, LaunchableEngine
from paircard_servers.engines.llama import Llama
from paircard_servers.engines.vllm.engine import Vllm

# The engine that a plan launches.
LAUNCHED: LaunchableEngine = Vllm()
ENGINES: tuple[Engine, ...] = (LAUNCHED, Llama())


def recognise(label: object) -> Engine:
    """By a version, or by a configuration's `engine`. The launched engine leaves its name out of both."""
    return next((engine for engine in ENGINES if str(label).startswith(engine.name)), LAUNCHED)


def engine_version(endpoint: Endpoint) -> tuple[str | None, bool]:
    """The version, and whether the server is the simulator."""
    return next(filter(None, (engine.version(endpoint) for engine in ENGINES)), (None, False))


def effective_config(endpoint: Endpoint) -> Config | None:
    configs = (engine.configuration(endpoint) for engine in ENGINES)
    return next((config for config in configs if config is not None), None)


def count_tokens(endpoint: Endpoint, body: dict[str, Any]) -> int | None:
    return next(filter(None, (engine.count_tokens(endpoint, body) for engine in ENGINES)), None)
