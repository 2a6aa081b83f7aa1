"""SGLang's reply to /server_info, as a configuration that is safe to save."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from paircard_servers.engines.sglang.profile import ignored_under_speculation
from paircard_servers.engines.sglang.speculation import draft_length_in, lossy_keys, method_of
from paircard_servers.facts import IGNORED_SAMPLING, Config, SettingRules
from paircard_servers.scrubbing import scrub
from paircard_servers.speculation import DRAFT_LENGTH

LOSSY_SAMPLER = "accept threshold below 1"
# The settings that paircard knows by a neutral name. The others are `server.NAME`.
_NEUTRAL_NAMES = {
    "revision": "model.revision",
    "dtype": "model.dtype",
    "quantization": "model.quantization",
    "context_length": "model.max_model_len",
    "random_seed": "model.seed",
    "kv_cache_dtype": "cache.cache_dtype",
    "page_size": "cache.block_size",
    "mem_fraction_static": "cache.mem_fraction_static",
    "max_total_num_tokens": "cache.kv_cache_size_tokens",
    "tp_size": "parallel.tensor_parallel_size",
    "pp_size": "parallel.pipeline_parallel_size",
    "max_running_requests": "scheduler.max_num_seqs",
    "chunked_prefill_size": "scheduler.max_num_batched_tokens",
    "attention_backend": "attention.backend",
    "cuda_graph_config": "compilation.cuda_graphs",
}
# The reply holds the API key, also within the command line, and says where the server keeps what.
_LEFT_OUT = re.compile(
    r"(^|_)(keys?|key_b|password|secret|host|ip|addr|ports?|dir|folder|path|file|keyfile|certfile|certs|urls?"
    r"|endpoints?|target|socket)$|^_|^speculative_|^watermark_config$|^launch_command$|^internal_states$"
    r"|^startup_time$|^status$|^version$|^served_model_name$|^max_req_input_len$|^kv_events$"
    r"|^disable_overlap_schedule$|^disable_radix_cache$"
)
# A user may write anything into these, so their numbers and switches are kept, and their text is not.
_FREE_FORM = re.compile(r"config$|_(args|kwargs|params|labels|hooks)(\.|$)|^server\..*config\.|tool_server")

SETTING_RULES = SettingRules(
    harmless=[
        "model.seed",
        # It is measured at each start, from settings that are compared anyway.
        "cache.kv_cache_size_tokens",
        "server.base_gpu_id",
        "server.numa_node",
        "server.trust_remote_code",
        "server.log_level*",
        "server.*_timeout",
        "server.weight_loader_*",
        "server.skip_server_warmup",
        "server.enable_cache_report",
        "server.*metric*labels*",
    ],
    follow_speculation=[
        "compilation.cuda_graphs.decode.*bs",
        "server.enable_multi_layer_eagle",
        "server.hicache_object_layout.*",
    ],
    # SGLang sets memory aside for its graphs, which grow with the draft.
    follow_unless_set={"cache.mem_fraction_static": "cache.user_specified_mem_fraction"},
    given_up={
        "scheduler.async_scheduling": [False, True],
        "server.enable_mixed_chunk": [False, True],
    },
    derived_from={
        "model.model": ["model.*", "cache.*", "compilation.*"],
        "parallel.*": ["cache.mem_fraction_static", "compilation.*", "server.ep_size"],
        "scheduler.*": ["cache.mem_fraction_static", "compilation.*"],
        "attention.backend": ["cache.block_size"],
        "cache.mem_fraction_static": ["cache.user_specified_mem_fraction"],
    },
    number_formats=[
        "model.dtype",
        "model.quantization",
        "cache.cache_dtype",
        "server.enable_fp32_lm_head",
        "server.mamba_ssm_dtype",
        "server.modelopt_quant",
    ],
)


def is_server_info(info: dict[str, Any]) -> bool:
    return isinstance(info.get("model_path"), str) and "mem_fraction_static" in info


def parse_config(info: dict[str, Any]) -> Config | None:
    """A flat configuration, with keys such as `scheduler.max_num_seqs`."""
    if not is_server_info(info):
        return None
    config: Config = {
        "model.model": _model_name(info["model_path"]),
        "model.tokenizer": _model_name(info.get("tokenizer_path") or info["model_path"]),
        # Data-parallel attention divides the tensor-parallel GPUs, and takes no further ones.
        "parallel.data_parallel_size": 1 if info.get("enable_dp_attention") else info.get("dp_size"),
        "scheduler.async_scheduling": not info.get("disable_overlap_schedule"),
        "cache.enable_prefix_caching": not info.get("disable_radix_cache"),
        "cache.user_specified_mem_fraction": "--mem-f" in str(info.get("launch_command")),
    }
    for name, value in info.items():
        if not _LEFT_OUT.search(name):
            config.update(_flatten(_NEUTRAL_NAMES.get(name, f"server.{name}"), value))
    if info.get("speculative_algorithm"):
        config.update({f"speculative.{key}": value for key, value in _speculation(info).items()})
    return config


def _speculation(info: dict[str, Any]) -> dict[str, Any]:
    settings = {
        name.removeprefix("speculative_"): value
        for name, value in info.items()
        if name.startswith("speculative_")
    }
    draft = settings.get("draft_model_path")
    # SGLang shows NEXTN as EAGLE.
    is_nextn = "nextn" in str(info.get("launch_command")).lower().replace("=", " ").split()
    has_own_draft = draft not in (None, info["model_path"]) and not is_nextn
    method = method_of(str(settings["algorithm"]), has_own_draft)
    shown: dict[str, Any] = {"method": method, DRAFT_LENGTH: draft_length_in(method, settings)}
    for name, value in settings.items():
        if not _LEFT_OUT.search(name) and name != "draft_model_revision":
            shown.update(_flatten(name, value))
    if draft:
        shown["draft.model"] = _model_name(draft)
        shown["draft.revision"] = settings.get("draft_model_revision")
    if lossy_keys(settings):
        shown["rejection_sample_method"] = LOSSY_SAMPLER
    shown[IGNORED_SAMPLING] = ignored_under_speculation(str(info.get("version")))
    return shown


def _model_name(model: object) -> str:
    """Of a model that is the working folder, say, its own name is what tells it from another."""
    name = scrub(str(model))
    is_bare_label = str(model).startswith("/") and "/" not in name
    return f"<folder>/{PurePosixPath(str(model)).name}" if is_bare_label else name


def _flatten(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield key, _safe(value, keeps_text=not _FREE_FORM.search(key))
        return
    for name, inner in value.items():
        if not _LEFT_OUT.search(name):
            yield from _flatten(f"{key}.{name}", inner)


def _safe(value: Any, keeps_text: bool) -> Any:
    if isinstance(value, list):
        return [_safe(member, keeps_text) for member in value]
    if isinstance(value, dict):
        return {name: _safe(inner, keeps_text) for name, inner in value.items() if not _LEFT_OUT.search(name)}
    if isinstance(value, str):
        return scrub(value) if keeps_text else "<text>"
    return value
