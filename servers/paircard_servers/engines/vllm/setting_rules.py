"""Which settings may differ between two vLLM servers without spoiling a comparison."""

from paircard_servers.facts import SettingRules

# vLLM chooses its kernels and fusions by the formats of the numbers.
_FOLLOW_FORMAT = ["compilation.custom_ops", "compilation.pass_config.*", "kernel.ir_op_priority.*"]

SETTING_RULES = SettingRules(
    harmless=[
        "model.seed",
        "model.trust_remote_code",
        "model.max_logprobs",
        "model.allowed_media_domains",
        "load.*",
        # The cache's size is measured at each start, from settings that are compared anyway.
        "cache.num_cpu_blocks",
        "cache.num_gpu_blocks",
        "cache.kv_cache_size_tokens",
        "cache.kv_cache_max_concurrency",
        "parallel.numa_bind_nodes",
        "parallel.numa_bind_cpus",
        "parallel.placement_group",
        "parallel.*timeout_seconds",
        "compilation.traced_files*",
        "compilation.enabled_custom_ops*",
        "compilation.disabled_custom_ops*",
        "compilation.static_*",
        "env.VLLM_*LOGGING*",
        "env.VLLM_LOG_*",
        "env.VLLM_NO_USAGE_STATS",
        "env.VLLM_DO_NOT_TRACK",
        "env.VLLM_ALLOW_LONG_MAX_MODEL_LEN",
        "env.VLLM_SERVER_DEV_MODE",
    ],
    never_harmless=["load.load_format*"],
    # vLLM derives these from the draft length, or from the scheduling and the runner that the method needs.
    follow_speculation=[
        "scheduler.max_num_scheduled_tokens",
        "scheduler.max_num_active_seqs",
        "scheduler.async_scheduling_depth",
        "parallel.disable_nccl_for_dp_synchronization",
        "parallel.enable_batch_sharded_sampling",
        "compilation.*cudagraph_capture_*",
        "compilation.compile_ranges_*",
        "compilation.fast_moe_cold_start",
        "cache.kv_cache_layout",
        "cache.use_kda_recoverssm",
        "cache.*page_size_padded",
        "attention.use_non_causal",
    ],
    # In a hybrid model a block must hold one sequence's state, which grows with the draft length.
    follow_unless_set={
        "cache.*block_size": "cache.user_specified_block_size",
        "cache.cache_hit_alignment_tokens": "cache.user_specified_block_size",
    },
    grow_with_draft=["compilation.max_cudagraph_capture_size"],
    given_up={
        "scheduler.async_scheduling": [False, True],
        "scheduler.disable_hybrid_kv_cache_manager": [True, False],
        "model.disable_cascade_attn": [True, False],
        "env.VLLM_USE_V2_MODEL_RUNNER": [None, True],
        "compilation.cudagraph_mode": ["NONE", "FULL_DECODE_ONLY", "PIECEWISE", "FULL_AND_PIECEWISE", "FULL"],
    },
    derived_from={
        "model.model": ["model.tokenizer*", "model.*revision", "model.quantization*", *_FOLLOW_FORMAT],
        "model.revision": ["model.*_revision"],
        "model.quantization": ["model.quantization*", *_FOLLOW_FORMAT],
        "cache.cache_dtype": ["cache.kv_cache_layout", "cache.*page_size_padded", *_FOLLOW_FORMAT],
        "model.enforce_eager": ["compilation.*", "kernel.ir_op_priority.*"],
        "parallel.*_parallel_size*": [
            "parallel.world_size",
            "parallel.distributed_executor_backend",
            "parallel.data_parallel_size_local",
            "speculative.draft_tensor_parallel_size",
            "compilation.pass_config.*",
            "compilation.compile_ranges_*",
        ],
        "scheduler.max_num_seqs": ["scheduler.max_num_active_seqs", "compilation.*cudagraph_capture_*"],
        "scheduler.max_num_batched_tokens": [
            "scheduler.max_num_scheduled_tokens",
            "scheduler.max_num_encoder_input_tokens",
            "scheduler.encoder_cache_size",
            "compilation.compile_ranges_*",
        ],
    },
    number_formats=["model.*dtype", "model.quantization*", "cache.*cache_dtype*"],
)
