"""How a user already serves: a `vllm serve` line, a script or `docker run` line that holds one, or YAML."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import Any

from paircard_loadgen import InputError, secrets_in
from paircard_servers.engines.interface import Deployment
from paircard_servers.engines.vllm.flags import REFUSED, SPECULATION_FLAGS, flag_name
from paircard_servers.scrubbing import names_a_secret
from paircard_servers.shell import ShellCommand, shell_commands, unknown_in

# A flag as it was written, and its values.
_Flag = tuple[str, list[str]]
_KEPT_VARIABLE = re.compile(
    r"(VLLM|NCCL|PYTORCH|TORCH|OMP)_(?!HOST_IP$|PORT$|CONFIGURE_LOGGING$|LOGGING_)\w+"
)
# Docker's options that take no value.
_SWITCH = re.compile(r"-[ditP]+|--(rm|detach|interactive|tty|privileged|init|read-only|replace)")
_SECRET = "it looks like a secret, and plans are saved"


def read_deployment(text: str, read_file: Callable[[str], str]) -> Deployment:
    command = ShellCommand(1, [], {})
    if (flags := _yaml_flags(text)) is None:
        command = _the_command(text)
        flags = _flags(command.words)
    for flag, values in [one for one in flags if flag_name(one[0]) == "--config"]:
        if (earlier := _yaml_flags(read_file(_known(flag, values)))) is None:
            raise InputError(f"{flag} {values[0]} holds no YAML settings. Correct that file.")
        flags = [*earlier, *(one for one in flags if one[0] != flag)]
    named, args, speculation, notes = dict[str, str](), list[str](), dict[str, Any](), list[str]()
    # As in vLLM, the last mention of a flag counts.
    for flag, values in {flag.replace("_", "-"): (flag, values) for flag, values in flags}.values():
        name = flag_name(flag)
        refused = next((reason for names, reason in REFUSED.items() if name in names), None)
        if name in ("--model", "--revision"):
            named[name] = _known(flag, values)
        elif name in ("--speculative-config", "-sc", *SPECULATION_FLAGS):
            speculation |= _speculation(flag, _known(flag, values))
        elif refused or any(secrets_in({flag: list(map(_json, values))})):
            for value in values[1:]:  # A variable that follows may hold further flags.
                _known(f"What follows {flag}", [value])
            notes.append(f"Left out {flag}: {refused.partition('. ')[0] if refused else _SECRET}.")
        else:
            args += [flag, *(_known(flag, [value]) for value in values)]
    if "--model" not in named:
        raise InputError("it names no model. Put the model after `vllm serve`, or under `model:`.")
    if speculation and "method" not in speculation:
        speculation = {"method": _guessed_method(str(speculation.get("model", ""))), **speculation}
        notes.append(f"No speculation method is given, so '{speculation['method']}' is a guess. Check it.")
    if speculation.get("model") in ("ngram", "[ngram]"):
        del speculation["model"]
    env = {}
    for name, value in command.variables.items():
        if names_a_secret(name) or any(secrets_in(value)):
            notes.append(f"Left out {name}: {_SECRET}. Export it if the server needs it.")
        elif _KEPT_VARIABLE.fullmatch(name) and not unknown_in(value):
            env[name] = value
        else:
            notes.append(f"Left out {name}. Export it if the server needs it.")
    return Deployment(named["--model"], named.get("--revision"), args, env, speculation, notes)


def _known(flag: str, values: list[str]) -> str:
    if len(values) != 1:
        raise InputError(f"{flag} has {len(values)} values and takes one. Check the quotes around it.")
    if unknown := unknown_in(values[0]):
        raise InputError(
            f"{flag} needs {unknown}, which has no single value here. Write the value in its place."
        )
    return values[0]


def _json(text: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _speculation(flag: str, text: str) -> dict[str, Any]:
    value = _json(text)
    if key := SPECULATION_FLAGS.get(flag_name(flag)):
        return {key: value}
    for key in reversed(flag.split(".")[1:]):
        value = {key.replace("-", "_"): value}
    if not isinstance(value, dict):
        raise InputError(f"{flag} is not a JSON object. Check the quotes around it.")
    if any(secrets_in(value)):
        raise InputError(f"{flag} holds what looks like a secret, and plans are saved. Take it out.")
    return {key: member for key, member in value.items() if member is not None}


def _guessed_method(draft: str) -> str:
    named = [method for method in ("ngram", "eagle3", "eagle") if method in draft.lower()]
    return named[0] if named else "draft_model" if draft else "mtp"


def _yaml_flags(text: str) -> list[_Flag] | None:
    """None unless it is a YAML mapping of flags."""
    import yaml

    try:
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark and re.search("(?m)^model:", text):
            line = error.problem_mark.line + 1
            raise InputError(f"line {line} is not valid YAML: {error.problem}. Correct it.") from None
        return None
    if not isinstance(settings, dict) or not all(re.fullmatch(r"[\w.-]+", str(key)) for key in settings):
        return None
    flags = list[_Flag]()
    for key, value in settings.items():
        if value is True:
            flags.append((f"--{key}", []))
        elif value is False:
            if not str(key).startswith("disable"):  # Those are off unless they are given.
                flags.append((f"--no-{key}", []))
        elif value not in (None, []):
            listed = value if isinstance(value, list) else [value]
            flags.append(
                (f"--{key}", [json.dumps(v, default=str) if isinstance(v, dict) else str(v) for v in listed])
            )
    return flags


def _flags(words: list[str]) -> list[_Flag]:
    flags: list[_Flag] = [("--model", [])]
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            flag, equals, value = word.partition("=")
            flags.append((_known("A flag's name", [flag]), [value] if equals else []))
        elif unknown_in(word) not in ("$@", "$*"):
            flags[-1][1].append(word)
    return flags if flags[0][1] else flags[1:]


def _the_command(script: str) -> ShellCommand:
    found = list(_serving_commands(script))
    if not found:
        raise InputError("it holds no `vllm serve` command and is not vLLM's YAML. Give one of those.")
    if len(found) > 1:
        lines = ", ".join(str(command.line) for command in found)
        raise InputError(
            f"it starts vLLM more than once, on lines {lines}. Give only the command that you mean."
        )
    return found[0]


def _serving_commands(script: str) -> Iterator[ShellCommand]:
    """Each with the words that follow `vllm serve`."""
    for line, words, variables in shell_commands(script):
        if words and words[0].startswith("--"):
            raise InputError(f"line {line} begins with a flag. End the line before it with a backslash.")
        mounts = dict[str, str]()
        if {"docker", "podman"} & set(_names(words[:2])) and "run" in words:
            image, words, variables, mounts = _container(words[words.index("run") + 1 :], variables)
            if "vllm" in image and "vllm" not in _names(words) and not {"-m", "-c", "-lc"} & set(words[:2]):
                words = ["vllm", *words] if words[:1] == ["serve"] else ["vllm", "serve", *words]
        names = _names(words)
        if names[:1] in (["echo"], ["printf"], ["pkill"], ["pgrep"]):
            continue
        for at, name in enumerate(names):
            if name == "vllm.entrypoints.openai.api_server" or names[at - 1 : at + 1] == ["vllm", "serve"]:
                inner = [ShellCommand(line, words[at + 1 :], {})]
            elif at and words[at - 1] in ("-c", "-lc"):
                inner = list(_serving_commands(words[at]))
            else:
                continue
            for one in inner:
                yield ShellCommand(
                    line, [_on_host(word, mounts) for word in one.words], variables | one.variables
                )
            break


def _names(words: list[str]) -> list[str]:
    """Programs are known by name, in whichever folder they lie."""
    return [PurePosixPath(word).name for word in words]


def _container(
    words: list[str], outer: dict[str, str]
) -> tuple[str, list[str], dict[str, str], dict[str, str]]:
    """From the words after `docker run`: the image, its command, its variables and its mounted folders."""
    rest, variables, mounts = iter(words), dict[str, str](), dict[str, str]()
    for word in rest:
        if not word.startswith("-"):
            return word, list(rest), variables, mounts
        option, equals, value = word.partition("=")
        value = value if equals or _SWITCH.fullmatch(option) else next(rest, "")
        if option in ("-e", "--env"):
            name, equals, own = value.partition("=")
            variables |= {name: own} if equals else {name: outer[name]} if name in outer else {}
        elif option in ("-v", "--volume") and ":" in value:
            host, inside, *_ = value.split(":")
            mounts[inside.rstrip("/")] = host.rstrip("/")
    return "", [], variables, mounts


def _on_host(word: str, mounts: dict[str, str]) -> str:
    if not mounts:
        return word
    inside = "|".join(map(re.escape, sorted(mounts, key=len, reverse=True)))
    return re.sub(rf'(?<![^="])(?:{inside})(?![^/"])', lambda found: mounts[found[0]], word)
