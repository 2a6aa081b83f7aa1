"""Asks SGLang what it takes, and what it makes of one server. SGLang's own interpreter runs this text.

Standard input is JSON: null, or the server's `model`, its `flags` in groups, and its `speculation` flags.
asking.py reads the answers.
"""

import argparse
import json
import sys
from typing import Any, NoReturn


class _Refused(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Refused(message)


def _profile(parser: _Parser) -> dict[str, Any]:
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm
    from sglang.version import __version__

    flags = {}
    for action in parser._actions:
        for name in action.option_strings:
            flags[name] = name if name.startswith("--no-") else action.option_strings[0]
    algorithms = [algorithm.name for algorithm in SpeculativeAlgorithm]
    return {"version": __version__, "flags": dict(sorted(flags.items())), "algorithms": algorithms}


def _fault(parser: _Parser, words: list[str]) -> str | None:
    try:
        parser.parse_args(words)
    except (_Refused, ValueError, AssertionError) as error:
        return str(error)
    return None


def _failure_to_resolve(words: list[str]) -> Exception | None:
    """SGLang checks a server's arguments against each other, its model and the machine as it resolves."""
    from sglang.srt.server_args import prepare_server_args

    try:
        prepare_server_args(words).resolve_once()
    except Exception as error:
        return error
    return None


def _opinion(parser: _Parser, server: dict[str, Any]) -> dict[str, Any]:
    model = ["--model-path", server["model"]]
    groups = [*server["flags"], *server["speculation"]]
    faults = {group[0]: fault for group in groups if (fault := _fault(parser, [*model, *group]))}
    if faults:
        return {"faults": faults}
    failure = _failure_to_resolve([*model, *(word for group in groups for word in group)])
    if failure is None:
        return {"approves": True}
    said = str(failure) or repr(failure)
    plain = [*model, *(word for group in server["flags"] for word in group)]
    is_deliberate = isinstance(failure, ValueError | AssertionError | NotImplementedError)
    # What fails without the speculation too may be the fault of this machine.
    if is_deliberate and server["speculation"] and _failure_to_resolve(plain) is None:
        return {"refusal": said}
    return {"doubt": said}


def _main() -> None:
    from sglang.srt.plugins import load_plugins
    from sglang.srt.server_args import ServerArgs

    server = json.load(sys.stdin)
    load_plugins()
    parser = _Parser()
    ServerArgs.add_cli_args(parser)
    print("\npaircard-profile", json.dumps(_profile(parser)), flush=True)
    if server:
        print("\npaircard-opinion", json.dumps(_opinion(parser, server)), flush=True)


if __name__ == "__main__":
    _main()
