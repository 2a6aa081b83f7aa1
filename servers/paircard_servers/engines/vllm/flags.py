"""vLLM's flags: reading their values, and refusing those that may not stand in a plan."""

import bisect
import functools
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard_loadgen import MOST_NESTING, SettingError
from paircard_servers.engines.interface import Installation
from paircard_servers.variables import REFERENCE

# Separate flags of older and newer vLLM, and the [speculation] key that each stands for.
SPECULATION_FLAGS = {
    "--speculative-model": "model",
    "--num-speculative-tokens": "num_speculative_tokens",
    "--speculative-draft-tensor-parallel-size": "draft_tensor_parallel_size",
    "-spec-draft-tp": "draft_tensor_parallel_size",
    "--speculative-model-quantization": "quantization",
    "--speculative-max-model-len": "max_model_len",
    "--speculative-disable-by-batch-size": "disable_by_batch_size",
    "--ngram-prompt-lookup-max": "prompt_lookup_max",
    "--ngram-prompt-lookup-min": "prompt_lookup_min",
    "--spec-method": "method",
    "--spec-model": "model",
    "--spec-tokens": "num_speculative_tokens",
}
# Flags whose value may be a file.
_FILE_FLAGS = ("--chat-template", "--tool-parser-plugin", "--reasoning-parser-plugin")
_SAVED = "the plan is saved with the result"
REFUSED = {
    ("--speculative-config", "-sc"): "it would reach the baseline too. Write its keys under [speculation]",
    ("--model", "--revision", "--served-model-name"): "[target] names the model. Remove it",
    ("--host", "--port", "--uds"): "servers get a free port on loopback. Remove it",
    ("--ssl-keyfile", "--ssl-certfile", "--api-key"): "launched servers listen on loopback only. Remove it",
    ("--hf-token",): f"{_SAVED}. Set HF_TOKEN in your shell",
    ("--disable-log-stats",): "it turns off the counters that prove speculation. Remove it",
    ("--config",): "the card could not show what the file holds. List its flags here",
    (
        "--use-v2-block-manager",
        "--speculative-disable-mqa-scorer",
        "--spec-decoding-acceptance-method",
        "--disable-logprobs-during-spec-decoding",
    ): "vLLM dropped it with its old engine. Remove it",
}
_REFUSED_IN_PRIVATE: dict[tuple[str, ...], str] = {
    ("--enable-log-requests", "--enable-log-outputs"): "it would write private text to the log. Remove it"
}
# paircard reads the values of these itself, before any variable is filled in.
_READ_FROM_THE_PLAN = re.compile(
    r"-(tp|pp|dp|dpl|pcp|n)|--(.*-parallel-size.*|.*-memory-utilization|kv-cache-(memory.*|dtype)|nnodes"
    r"|max-model-len|tokenizer(-revision)?|(override-)?generation-config|lora-modules|chat-template|.*-plugin)"
)
# With any of these, the command starts only a part of a service.
_ONE_PART = (
    *("--headless", "--data-parallel-rank", "-dpn", "--data-parallel-start-rank", "-dpr"),
    *("--data-parallel-external-lb", "-dpe", "--data-parallel-hybrid-lb", "-dph"),
    *("--data-parallel-multi-port-external-lb", "-dpm"),
)
ATTACH = (
    "paircard launches whole servers on one machine. Start the baseline and the candidate yourself, "
    "and attach to them: give each one's url under [baseline] and [candidate]"
)
# Linux starts no program with a longer argument.
_LONGEST_ARGUMENT = (128 << 10) - 1
_MOST_ARGUMENTS = 5000


def flag_name(arg: str) -> str:
    """vLLM takes `--a_b`, `--a-b=1` and `--a-b.c` as spellings of `--a-b`."""
    return re.split(r"[=.]", arg)[0].replace("_", "-")


@functools.cache
def recorded_flags() -> list[str]:
    """Those of the newest version that was recorded, in order."""
    _, opinion = json.loads(Path(__file__).with_name("flags.json").read_bytes())
    return sorted(opinion["flags"])


def full_name(arg: str) -> str:
    """vLLM also takes the beginning of a flag, if only one flag begins so."""
    name = flag_name(arg)
    at = bisect.bisect_left(recorded_flags(), name)
    longer = [flag for flag in recorded_flags()[at : at + 2] if flag.startswith(name)]
    return longer[0] if name.startswith("--") and len(longer) == 1 else name


def option(args: Sequence[str], *names: str) -> str | None:
    """The last value given for any of these flags; empty if the flag has none."""
    value = None
    for arg, following in zip(args, [*args[1:], "--"], strict=False):
        if flag_name(arg) in names or full_name(arg) in names:
            value = arg.partition("=")[2] or ("" if following.startswith("--") else following)
    return value


def grouped(args: Sequence[str]) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for arg in args:
        if not groups or re.match(r"--?[A-Za-z]", arg):
            groups.append([])
        groups[-1].append(arg)
    return groups


def locate_files(args: Sequence[str], base: Path) -> tuple[list[str], dict[str, Path]]:
    """The arguments with each file's full path, and those files by flag. `base` is the plan's folder."""
    located, files = list[str](), {}
    for group in grouped(args):
        name = flag_name(group[0])
        value = option(group, name) if name in _FILE_FLAGS and "\n" not in "".join(group) else None
        places = (base / os.path.expanduser(value), Path(value)) if value else ()
        if file := next((place for place in places if os.path.isfile(place)), None):
            files[name.lstrip("-")], group = file.absolute(), [name, str(file.absolute())]
        located += group
    return located, files


def missing_files(args: Sequence[str], installation: Installation | None) -> Iterator[str]:
    """A chat template may also be given as its text, or be one of vLLM's own; a plug-in may be a module."""
    for flag in _FILE_FLAGS:
        if not (value := option(args, flag)) or re.search(r"[{}\n]", value) or os.path.isfile(value):
            continue
        if flag != "--chat-template" and not value.endswith(".py"):
            continue
        own = installation and installation.package / "transformers_utils" / "chat_templates" / value
        if not (os.path.isfile(own) if own else value.startswith("template_")):
            yield f"the file {value} of {flag} is neither beside the plan nor in the working folder"


def number(args: Sequence[str], *names: str) -> float | None:
    """A flag's positive value, with vLLM's suffixes: 2k is 2,000 and 2K is 2,048."""
    found = re.fullmatch(r"(\d{0,20}\.?\d{1,20})([kmgtKMGT]?)", option(args, *names) or "")
    if not found:
        return None
    power = " kmgt".index(found[2].lower() or " ")
    return float(found[1]) * float((1024 if found[2].isupper() else 1000) ** power) or None


def gpus_needed(args: Sequence[str]) -> int:
    count = 1
    # Decode context parallelism is not among these: it reuses the tensor-parallel GPUs.
    for way, short in (("tensor", "t"), ("pipeline", "p"), ("data", "d"), ("prefill-context", "pc")):
        count *= int(number(args, f"--{way}-parallel-size", f"-{short}p") or 1)
    return count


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
    """From `name=path`, or from a JSON object. None if vLLM would refuse it."""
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
    local = ("--data-parallel-size-local", "-dpl")
    replicas = number(args, "--data-parallel-size", "-dp") or 1
    if option(args, *local) is not None and (number(args, *local) or 0) < replicas:
        return local[0]
    return next((name for name in map(full_name, args) if name in _ONE_PART), None)


def check_flags(args: Sequence[str], private: bool, attached: bool = False) -> None:
    if len(args) > _MOST_ARGUMENTS:
        raise SettingError("engine.args", f" has more than {_MOST_ARGUMENTS:,} items. Shorten it.")
    flags = [full_name(arg) for arg in args]
    faults = [
        f'{arg.split()[0]} and its value are one item. Write ["--flag", "value"].'
        for arg in args
        if re.match(r"--[\w-]+\s", arg)
    ]
    for names, reason in (REFUSED | (_REFUSED_IN_PRIVATE if private else {})).items():
        if found := [flag for flag in dict.fromkeys(flags) if flag in names]:
            faults.append(f"{' and '.join(found)} cannot be used: {reason}.")
    if not attached and (flag := flag_of_several_machines(args)):
        faults.append(f"{flag} makes this one part of a larger service, and {ATTACH}.")
    faults += filter(None, map(_value_fault, grouped(args)))
    if old := [flag for flag in dict.fromkeys(flags) if flag in SPECULATION_FLAGS]:
        modern = "\n".join(_modern_line(flag, option(args, flag) or "") for flag in old)
        faults.append(
            f"speculation is not set by {', '.join(old)}. Remove that and write:\n[speculation]\n{modern}"
        )
    if faults:
        raise SettingError("engine.args", ": " + "\n- ".join(["correct these."] * (len(faults) > 1) + faults))


def _value_fault(group: list[str]) -> str | None:
    """Of one flag and its values."""
    name = full_name(group[0])[:80]
    if any(len(word.encode()) > _LONGEST_ARGUMENT or "\0" in word for word in group):
        return f"{name} has a value that no program can be given: over 128 KiB, or with a NUL. Correct it."
    if max(map(_nesting, group)) > MOST_NESTING:
        return f"{name} is nested more than {MOST_NESTING} deep. Flatten it."
    if any(map(REFERENCE.search, group)) and (_READ_FROM_THE_PLAN.fullmatch(name) or "$" in name):
        return f"{name} must be known from the plan alone, so no variable can stand in it. Write its value."
    return None


def _nesting(word: str) -> int:
    """Of the brackets outside of its strings."""
    pieces = re.findall(r'"(?:\\.|[^"\\])*+"?|([\[{])|([\]}])', word)
    return max(itertools.accumulate(len(opens) - len(closes) for opens, closes in pieces), default=0)


def _modern_line(flag: str, value: str) -> str:
    key = SPECULATION_FLAGS[flag]
    if value == "[ngram]":
        return 'method = "ngram"'
    line = f"{key} = {value}" if value.isdecimal() else f'{key} = "{value}"'
    return f'method = "draft_model"\n{line}' if flag == "--speculative-model" else line
