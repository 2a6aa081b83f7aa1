"""A script for vLLM's own interpreter. It builds configurations, and loads no weights.

It prints a Profile (see profile.py) and then, if its input holds a plan, an Opinion (see asking.py). Each is
one line of JSON after a label. It imports nothing of paircard's, which that interpreter may lack.
"""

import contextlib
import dataclasses
import io
import json
import re
import sys
import traceback
import types
import typing
from collections.abc import Iterator
from importlib import import_module
from typing import Any

# vLLM fills in these fields of the speculation's configuration itself.
_INTERNAL_KEY = re.compile(r"(target|draft)_(model|parallel)_config")
_JSON_TYPES = (bool, int, float, str, list, dict)


class _ServeCommand:
    """The parser and the validation of `vllm serve`."""

    def __init__(self) -> None:
        platforms: Any = import_module("vllm.platforms")
        if platforms.current_platform.is_unspecified():  # With no GPU, not even the flags could be listed.
            platforms.current_platform = import_module("vllm.platforms.cpu").CpuPlatform()
        self._parser = import_module("vllm.utils.argparse_utils").FlexibleArgumentParser()
        self._subcommand = import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
        subparser = self._subcommand.subparser_init(self._parser.add_subparsers(dest="subparser"))
        self.flags = sorted(subparser._option_string_actions)

    def parse(self, words: list[str]) -> Any:
        with contextlib.redirect_stderr(io.StringIO()) as complaint:
            try:
                args = self._parser.parse_args(["serve", *words])
            except SystemExit:
                raise ValueError(complaint.getvalue().rpartition("error: ")[2].strip()) from None
        args.model = args.model_tag
        return args

    def validate(self, words: list[str]) -> None:
        self._subcommand.validate(self.parse(words))


def _profile(serve: _ServeCommand) -> dict[str, Any]:
    config = import_module("vllm.config")
    return {
        "version": import_module("vllm").__version__,
        "flags": serve.flags,
        "parsers": _parsers(),
        "speculation_keys": {
            field.name: _speculation_key(field.type)
            for field in dataclasses.fields(config.SpeculativeConfig)
            if field.init and not _INTERNAL_KEY.fullmatch(field.name)
        },
        "mtp_families": _mtp_families(config.SpeculativeConfig),
        "traits": _traits(config),
    }


def _parsers() -> dict[str, list[str]]:
    managers = {
        "--tool-call-parser": import_module("vllm.tool_parsers").ToolParserManager,
        "--reasoning-parser": import_module("vllm.reasoning").ReasoningParserManager,
    }
    return {flag: sorted(manager.list_registered()) for flag, manager in managers.items()}


def _speculation_key(annotation: Any) -> dict[str, list[str]]:
    """The types and the choices that an annotation allows. Neither, if it allows a class of vLLM's."""
    type_names = []
    choices: list[str] = []
    for alternative in _alternatives(annotation):
        origin = typing.get_origin(alternative) or alternative
        if origin is typing.Literal:
            choices += [choice for choice in typing.get_args(alternative) if isinstance(choice, str)]
        elif origin in _JSON_TYPES:
            type_names.append(origin.__name__)
        elif origin is not types.NoneType:
            return {}
    return {"types": type_names, "choices": choices}


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _strings_in(function: Any) -> Iterator[str]:
    """The string constants of a function, also those in its tuples and sets."""
    for constant in function.__code__.co_consts:
        members = constant if isinstance(constant, tuple | frozenset) else [constant]
        yield from (member for member in members if isinstance(member, str))


def _mtp_families(speculative_config: Any) -> list[str]:
    """vLLM lists them nowhere. One function turns a target's config into its drafter's, so that is tried
    on each name that it mentions, as a model type and as an architecture.
    """
    override = getattr(speculative_config, "hf_config_override", None)
    if override is None:
        return []

    def finds_a_drafter(name: str) -> bool:
        target = import_module("transformers").PretrainedConfig(num_nextn_predict_layers=1)
        target.model_type = name
        target.architectures = [name]
        try:
            drafter = override(target)
        except Exception:  # Only a family's own branch reads the fields that this config lacks.
            return True
        return (
            drafter.architectures != [name]
            and "mtp" in f"{drafter.model_type} {drafter.architectures}".lower()
        )

    return sorted(filter(finds_a_drafter, set(_strings_in(override))))


def _traits(config: Any) -> dict[str, bool]:
    envs = import_module("vllm.envs")
    speculative_config = config.SpeculativeConfig
    ngram = _ngram_config(config)
    return {
        "stretches_heads": hasattr(speculative_config, "_maybe_override_draft_max_position_embeddings"),
        "cuts_context": hasattr(config.VllmConfig, "_limit_max_model_len_to_draft"),
        "limits_parallel_drafting": bool(ngram) and not _ngram_config(config, parallel_drafting=True),
        "reads_method_from_name": "eagle-" in _strings_in(speculative_config.__post_init__),
        "refuses_min_p": _refuses_min_p(ngram),
        "has_two_runners": "VLLM_USE_V2_MODEL_RUNNER" in envs.environment_variables,
        "fills_the_gpu": "enable_extensible_kv_cache" in config.CacheConfig.__dataclass_fields__,
        # A version that does not tell is taken to save it, which is the safe guess.
        "saves_api_key": not hasattr(envs, "compile_factors") or "VLLM_API_KEY" in envs.compile_factors(),
    }


def _ngram_config(config: Any, **keys: Any) -> Any:
    """The configuration of a speculation that needs no model, or None if vLLM refuses it."""
    try:
        return config.SpeculativeConfig(method="ngram", num_speculative_tokens=1, **keys)
    except Exception:
        return None


def _refuses_min_p(speculation: Any) -> bool:
    request = import_module("vllm.sampling_params").SamplingParams(min_p=0.1)
    try:
        request._validate_spec_decode(speculation)
    except Exception as error:  # A version without the limit has no such method.
        return "min_p" in str(error)
    return False


def _opinion(serve: _ServeCommand, plan: dict[str, Any]) -> dict[str, Any]:
    """`plan` has a model, the candidate's flags each with its values, the baseline's arguments and the
    speculation.
    """
    faults = {}
    candidate = [plan["model"]]
    for flag in plan["flags"]:  # One at a time, since the parser stops at its first complaint.
        try:
            serve.parse([plan["model"], *flag])
            candidate += flag
        except Exception as error:
            faults[flag[0]] = _message(error)
    if faults:
        return {"faults": faults}
    try:
        serve.validate(candidate)
    except Exception as error:
        return {"faults": {"": _message(error)}}
    return _judge(serve, [plan["model"], *plan["baseline"]], candidate, plan["speculation"])


def _judge(
    serve: _ServeCommand, baseline: list[str], candidate: list[str], speculation: Any
) -> dict[str, Any]:
    """Builds the configurations of both arms. What fails in both is not the speculation's fault."""
    built = None
    error = None
    if speculation:
        built, error = _build(serve.parse([*candidate, "--speculative-config", json.dumps(speculation)]))
    _, baseline_error = _build(serve.parse(baseline))
    opinion: dict[str, Any] = {"takes_speculation": built is not None}
    if built and built.method == "mtp":
        drafter_architectures = built.draft_model_config.architectures
        opinion["finds_mtp"] = drafter_architectures != built.target_model_config.architectures
    if error:
        functions = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        is_about_speculation = "create_and_keep" in functions or baseline_error is None
        is_refusal = isinstance(error, ValueError | NotImplementedError | ImportError)
        opinion["refusal" if is_about_speculation and is_refusal else "doubt"] = _message(error)
    elif speculation and isinstance(baseline_error, ValueError):
        fault = f"the baseline, which does not speculate, would fail: {_message(baseline_error)}"
        opinion["faults"] = {"": fault}
    elif baseline_error:
        opinion["doubt"] = _message(baseline_error)
    return opinion


def _build(args: Any) -> tuple[Any, Exception | None]:
    """The speculation's configuration if vLLM came that far, and the error that stopped the whole."""
    engine_args = import_module("vllm.engine.arg_utils").AsyncEngineArgs.from_cli_args(args)
    create = engine_args.create_speculative_config
    built = None

    def create_and_keep(*values: Any, **named: Any) -> Any:
        nonlocal built
        built = create(*values, **named)
        return built

    engine_args.create_speculative_config = create_and_keep
    try:
        engine_args.create_engine_config()
    except Exception as error:
        return built, error
    return built, None


def _message(error: BaseException) -> str:
    if hasattr(error, "errors"):  # The text of a validator's error also repeats all of its input.
        return " ".join(str(entry["msg"]).removeprefix("Value error, ") for entry in error.errors())
    return str(error) or type(error).__name__


def _main() -> None:
    plan = json.load(sys.stdin)
    serve = _ServeCommand()
    # The profile is flushed first, so that it arrives even if judging the plan crashes or hangs.
    print(f"\npaircard-profile {json.dumps(_profile(serve))}", flush=True)
    if plan:
        print(f"\npaircard-opinion {json.dumps(_opinion(serve, plan))}", flush=True)


if __name__ == "__main__":
    _main()
