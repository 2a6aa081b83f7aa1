"""A script for vLLM's own interpreter: it builds a server's configuration, and loads no weights.

Its input is JSON, with a model, the candidate's flags each with their values, the baseline's arguments, and
a speculation. Its last line of output is an Opinion as JSON; see opinion.py. It imports nothing of
paircard's, which that interpreter may lack.
"""

import contextlib
import io
import json
import sys
import traceback
from importlib import import_module
from typing import Any


def _serve_parser() -> Any:
    platforms: Any = import_module("vllm.platforms")
    if platforms.current_platform.is_unspecified():  # With no GPU, not even the flags could be listed.
        platforms.current_platform = import_module("vllm.platforms.cpu").CpuPlatform()
    parser = import_module("vllm.utils.argparse_utils").FlexibleArgumentParser()
    command = import_module("vllm.entrypoints.cli.serve").ServeSubcommand()
    return parser, command, command.subparser_init(parser.add_subparsers(dest="subparser"))


def _parsers() -> dict[str, list[str]]:
    managers = {
        "--tool-call-parser": import_module("vllm.tool_parsers").ToolParserManager,
        "--reasoning-parser": import_module("vllm.reasoning").ReasoningParserManager,
    }
    return {flag: sorted(manager.list_registered()) for flag, manager in managers.items()}


def _words(error: BaseException) -> str:
    if hasattr(error, "errors"):  # A validator's, whose own text also repeats all of its input.
        return " ".join(str(one["msg"]).removeprefix("Value error, ") for one in error.errors())
    return str(error) or type(error).__name__


def _parse(parser: Any, words: list[str]) -> Any:
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            args = parser.parse_args(["serve", *words])
        except SystemExit:
            raise ValueError(said.getvalue().rpartition("error: ")[2].strip()) from None
    args.model = args.model_tag
    return args


def _build(args: Any) -> tuple[Any, Exception | None]:
    """The speculation's configuration if it came that far, and what stopped the whole."""
    engine_args, built = import_module("vllm.engine.arg_utils").AsyncEngineArgs.from_cli_args(args), [None]
    create = engine_args.create_speculative_config

    def create_and_keep(*values: Any, **named: Any) -> Any:
        built.append(create(*values, **named))
        return built[-1]

    engine_args.create_speculative_config = create_and_keep
    try:
        engine_args.create_engine_config()
    except Exception as error:
        return built[-1], error
    return built[-1], None


def _judge(parser: Any, baseline: list[str], candidate: list[str], speculation: Any) -> dict[str, Any]:
    built, error = None, None
    if speculation:
        built, error = _build(_parse(parser, [*candidate, "--speculative-config", json.dumps(speculation)]))
    baseline_error = _build(_parse(parser, baseline))[1]
    opinion: dict[str, Any] = {"takes_speculation": built is not None}
    if built and built.method == "mtp":
        opinion["finds_mtp"] = (
            built.draft_model_config.architectures != built.target_model_config.architectures
        )
    if error:
        steps = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        own = "create_and_keep" in steps or baseline_error is None
        refusal = isinstance(error, ValueError | NotImplementedError | ImportError)
        opinion["refusal" if own and refusal else "doubt"] = _words(error)
    elif speculation and isinstance(baseline_error, ValueError):
        opinion["faults"] = {
            "": f"the baseline, which does not speculate, would fail: {_words(baseline_error)}"
        }
    elif baseline_error:
        opinion["doubt"] = _words(baseline_error)
    return opinion


def _main() -> dict[str, Any]:
    asked, (parser, command, serve) = json.load(sys.stdin), _serve_parser()
    known = {"flags": sorted(serve._option_string_actions), "parsers": _parsers()}
    faults, words = {}, [asked["model"]]
    for flag in asked["flags"]:  # One at a time, since the parser stops at its first complaint.
        try:
            _parse(parser, [asked["model"], *flag])
            words += flag
        except Exception as error:
            faults[flag[0]] = _words(error)
    if not faults:
        try:
            command.validate(_parse(parser, words))
        except Exception as error:
            faults[""] = _words(error)
    if faults:
        return known | {"faults": faults}
    return known | _judge(parser, [asked["model"], *asked["baseline"]], words, asked["speculation"])


if __name__ == "__main__":
    print(f"\n{json.dumps(_main())}")
