"""SGLang behind the engine interface. It is found and run as a subprocess, and never imported."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import Endpoint, ExtraFields, ServedModel
from paircard_servers.checkpoint import Checkpoint, Pin
from paircard_servers.engines.command_line import CommandLine
from paircard_servers.engines.interface import (
    Abilities,
    Assessment,
    Installation,
    LaunchableEngine,
    Needs,
    SamplingSources,
    Serving,
    get_object,
    tokenized_length,
)
from paircard_servers.engines.probing import find_package
from paircard_servers.engines.samples import samples_of
from paircard_servers.engines.sglang import access, checks, control, flags, launch, log, scoring
from paircard_servers.engines.sglang.asking import knowledge_of
from paircard_servers.engines.sglang.config import LOSSY_SAMPLER, SETTING_RULES, is_server_info, parse_config
from paircard_servers.engines.sglang.profile import ignored_under_speculation
from paircard_servers.engines.sglang.speculation import require_well_formed, speculation_flags
from paircard_servers.facts import Config, EngineFacts
from paircard_servers.process import Command, ServerProcess
from paircard_servers.speculation import Speculation

_EXTRA_FIELDS = ExtraFields(
    cache_salt="cache_salt",
    running_usage="continuous_usage_stats",
    ignore_eos="ignore_eos",
    empty_stop=True,
    penalties=True,
)
_DRAFT_REPORT = "return_spec_tokens_details"
# A streamed chat refuses `return_token_ids`, and sends the ids in a chunk of their own at its end.
_EXTRA_FIELDS_BY_API = {
    "chat": replace(
        _EXTRA_FIELDS,
        token_ids="return_output_ids_in_sglext",
        prompt_token_ids="return_input_ids_in_sglext",
        logprobs_by_text=True,
        draft_report=_DRAFT_REPORT,
    ),
    "completions": replace(_EXTRA_FIELDS, token_ids="return_token_ids", draft_report=_DRAFT_REPORT),
}
# SGLang takes only these from a model's generation_config.json.
_SAMPLING_OF_THE_MODEL = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
_KV_TOKENS = "sglang:max_total_num_tokens"
_REMEDIES = {
    "arms_differ": (
        "Start both alike, or name the setting in candidate.differs. Under speculation SGLang lowers "
        "--max-running-requests and may choose another --attention-backend, unless they are given."
    ),
    "config_unobserved": "Let paircard reach SGLang's /server_info.",
    "context_too_short": "Raise --context-length in engine.args, or shorten the prompt or max_tokens.",
}


def _sampling(defaults: object, target: Checkpoint | None) -> SamplingSources:
    """`defaults` is the value of --sampling-defaults."""
    own = {"temperature": 1.0}
    if defaults == "openai":
        return {"engine": own}
    if target is None:
        return {}
    generation_config = target.generation_config()
    return {"model": {name: generation_config.get(name) for name in _SAMPLING_OF_THE_MODEL}, "engine": own}


class Sglang(LaunchableEngine):
    name = "SGLang"
    model_owner = "sglang"
    # These rise when a request ends. No counter holds the accepted drafts, so each reply is asked for them.
    counters = {
        "sglang:spec_verify_calls_total": "drafts",
        "sglang:prompt_tokens_total": "cache_queries",
        "sglang:cached_tokens_total": "cache_hits",
        "sglang:num_retracted_requests_total": "preemptions",
        "sglang:generation_tokens_total": "generated",
    }
    gauges = {
        "sglang:num_queue_reqs": "waiting",
        "sglang:token_usage": "kv_share",
        "sglang:num_retracted_requests_total": "preemptions",
    }
    metric_prefix = "sglang:"
    hides_zero_preemptions = True
    install_command = "pip install sglang"
    memory_share_flag = launch.MEMORY_FLAG
    sleep_args = ("--enable-memory-saver", "--enable-weights-cpu-backup", "--enable-draft-weights-cpu-backup")
    compilation_pattern = log.COMPILATION.pattern

    cause_of_death = staticmethod(log.cause_of_death)
    check_speculation = staticmethod(require_well_formed)
    command = staticmethod(launch.launch_command)
    compilations = staticmethod(log.compilations)
    count_tokens = staticmethod(tokenized_length)
    forget = staticmethod(control.flush)
    locate_files = staticmethod(flags.locate_files)
    open_route = staticmethod(access.open_route)
    scorable_tokens = staticmethod(scoring.scorable_tokens)
    score = staticmethod(scoring.score)
    set_asleep = staticmethod(control.set_asleep)
    share_args = staticmethod(launch.share_args)
    stage = staticmethod(log.stage)
    startup_facts = staticmethod(log.startup_facts)
    wait_until_idle = staticmethod(control.wait_until_idle)

    def extra_fields_for(self, api: str) -> ExtraFields:
        return _EXTRA_FIELDS_BY_API.get(api, _EXTRA_FIELDS)

    def facts(self, speculation: Speculation, target: Pin) -> EngineFacts:
        speculates = speculation["method"] != "none"
        groups = speculation_flags(speculation, target.revision) if speculates else []
        # Its n-gram drafter learns from every answer, whatever a request's cache salt is.
        is_ngram = speculation["method"] == "ngram"
        return EngineFacts(
            name=self.name,
            shows_speculation=True,
            lossy_samplers=[LOSSY_SAMPLER],
            remedies=_REMEDIES,
            settings=SETTING_RULES,
            remembers=is_ngram,
            forgets=is_ngram,
            reports_drafts_in_replies=True,
            deploy_words=[word for group in groups for word in group],
        )

    def adapter_model(self, adapter: ServedModel) -> str:
        """It answers to an adapter's bare name too, but with the base model."""
        return f"{adapter.parent}:{adapter.id}"

    def version(self, endpoint: Endpoint) -> tuple[str, bool] | None:
        info = get_object(endpoint, "/server_info", timeout=60)
        is_known = is_server_info(info) and isinstance(info.get("version"), str)
        return (f"{self.name} {info['version']}", False) if is_known else None

    def configuration(self, endpoint: Endpoint) -> Config | None:
        return parse_config(get_object(endpoint, "/server_info", timeout=60))

    def kv_tokens(self, metrics: str) -> int | None:
        """The GPUs of one replica all show the same size."""
        by_replica = {labels.get("dp_rank"): size for _, labels, size in samples_of(metrics, [_KV_TOKENS])}
        return int(sum(by_replica.values())) or None

    def attached_sampling(self, config: Config | None, target: Checkpoint | None) -> SamplingSources:
        return _sampling((config or {}).get("server.sampling_defaults"), target)

    def launched_sampling(self, args: Sequence[str], target: Checkpoint) -> SamplingSources:
        return _sampling(flags.option(args, "--sampling-defaults"), target)

    def command_line(self) -> CommandLine:
        # Only `init` needs all that.
        from paircard_servers.engines.sglang.command_line import SglangCommandLine

        return SglangCommandLine()

    def check_arguments(self, args: Sequence[str], private: bool, attached: bool) -> None:
        flags.check_flags(args, private, attached)
        if not attached:
            access.refuse_open_flags(args)

    def draft_of(self, speculation: Speculation) -> str | None:
        return None if speculation["method"] == "ngram" else speculation.get("model")

    def head_folder(self, speculation: Speculation) -> tuple[str, bool] | None:
        return ("dspark", False) if speculation["method"] == "dspark" and "model" not in speculation else None

    def needs(self, args: Sequence[str]) -> Needs:
        fraction = flags.number(args, launch.MEMORY_FLAG)
        running = flags.number(args, launch.RUNNING_FLAG) or 2 * launch.RUNNING_WITHOUT_SPECULATION
        cache_tokens = flags.number(args, "--max-total-tokens")
        return Needs(
            gpus=flags.gpus_needed(args),
            # With a stated number of tokens, the fraction is only a limit that is not reached.
            memory_share=round(fraction / launch.STATIC_PART, 3) if fraction and not cache_tokens else None,
            cache_bytes=None,
            cache_value_bytes=1 if (flags.option(args, "--kv-cache-dtype") or "").startswith("fp8") else 2,
            context_tokens=flags.number(args, "--context-length"),
            tokenizer=flags.option(args, "--tokenizer-path"),
            tokenizer_revision=None,
            adapters=flags.lora_adapters(args),
            running_requests=int(flags.count(args, "--dp-size") * running),
            cache_tokens=cache_tokens and cache_tokens * flags.count(args, "--dp-size"),
        )

    def find(self, python: str, env: Mapping[str, str]) -> Installation | None:
        return find_package(python, env, self.name, ["sglang"])

    def assess(
        self, serving: Serving, installation: Installation | None, env: Mapping[str, str], consult: bool
    ) -> Assessment:
        inherited = {**os.environ, **env} if installation else env
        access.refuse_open_variables(inherited)
        checks.refuse_simulated_acceptance(inherited)
        checks.require_version(installation)
        flags.require_files(serving.args)
        knowledge = knowledge_of(installation, {**env, **launch.ENVIRONMENT}, serving if consult else None)
        ignored = ignored_under_speculation(knowledge.profile.version) if serving.begins_to_speculate else []
        abilities = Abilities(
            stretches_draft=True,
            cuts_context=False,
            changes_mode=False,
            schedules=False,
            vocabulary_bridge=None,
            is_guessed=knowledge.is_guessed,
            added_args=launch.restoring_args(serving),
            ignored_sampling=ignored,
        )
        return Assessment(abilities, list(checks.check_serving(serving, knowledge)))

    def default_memory_share(self, installation: Installation | None, env: Mapping[str, str]) -> float | None:
        return 1.0

    def same_mode(self, server: ServerProcess) -> Command:
        config: dict[str, Any] = self.configuration(server.endpoint) or {}
        is_synchronous = config.get("scheduler.async_scheduling") is False
        return Command(["--disable-overlap-schedule"] if is_synchronous else [])
