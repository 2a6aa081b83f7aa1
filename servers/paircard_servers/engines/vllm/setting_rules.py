"""Which settings may differ between two vLLM servers without spoiling a comparison."""

from paircard_servers.facts import SettingRules

SETTING_RULES = SettingRules(
    harmless=[
        r"model\.(seed|trust_remote_code|max_logprobs|allowed_media_domains)",
        r"load\.(?!load_format).*",
        # The cache's size is measured at each start, from settings that are compared anyway.
        r"cache\.(num_[cg]pu_blocks|kv_cache_size_tokens|kv_cache_max_concurrency)",
        r"parallel\.(numa_bind_(nodes|cpus)|placement_group|\w*timeout_seconds)",
        r"compilation\.(traced_files|(en|dis)abled_custom_ops|static_\w+)(\..*)?",
        r"env\.VLLM_(\w*LOGGING\w*|LOG_\w+|NO_USAGE_STATS|DO_NOT_TRACK)",
        r"env\.VLLM_(ALLOW_LONG_MAX_MODEL_LEN|SERVER_DEV_MODE)",
    ],
    # vLLM derives these from the draft length, or from the scheduling and the runner that the method needs.
    follow_speculation=[
        r"scheduler\.(max_num_scheduled_tokens|max_num_active_seqs|async_scheduling_depth)",
        r"parallel\.(disable_nccl_for_dp_synchronization|enable_batch_sharded_sampling)",
        r"compilation\.(\w*cudagraph_capture_\w+|compile_ranges_\w+|fast_moe_cold_start)",
        r"cache\.(kv_cache_layout|use_kda_recoverssm|\w*page_size_padded)",
        r"attention\.use_non_causal",
    ],
    # In a hybrid model a block must hold one sequence's state, which grows with the draft length.
    follow_unless_set={
        r"cache\.(\w*block_size|cache_hit_alignment_tokens)": "cache.user_specified_block_size"
    },
    grow_with_draft=[r"compilation\.max_cudagraph_capture_size"],
    given_up={
        "scheduler.async_scheduling": [False, True],
        "scheduler.disable_hybrid_kv_cache_manager": [True, False],
        "model.disable_cascade_attn": [True, False],
        "env.VLLM_USE_V2_MODEL_RUNNER": [None, True],
        "compilation.cudagraph_mode": ["NONE", "FULL_DECODE_ONLY", "PIECEWISE", "FULL_AND_PIECEWISE", "FULL"],
    },
)
