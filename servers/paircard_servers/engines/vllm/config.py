"""vLLM's reply to /server_info, as a configuration that is safe to save."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from paircard_loadgen import without_secrets
from paircard_servers.facts import Config
from paircard_servers.scrubbing import scrub

# The reply also holds the environment, tokens and free-form settings, so only these parts are kept.
_SECTIONS = (
    "model", "cache", "parallel", "scheduler", "speculative", "compilation", "attention", "kernel", "device",
    "mamba", "offload", "lora", "load", "kv_transfer", "structured_outputs", "additional",
)  # fmt: skip
_TOP_LEVEL = ("optimization_level", "performance_mode")
# A user may write anything into these, so their numbers and switches are kept, and their text is not.
_FREE_FORM = re.compile(r"^additional\.|overrides|extra_config")
_LEFT_OUT = re.compile(
    r"hf_token|secret|password|api_key|(^|_)(ip|addr|port|port_list|dir|path)$|^_|runtime_env|engine_id"
    r"|^(target|draft)_\w+_config$|compilation_time$|served_model_name|assigned_physical_gpu_ids"
)
_DRAFT_FIELDS = ("model", "revision", "max_model_len", "dtype")
# /server_info gives the mode of CUDA graphs by its value, and not by its name.
_GRAPH_MODES = {
    "0": "NONE",
    "1": "PIECEWISE",
    "2": "FULL",
    "[2, 0]": "FULL_DECODE_ONLY",
    "[2, 1]": "FULL_AND_PIECEWISE",
}


def parse_config(info: dict[str, Any]) -> Config | None:
    """A flat configuration, with keys such as `scheduler.async_scheduling`."""
    vllm_config = info.get("vllm_config")
    if not isinstance(vllm_config, dict):
        return None
    config: Config = {}
    for section in _SECTIONS:
        config.update(_flatten(section, without_secrets(_table(vllm_config, f"{section}_config"))))
    config.update(
        _flatten("overall", {name: vllm_config[name] for name in _TOP_LEVEL if name in vllm_config})
    )
    config.update({f"env.{name}": True for name, value in _table(info, "vllm_env").items() if value is True})
    draft = _table(vllm_config, "speculative_config").get("draft_model_config")
    if isinstance(draft, dict):
        config.update(_flatten("speculative.draft", {name: draft.get(name) for name in _DRAFT_FIELDS}))
    graph_mode = str(config.get("compilation.cudagraph_mode"))
    if graph_mode in _GRAPH_MODES:
        config["compilation.cudagraph_mode"] = _GRAPH_MODES[graph_mode]
    if gpu_listing := _table(info, "system_env").get("nvidia_gpu_models"):
        config["system.gpus"] = re.findall(r"GPU \d+: *(.*\S)", str(gpu_listing)) or [str(gpu_listing)]
    return config


def _table(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """The JSON object under a key. It is empty if the server has put anything else there."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def _flatten(prefix: str, values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if _LEFT_OUT.search(name):
            continue
        if isinstance(value, dict):
            yield from _flatten(f"{prefix}.{name}", value)
        elif name == "model" and str(value).startswith("/") and "/" not in scrub(value):
            # It is the working folder, say. Its own name is what tells it from another model.
            yield f"{prefix}.{name}", f"<folder>/{PurePosixPath(value).name}"
        else:
            key = f"{prefix}.{name}"
            yield key, _safe(value, keeps_text=not _FREE_FORM.search(key))


def _safe(value: Any, keeps_text: bool) -> Any:
    if isinstance(value, list):
        return [_safe(member, keeps_text) for member in value]
    if isinstance(value, dict):
        return {name: _safe(inner, keeps_text) for name, inner in value.items() if not _LEFT_OUT.search(name)}
    if isinstance(value, str):
        return scrub(value) if keeps_text else "<text>"
    return value
