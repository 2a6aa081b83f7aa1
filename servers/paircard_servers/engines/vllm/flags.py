"""vLLM's flags: reading their values, and refusing those that may not stand in a plan."""

import bisect
import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard_servers.engines.arguments import ATTACH as ATTACH
from paircard_servers.engines.arguments import grouped as grouped
from paircard_servers.engines.arguments import raise_faults, value_fault
from paircard_servers.engines.interface import Installation
from paircard_servers.engines.vllm.profile import recorded_profile

# The flags that set one key of the speculation, and the [speculation] key that each stands for.
SPECULATION_FLAGS = {
    "--spec-method": "method",
    "--spec-model": "model",
    "--spec-tokens": "num_speculative_tokens",
}
# vLLM refuses this flag on a server that does not speculate.
ACCEPTANCE_PER_REQUEST = "--per-request-spec-decode-metrics"
# Flags whose value may be a file.
_FILE_FLAGS = ("--chat-template", "--tool-parser-plugin", "--reasoning-parser-plugin")
_SAVED = "the plan is saved with the result"
# The flags that may not stand in a plan, each with the reason and the remedy.
REFUSED = {
    ("--speculative-config", "-sc"): "it would reach the baseline too. Write its keys under [speculation]",
    ("--model", "--revision", "--served-model-name"): "[target] names the model. Remove it",
    ("--host", "--port", "--uds"): "servers get a free port on loopback. Remove it",
    ("--ssl-keyfile", "--ssl-certfile", "--api-key"): "launched servers listen on loopback only. Remove it",
    ("--hf-token",): f"{_SAVED}. Set HF_TOKEN in your shell",
    ("--disable-log-stats",): "it turns off the counters that prove speculation. Remove it",
    ("--config",): "the card could not show what the file holds. List its flags here",
}
_REFUSED_IN_PRIVATE: dict[tuple[str, ...], str] = {
    ("--enable-log-requests", "--enable-log-outputs"): "it would write private text to the log. Remove it"
}
# paircard reads the values of these itself, before any variable is filled in.
_READ_FROM_THE_PLAN = re.compile(
    r"-(tp|pp|dp|dpl|pcp|n)|--(.*-parallel-size.*|.*-memory-utilization|kv-cache-(memory.*|dtype)|nnodes"
    r"|max-model-len|tokenizer(-revision)?|(override-)?generation-config|lora-modules|chat-template|.*-plugin)"
)
# Decode context parallelism is not among these: it reuses the tensor-parallel GPUs.
_PARALLEL_SIZES = (
    ("--tensor-parallel-size", "-tp"),
    ("--pipeline-parallel-size", "-pp"),
    ("--data-parallel-size", "-dp"),
    ("--prefill-context-parallel-size", "-pcp"),
)
# With any of these, the command starts only a part of a service.
_ONE_PART = (
    *("--headless", "--data-parallel-rank", "-dpn", "--data-parallel-start-rank", "-dpr"),
    *("--data-parallel-external-lb", "-dpe", "--data-parallel-hybrid-lb", "-dph"),
    *("--data-parallel-multi-port-external-lb", "-dpm"),
)


def flag_name(arg: str) -> str:
    """vLLM takes `--a_b`, `--a-b=1` and `--a-b.c` as spellings of `--a-b`."""
    return re.split(r"[=.]", arg)[0].replace("_", "-")


def full_name(arg: str) -> str:
    """vLLM also takes the beginning of a flag, if only one flag begins so."""
    name = flag_name(arg)
    sorted_flags = recorded_profile().flags
    index = bisect.bisect_left(sorted_flags, name)
    completions = [flag for flag in sorted_flags[index : index + 2] if flag.startswith(name)]
    return completions[0] if name.startswith("--") and len(completions) == 1 else name


def option(args: Sequence[str], *names: str) -> str | None:
    """The last value given for any of these flags. It is empty if the flag has none."""
    value = None
    for arg, following in zip(args, [*args[1:], "--"], strict=False):
        if flag_name(arg) in names or full_name(arg) in names:
            value = arg.partition("=")[2] or ("" if following.startswith("--") else following)
    return value


def without_speculation(args: Sequence[str]) -> list[str]:
    """The shared arguments, for an arm that does not speculate."""
    groups = (group for group in grouped(args) if flag_name(group[0]) != ACCEPTANCE_PER_REQUEST)
    return [word for group in groups for word in group]


def locate_files(args: Sequence[str], base: Path) -> tuple[list[str], dict[str, Path]]:
    """The arguments with each file's full path, and those files by flag. `base` is the plan's folder."""
    located: list[str] = []
    files = {}
    for group in grouped(args):
        name = flag_name(group[0])
        if file := _named_file(group, base):
            files[name.lstrip("-")] = file
            located += [name, str(file)]
        else:
            located += group
    return located, files


def _named_file(group: list[str], base: Path) -> Path | None:
    """The file that a flag names. It is looked for beside the plan, and then in the working folder."""
    name = flag_name(group[0])
    if name not in _FILE_FLAGS or "\n" in "".join(group):
        return None
    value = option(group, name)
    if not value:
        return None
    places = (base / os.path.expanduser(value), Path(value))
    return next((place.absolute() for place in places if os.path.isfile(place)), None)


def missing_files(args: Sequence[str], installation: Installation | None) -> Iterator[str]:
    """A complaint for each flag that names a file which does not exist."""
    for flag in _FILE_FLAGS:
        value = option(args, flag)
        is_template_text = re.search(r"[{}\n]", value or "")
        if not value or is_template_text or os.path.isfile(value):
            continue
        is_module_name = flag != "--chat-template" and not value.endswith(".py")
        if not is_module_name and not _is_built_in_template(value, installation):
            yield f"the file {value} of {flag} is neither beside the plan nor in the working folder"


def _is_built_in_template(name: str, installation: Installation | None) -> bool:
    if installation is None:
        return name.startswith("template_")
    return os.path.isfile(installation.package / "transformers_utils" / "chat_templates" / name)


def number(args: Sequence[str], *names: str) -> float | None:
    """A flag's positive value, with vLLM's suffixes: 2k is 2,000 and 2K is 2,048."""
    match = re.fullmatch(r"(\d{0,20}\.?\d{1,20})([kmgtKMGT]?)", option(args, *names) or "")
    if not match:
        return None
    digits, suffix = match.groups()
    base = 1024 if suffix.isupper() else 1000
    power = ["", "k", "m", "g", "t"].index(suffix.lower())
    return float(digits) * float(base**power) or None


def replica_count(args: Sequence[str]) -> float:
    return number(args, "--data-parallel-size", "-dp") or 1


def gpus_needed(args: Sequence[str]) -> int:
    return math.prod(int(number(args, *spellings) or 1) for spellings in _PARALLEL_SIZES)


def lora_adapters(args: Sequence[str]) -> list[str]:
    """The names by which requests ask for the adapters of `--lora-modules`."""
    modules: list[str] = []
    dotted_name = None
    for word, *values in grouped(args):
        flag, equals, value = word.partition("=")
        values = [value, *values] if equals else values
        if full_name(flag) != "--lora-modules":
            continue
        if "." not in flag:
            modules = values  # The last mention counts.
        elif flag.endswith(".name") and values:
            dotted_name = values[0]
    # vLLM puts what the dotted flags make at the end, so that it replaces the others.
    names = [dotted_name] if dotted_name else map(_adapter_name, modules)
    return list(dict.fromkeys(filter(None, names)))


def _adapter_name(module: str) -> str | None:
    """The name in `name=path` or in a JSON object, or None if vLLM would refuse the module."""
    if "=" in module and "," not in module:
        return module.partition("=")[0]
    try:
        return str(json.loads(module)["name"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def flag_of_several_machines(args: Sequence[str]) -> str | None:
    """The flag that shows this command to be one of several that make a service."""
    if (number(args, "--nnodes", "-n") or 1) > 1:
        return "--nnodes"
    if number(args, "--node-rank", "-r"):
        return "--node-rank"
    local_flags = ("--data-parallel-size-local", "-dpl")
    if option(args, *local_flags) is not None and (number(args, *local_flags) or 0) < replica_count(args):
        return local_flags[0]
    return next((name for name in map(full_name, args) if name in _ONE_PART), None)


def check_flags(args: Sequence[str], private: bool, attached: bool = False) -> None:
    """Raises one SettingError that names every argument which may not stand in a plan."""
    raise_faults(args, _faults(args, private, attached))


def _faults(args: Sequence[str], private: bool, attached: bool) -> Iterator[str]:
    flags = list(dict.fromkeys(map(full_name, args)))
    refusals = REFUSED | _REFUSED_IN_PRIVATE if private else REFUSED
    for names, reason in refusals.items():
        if refused := [flag for flag in flags if flag in names]:
            yield f"{' and '.join(refused)} cannot be used: {reason}."
    partial_flag = None if attached else flag_of_several_machines(args)
    if partial_flag:
        yield f"{partial_flag} makes this one part of a larger service, and {ATTACH}."
    for group in grouped(args):
        if fault := value_fault(full_name(group[0]), group, _READ_FROM_THE_PLAN):
            yield fault
    if speculating := [flag for flag in flags if flag in SPECULATION_FLAGS]:
        lines = "\n".join(_plan_line(flag, option(args, flag) or "") for flag in speculating)
        remedy = f"Remove that and write:\n[speculation]\n{lines}"
        yield f"speculation is not set by {', '.join(speculating)}. {remedy}"


def _plan_line(flag: str, value: str) -> str:
    """The line under [speculation] that stands for a flag."""
    key = SPECULATION_FLAGS[flag]
    return f"{key} = {value}" if value.isdecimal() else f'{key} = "{value}"'
