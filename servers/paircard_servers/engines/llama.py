"""llama.cpp's server, which can be attached to. It reports its drafts in each reply, not in counters."""

from pathlib import PureWindowsPath
from typing import Any

import msgspec

from paircard_loadgen import Endpoint
from paircard_servers.checkpoint import Checkpoint, Pin
from paircard_servers.engines.interface import Engine, SamplingSources, get_object
from paircard_servers.facts import Config, EngineFacts
from paircard_servers.scrubbing import scrub
from paircard_servers.speculation import Speculation

# They apply to every request that does not set them.
_SAMPLING = (
    "temperature", "top_p", "top_k", "min_p", "typical_p", "repeat_penalty", "presence_penalty",
    "frequency_penalty",
)  # fmt: skip
_REMEDIES = {
    "speculation_inactive": "Check llama.cpp's --model-draft and --spec-type, and its start-up log.",
    "stale_cache": "Start llama.cpp with --no-cache-prompt.",
}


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
    """The version in the reply to /props, or None for any other server."""
    shown = _props(props)
    return f"{Llama.name} {shown.build_info}" if shown else None


def llama_config(props: dict[str, Any], models: dict[str, Any]) -> dict[str, Any] | None:
    """The configuration in the replies to /props and /v1/models. Neither names the draft."""
    shown = _props(props)
    if shown is None:
        return None
    try:
        meta = msgspec.convert(models, _Listing).data[0].meta
    except msgspec.ValidationError:
        meta = _Meta()
    defaults = shown.default_generation_settings
    return {
        "engine": Llama.name,
        # The Windows flavour splits at both kinds of slash.
        "model.model": scrub(PureWindowsPath(shown.model_path).name),
        "model.parameters": meta.n_params,
        # This is the only sign of the quantization.
        "model.weights_bytes": meta.size,
        "model.max_model_len": defaults.n_ctx,
        "scheduler.max_num_seqs": shown.total_slots,
        "sampling.defaults": {name: defaults.params.get(name) for name in _SAMPLING},
    }


class Llama(Engine):
    name = "llama.cpp"
    counters = {"llamacpp:tokens_predicted_total": "generated"}
    gauges = {"llamacpp:requests_deferred": "waiting"}

    def facts(self, speculation: Speculation, target: Pin) -> EngineFacts:
        return EngineFacts(self.name, remedies=_REMEDIES)

    def attached_sampling(self, config: Config | None, target: Checkpoint | None) -> SamplingSources:
        defaults = (config or {}).get("sampling.defaults", {})
        # It shows them as 32-bit floats, so 0.8 comes as 0.800000011920929.
        rounded = {
            name: round(value, 6) for name, value in defaults.items() if isinstance(value, int | float)
        }
        return {"server": rounded}

    def version(self, endpoint: Endpoint) -> tuple[str, bool] | None:
        version = llama_version(get_object(endpoint, "/props"))
        return (version, False) if version else None

    def configuration(self, endpoint: Endpoint) -> Config | None:
        props = get_object(endpoint, "/props")
        return llama_config(props, get_object(endpoint, "/v1/models")) if props else None
