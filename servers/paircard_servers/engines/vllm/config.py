"""What a running server says of itself: its version and its effective configuration."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers.engines.llama import llama_config, llama_version
from paircard_servers.scrubbing import scrub

Config = dict[str, Any]

# The reply also holds the environment, tokens and free-form settings, so only these parts are kept.
_SECTIONS = (
    "model",
    "cache",
    "parallel",
    "scheduler",
    "speculative",
    "compilation",
    "attention",
    "kernel",
    "device",
)
_LEFT_OUT = re.compile(
    r"hf_token|secret|password|api_key|_(ip|addr|port|port_list|dir|path)$|^_|overrides|runtime_env"
    r"|^(target|draft)_\w+_config$|compilation_time$|served_model_name|assigned_physical_gpu_ids"
)
_DRAFT_FIELDS = ("model", "revision", "max_model_len", "dtype")
_GRAPH_MODES = {
    "0": "NONE",
    "1": "PIECEWISE",
    "2": "FULL",
    "[2, 0]": "FULL_DECODE_ONLY",
    "[2, 1]": "FULL_AND_PIECEWISE",
}


def _get_object(endpoint: Endpoint, route: str, timeout: float) -> dict[str, Any]:
    """Empty however the server lacks the route: some gateways just drop the connection."""
    try:
        status, body = endpoint.get(route, timeout)
        return msgspec.json.decode(body, type=dict[str, Any]) if status == 200 else {}
    except (MeasureError, ValueError, RecursionError):
        return {}


def engine_version(endpoint: Endpoint) -> tuple[str | None, bool]:
    """The version, and whether the server is the simulator."""
    reply = _get_object(endpoint, "/version", 10)
    version = reply.get("version")
    if not isinstance(version, str):
        version = llama_version(_get_object(endpoint, "/props", 10))
    return version, reply.get("simulated") is True


def effective_config(endpoint: Endpoint) -> Config | None:
    # The first call surveys the whole machine, which takes a while.
    if info := _get_object(endpoint, "/server_info?config_format=json", 120):
        return parse_config(info)
    props = _get_object(endpoint, "/props", 10)
    return llama_config(props, _get_object(endpoint, "/v1/models", 10)) if props else None


def parse_config(info: dict[str, Any]) -> Config | None:
    """Flat, with keys such as `scheduler.async_scheduling`."""
    whole = info.get("vllm_config")
    if not isinstance(whole, dict):
        return None
    config: Config = {}
    for section in _SECTIONS:
        if isinstance(values := whole.get(f"{section}_config"), dict):
            config.update(_flatten(section, values))
    speculation = whole.get("speculative_config")
    if isinstance(speculation, dict) and isinstance(draft := speculation.get("draft_model_config"), dict):
        config.update(_flatten("speculative.draft", {name: draft.get(name) for name in _DRAFT_FIELDS}))
    if (mode := str(config.get("compilation.cudagraph_mode"))) in _GRAPH_MODES:
        config["compilation.cudagraph_mode"] = _GRAPH_MODES[mode]
    if isinstance(system := info.get("system_env"), dict) and system.get("nvidia_gpu_models"):
        config["system.gpus"] = re.findall(r"GPU \d+: *(.*\S)", str(system["nvidia_gpu_models"])) or [
            str(system["nvidia_gpu_models"])
        ]
    return config


def _flatten(prefix: str, values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if _LEFT_OUT.search(name):
            continue
        if isinstance(value, dict):
            yield from _flatten(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", scrub(value) if isinstance(value, str) else value


def model_identity(name: str) -> tuple[str, str | None]:
    """A model's id and commit. Offline, vLLM reports the path of a snapshot in place of the id."""
    found = re.search(r"models--([^/]+)/snapshots/([0-9a-f]{40})", name)
    return (found[1].replace("--", "/"), found[2]) if found else (name.rstrip("/"), None)
