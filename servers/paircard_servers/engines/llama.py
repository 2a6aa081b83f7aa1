"""What llama.cpp's server shows of itself, under the names that vLLM's configuration has where they fit."""

from pathlib import PureWindowsPath
from typing import Any

import msgspec

from paircard_servers.scrubbing import scrub

ENGINE = "llama.cpp"
# They apply to every request unless it sets them, and paircard's do not.
_SAMPLING = ("top_k", "min_p", "typical_p", "repeat_penalty", "presence_penalty", "frequency_penalty")


class _Defaults(msgspec.Struct):
    n_ctx: int | None = None
    params: dict[str, Any] = {}


class _Props(msgspec.Struct):
    build_info: str
    model_path: str
    total_slots: int
    default_generation_settings: _Defaults


class _Meta(msgspec.Struct, frozen=True):
    n_params: int | None = None
    size: int | None = None


class _Model(msgspec.Struct):
    meta: _Meta = _Meta()


class _Listing(msgspec.Struct):
    data: tuple[_Model]


def _props(props: dict[str, Any]) -> _Props | None:
    try:
        return msgspec.convert(props, _Props)
    except msgspec.ValidationError:
        return None


def llama_version(props: dict[str, Any]) -> str | None:
    """From the reply to /props. None for any other server."""
    return f"{ENGINE} {shown.build_info}" if (shown := _props(props)) else None


def llama_config(props: dict[str, Any], models: dict[str, Any]) -> dict[str, Any] | None:
    """From the replies to /props and /v1/models. Neither names the draft."""
    if (shown := _props(props)) is None:
        return None
    try:
        meta = msgspec.convert(models, _Listing).data[0].meta
    except msgspec.ValidationError:
        meta = _Meta()
    defaults = shown.default_generation_settings
    return {
        "engine": ENGINE,
        # The Windows flavour splits at both kinds of slash.
        "model.model": scrub(PureWindowsPath(shown.model_path).name),
        "model.parameters": meta.n_params,
        # The only sign of the quantization.
        "model.weights_bytes": meta.size,
        "model.max_model_len": defaults.n_ctx,
        "scheduler.max_num_seqs": shown.total_slots,
        "sampling.defaults": {name: defaults.params.get(name) for name in _SAMPLING},
    }
