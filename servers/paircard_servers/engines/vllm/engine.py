"""vLLM behind the engine interface. It is found and run as a subprocess, and never imported."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from paircard_loadgen import Endpoint, ExtraFields, MeasureError
from paircard_servers.checkpoint import Pin
from paircard_servers.engines.command_line import CommandLine
from paircard_servers.engines.interface import (
    Abilities,
    Assessment,
    Installation,
    LaunchableEngine,
    Needs,
    Serving,
    get_object,
    tokenized_length,
)
from paircard_servers.engines.vllm import access, drafts, launch, log, sampling, scoring
from paircard_servers.engines.vllm.asking import Knowledge, knowledge_of
from paircard_servers.engines.vllm.checks import LOSSY_SAMPLERS, check_serving
from paircard_servers.engines.vllm.config import parse_config
from paircard_servers.engines.vllm.flags import (
    check_flags,
    gpus_needed,
    locate_files,
    lora_adapters,
    number,
    option,
    replica_count,
)
from paircard_servers.engines.vllm.installation import find_installation
from paircard_servers.engines.vllm.setting_rules import SETTING_RULES
from paircard_servers.engines.vllm.speculation_keys import HETEROGENEOUS_VOCAB, require_well_formed
from paircard_servers.facts import SCHEDULE_PLACEHOLDER, Config, EngineFacts
from paircard_servers.process import Command, ServerProcess
from paircard_servers.speculation import SCHEDULE, Speculation

_CACHE_INFO = re.compile(r"^vllm:cache_config_info\{.*", re.MULTILINE)
# The other labels of cache_config_info follow from these, or from the speculation.
_CHOSEN_CACHE_SETTINGS = (
    "enable_prefix_caching", "cache_dtype", "gpu_memory_utilization", "kv_cache_memory_bytes",
    "num_gpu_blocks_override", "cpu_offload_gb", "kv_offloading_size",
)  # fmt: skip
# The default of --max-num-seqs on the largest GPUs.
_RUNNING_REQUESTS = 1024
# The default of --gpu-memory-utilization in the versions that do not fill the GPU.
_PARTIAL_MEMORY_SHARE = 0.92
_EXTRA_FIELDS = ExtraFields(
    cache_salt="cache_salt",
    token_ids="return_token_ids",
    logprobs_by_id="return_tokens_as_token_ids",
    running_usage="continuous_usage_stats",
    ignore_eos="ignore_eos",
    empty_stop=True,
    penalties=True,
)
_REMEDIES = {
    "config_unobserved": "Use a vLLM that has /server_info.",
    "context_too_short": "Raise --max-model-len in engine.args, or shorten the prompt or max_tokens.",
}
# If either of these is 0, suffix decoding keeps no earlier answers.
_SUFFIX_MEMORY = ("suffix_decoding_max_cached_requests", "suffix_decoding_corpus_tokens")


def _deploy_words(speculation: Speculation, target: Pin) -> list[str]:
    if speculation["method"] == "none":
        return []
    return launch.speculation_words(launch.with_target_revision(speculation, target.revision))


def _abilities(serving: Serving, knowledge: Knowledge) -> Abilities:
    traits = knowledge.profile.traits
    keys = knowledge.profile.speculation_keys
    stretches_draft = False
    if traits.stretches_heads and serving.speculation and serving.drafter:
        stretches_draft = drafts.is_stretchable(serving.speculation["method"], serving.drafter.config())
    return Abilities(
        stretches_draft=stretches_draft,
        cuts_context=traits.cuts_context,
        changes_mode=traits.has_two_runners,
        # With data parallelism each replica has its own batches, and for some models the key is dropped.
        schedules=SCHEDULE in keys and replica_count(serving.args) == 1,
        vocabulary_bridge=HETEROGENEOUS_VOCAB if HETEROGENEOUS_VOCAB in keys else None,
        is_guessed=knowledge.is_guessed,
    )


class Vllm(LaunchableEngine):
    name = "vLLM"
    model_owner = "vllm"
    # These are matched whole: each has a `_created` twin whose value is a timestamp.
    counters = {
        "vllm:spec_decode_num_drafts_total": "drafts",
        "vllm:spec_decode_num_draft_tokens_total": "draft_tokens",
        "vllm:spec_decode_num_verified_tokens_total": "checked",
        "vllm:spec_decode_num_verified_tokens_per_pos_total": "checked_at",
        "vllm:spec_decode_num_accepted_tokens_total": "accepted",
        "vllm:spec_decode_num_accepted_tokens_per_pos_total": "accepted_at",
        "vllm:prefix_cache_queries_total": "cache_queries",
        "vllm:prefix_cache_hits_total": "cache_hits",
        "vllm:num_preemptions_total": "preemptions",
        "vllm:generation_tokens_total": "generated",
    }
    gauges = {
        "vllm:num_requests_waiting": "waiting",
        "vllm:kv_cache_usage_perc": "kv_share",
        "vllm:num_preemptions_total": "preemptions",
    }
    metric_prefix = "vllm:"
    counts_drafts = True
    install_command = "pip install vllm"
    memory_share_flag = "--gpu-memory-utilization"
    sleep_args = ("--enable-sleep-mode",)
    compilation_pattern = log.COMPILATION.pattern

    attached_sampling = staticmethod(sampling.attached_sampling)
    cause_of_death = staticmethod(log.cause_of_death)
    check_speculation = staticmethod(require_well_formed)
    compilations = staticmethod(log.compilations)
    count_tokens = staticmethod(tokenized_length)
    find = staticmethod(find_installation)
    launched_sampling = staticmethod(sampling.launched_sampling)
    locate_files = staticmethod(locate_files)
    open_route = staticmethod(access.open_route)
    scorable_tokens = staticmethod(scoring.scorable_tokens)
    score = staticmethod(scoring.score)
    stage = staticmethod(log.stage)
    startup_facts = staticmethod(log.startup_facts)

    def extra_fields_for(self, api: str) -> ExtraFields:
        return _EXTRA_FIELDS

    def facts(self, speculation: Speculation, target: Pin) -> EngineFacts:
        scheduled = _deploy_words({**speculation, SCHEDULE: SCHEDULE_PLACEHOLDER}, target)
        quoted_placeholder = json.dumps(SCHEDULE_PLACEHOLDER)
        return EngineFacts(
            name=self.name,
            shows_speculation=True,
            lossy_samplers=list(LOSSY_SAMPLERS),
            remedies=_REMEDIES,
            settings=SETTING_RULES,
            remembers=speculation["method"] == "suffix" and 0 not in map(speculation.get, _SUFFIX_MEMORY),
            deploy_words=_deploy_words(speculation, target),
            scheduled_deploy_words=[
                word.replace(quoted_placeholder, SCHEDULE_PLACEHOLDER) for word in scheduled
            ],
        )

    def command_line(self) -> CommandLine:
        from paircard_servers.engines.vllm.command_line import VllmCommandLine  # Only `init` needs all that.

        return VllmCommandLine()

    def version(self, endpoint: Endpoint) -> tuple[str, bool] | None:
        reply = get_object(endpoint, "/version")
        if not isinstance(reply.get("version"), str):
            return None
        return reply["version"], reply.get("simulated") is True

    def configuration(self, endpoint: Endpoint) -> Config | None:
        # The first call surveys the whole machine, which takes a while.
        return parse_config(get_object(endpoint, "/server_info?config_format=json", timeout=120))

    def kv_tokens(self, metrics: str) -> int | None:
        total = 0
        for line in _CACHE_INFO.findall(metrics):
            sizes = Counter({name: int(size) for name, size in re.findall(r'(\w+)="(\d{1,15})"', line)})
            total += sizes["kv_cache_size_tokens"] or sizes["num_gpu_blocks"] * sizes["block_size"]
        return total or None

    def settings_in_metrics(self, metrics: str) -> Config:
        line = _CACHE_INFO.search(metrics)
        labels = re.findall(r'(\w+)="([\w.-]{0,40})"', line[0]) if line else []
        return {f"cache.{name}": value for name, value in labels if name in _CHOSEN_CACHE_SETTINGS}

    def check_arguments(self, args: Sequence[str], private: bool, attached: bool) -> None:
        check_flags(args, private, attached)
        if not attached:
            access.refuse_open_ports(args)

    def draft_of(self, speculation: Speculation) -> str | None:
        return None if speculation["method"] in drafts.WEIGHTLESS else speculation.get("model")

    def head_folder(self, speculation: Speculation) -> tuple[str, bool] | None:
        if "model" in speculation:
            return None
        if "subfolder" in speculation:
            return speculation["subfolder"], True
        return (speculation["method"], False) if speculation["method"] in drafts.SEPARATE else None

    def needs(self, args: Sequence[str]) -> Needs:
        return Needs(
            gpus=gpus_needed(args),
            memory_share=number(args, self.memory_share_flag, "--device-memory-utilization"),
            cache_bytes=number(args, "--kv-cache-memory-bytes", "--kv-cache-memory"),
            cache_value_bytes=1 if (option(args, "--kv-cache-dtype") or "").startswith("fp8") else 2,
            context_tokens=number(args, "--max-model-len"),
            tokenizer=option(args, "--tokenizer"),
            tokenizer_revision=option(args, "--tokenizer-revision"),
            adapters=lora_adapters(args),
            running_requests=int(replica_count(args) * (number(args, "--max-num-seqs") or _RUNNING_REQUESTS)),
            step_tokens=number(args, "--max-num-batched-tokens"),
        )

    def assess(
        self, serving: Serving, installation: Installation | None, env: Mapping[str, str], consult: bool
    ) -> Assessment:
        access.refuse_rust_front_end(env)
        plan = launch.plan_to_judge(serving, installation) if installation and consult else None
        knowledge = knowledge_of(installation, {**env, **launch.ENVIRONMENT}, plan)
        return Assessment(_abilities(serving, knowledge), list(check_serving(serving, knowledge)))

    def default_memory_share(self, installation: Installation | None, env: Mapping[str, str]) -> float | None:
        is_cpu_build = installation and (not installation.official or "+cpu" in str(installation.version))
        if is_cpu_build and env.get("VLLM_CPU_KVCACHE_SPACE"):
            return None
        profile = knowledge_of(installation, {**env, **launch.ENVIRONMENT}).profile
        return 1.0 if profile.traits.fills_the_gpu else _PARTIAL_MEMORY_SHARE

    def command(self, serving: Serving, installation: Installation) -> Command:
        profile = knowledge_of(installation, launch.ENVIRONMENT).installed_profile
        return launch.launch_command(serving, installation, profile)

    likely_command = staticmethod(launch.likely_command)
    cache_bytes_flag = staticmethod(launch.cache_bytes_flag)
    quick_start_env = staticmethod(launch.quick_start_env)

    def set_asleep(self, endpoint: Endpoint, asleep: bool, timeout_s: float) -> None:
        status, body = endpoint.post("/sleep?level=1" if asleep else "/wake_up", {}, timeout_s)
        if status != 200 or get_object(endpoint, "/is_sleeping").get("is_sleeping") is not asleep:
            raise MeasureError(f"It answered {status}: {body.decode(errors='replace')[:300]}")

    def same_mode(self, server: ServerProcess) -> Command:
        args = []
        is_asynchronous = (self.configuration(server.endpoint) or {}).get("scheduler.async_scheduling")
        if is_asynchronous is not None:
            args.append("--async-scheduling" if is_asynchronous else "--no-async-scheduling")
        env = {}
        if runner := log.startup_facts(server.log()).runner:
            env["VLLM_USE_V2_MODEL_RUNNER"] = "1" if runner == "V2" else "0"
        return Command(args, env)
