"""Which differences between two attached vLLM servers leave a comparison of speculation sound."""

import re
from typing import Any

from paircard_servers.engines.interface import Config

# They change neither what is computed nor how fast, or they are measured from what is compared anyway.
_HARMLESS = re.compile(
    r"model\.(seed|trust_remote_code|max_logprobs|allowed_media_domains)"
    r"|load\.(?!load_format).*"
    r"|cache\.(num_[cg]pu_blocks|kv_cache_size_tokens|kv_cache_max_concurrency)"
    r"|parallel\.(numa_bind_(nodes|cpus)|placement_group|\w*timeout_seconds)"
    r"|compilation\.(traced_files|(en|dis)abled_custom_ops|static_\w+)(\..*)?"
    r"|env\.VLLM_(\w*LOGGING\w*|LOG_\w+|NO_USAGE_STATS|DO_NOT_TRACK|ALLOW_LONG_MAX_MODEL_LEN|SERVER_DEV_MODE)"
)
# vLLM derives these from the draft length, or from the scheduling and the runner that the method needs.
_FOLLOW_SPECULATION = re.compile(
    r"scheduler\.(max_num_scheduled_tokens|max_num_active_seqs|async_scheduling_depth)"
    r"|parallel\.(disable_nccl_for_dp_synchronization|enable_batch_sharded_sampling)"
    r"|compilation\.(\w*cudagraph_capture_\w+|compile_ranges_\w+|fast_moe_cold_start)"
    r"|cache\.(kv_cache_layout|use_kda_recoverssm|\w*page_size_padded)"
    r"|attention\.use_non_causal"
)
# In a hybrid model a block must hold one sequence's state, which grows with the draft length.
_BLOCK_SIZES = re.compile(r"cache\.(\w*block_size|cache_hit_alignment_tokens)")
# What a method may have to give up. Each setting's values run from the slowest to the fastest.
_GIVEN_UP: dict[str, tuple[Any, ...]] = {
    "scheduler.async_scheduling": (False, True),
    "scheduler.disable_hybrid_kv_cache_manager": (True, False),
    "model.disable_cascade_attn": (True, False),
    "env.VLLM_USE_V2_MODEL_RUNNER": (None, True),
    "compilation.cudagraph_mode": ("NONE", "FULL_DECODE_ONLY", "PIECEWISE", "FULL_AND_PIECEWISE", "FULL"),
}


def is_incidental(setting: str, baseline: Config, candidate: Config) -> bool:
    if _HARMLESS.fullmatch(setting):
        return True
    return bool(candidate.get("speculative.method")) and _speculation_explains(setting, baseline, candidate)


def _speculation_explains(setting: str, baseline: Config, candidate: Config) -> bool:
    before, after = baseline.get(setting), candidate.get(setting)
    if order := _GIVEN_UP.get(setting):
        return before in order and after in order[: order.index(before)]
    if setting == "model.max_model_len":
        has_own_draft = candidate.get("speculative.draft.model") != candidate.get("model.model")
        drafts_limit = candidate.get("speculative.draft.max_model_len")
        return has_own_draft and after == drafts_limit and not _exceeds(after, before)
    if setting == "compilation.max_cudagraph_capture_size":
        # Graphs grow with a request's tokens in a step, of which parallel drafting has up to twice as many.
        draft_length = candidate.get("speculative.num_speculative_tokens")
        return isinstance(draft_length, int) and not _exceeds(after, before, 2 * (1 + draft_length))
    if _BLOCK_SIZES.fullmatch(setting):
        return not any(arm.get("cache.user_specified_block_size") for arm in (baseline, candidate))
    return bool(_FOLLOW_SPECULATION.fullmatch(setting))


def _exceeds(value: object, limit: object, factor: int = 1) -> bool:
    return isinstance(value, int) and isinstance(limit, int) and value > factor * limit
