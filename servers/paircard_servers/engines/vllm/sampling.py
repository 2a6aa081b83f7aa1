"""How vLLM samples a request that does not say: by its command, else its model, else its own defaults."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from paircard_loadgen import NEUTRAL_SAMPLING, SettingError
from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.interface import SamplingSources
from paircard_servers.engines.vllm.flags import flag_name, grouped, option
from paircard_servers.facts import Config

_OVERRIDE = "--override-generation-config"
_ENGINE_DEFAULTS = {"temperature": 1.0}


def launched_sampling(args: Sequence[str], target: Checkpoint) -> SamplingSources:
    overrides = dict(_overrides(args))
    source = option(args, "--generation-config") or "auto"
    if source == "auto":
        return {"command": overrides, "model": target.generation_config(), "engine": _ENGINE_DEFAULTS}
    named = {} if source == "vllm" else _named_config(source)
    return {"command": named | overrides, "engine": _ENGINE_DEFAULTS}


def attached_sampling(config: Config | None, target: Checkpoint | None) -> SamplingSources:
    """vLLM's own defaults count only where it is known that no file of the model's replaces them."""
    shown = config or {}
    overrides = {name: shown.get(f"model.override_generation_config.{name}") for name in NEUTRAL_SAMPLING}
    source = shown.get("model.generation_config", "auto")
    if source == "vllm":
        return {"server": overrides, "engine": _ENGINE_DEFAULTS}
    if source == "auto" and target:
        return {"server": overrides, "model": target.generation_config(), "engine": _ENGINE_DEFAULTS}
    return {"server": overrides}


def _overrides(args: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The flag takes a JSON object, or one value at a time as in `--flag.temperature 0.7`."""
    for group in grouped(args):
        if flag_name(group[0]) == _OVERRIDE:
            key = group[0].partition("=")[0].partition(".")[2].replace("-", "_")
            if key and key not in NEUTRAL_SAMPLING:
                continue
            try:
                value = json.loads(option(group, _OVERRIDE) or "")
                if key:
                    yield key, value
                else:
                    yield from value.items()
            except (ValueError, AttributeError, RecursionError):
                complaint = f": the value of {_OVERRIDE} is not a JSON object or a number. Check its quotes."
                raise SettingError("engine.args", complaint) from None


def _named_config(folder: str) -> dict[str, Any]:
    try:
        return dict(json.loads((Path(folder).expanduser() / "generation_config.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        complaint = (
            f": --generation-config {folder} has no readable generation_config.json. Give its full path."
        )
        raise SettingError("engine.args", complaint) from None
