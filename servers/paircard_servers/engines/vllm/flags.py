"""vLLM's flags: reading their values, and refusing those that may not stand in a plan."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard_loadgen import SettingError
from paircard_servers.engines.interface import Installation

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


def flag_name(arg: str) -> str:
    """vLLM takes `--a_b`, `--a-b=1` and `--a-b.c` as spellings of `--a-b`."""
    return re.split(r"[=.]", arg)[0].replace("_", "-")


def option(args: Sequence[str], *names: str) -> str | None:
    """The last value given for any of these flags; empty if the flag has none."""
    value = None
    for arg, following in zip(args, [*args[1:], "--"], strict=False):
        if flag_name(arg) in names:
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
    found = re.fullmatch(r"(\d*\.?\d+)([kmgtKMGT]?)", option(args, *names) or "")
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


def check_flags(args: Sequence[str], private: bool) -> None:
    flags = [flag_name(arg) for arg in args]
    faults = [
        f'{arg.split()[0]} and its value are one item. Write ["--flag", "value"].'
        for arg in args
        if re.match(r"--[\w-]+\s", arg)
    ]
    for names, reason in (REFUSED | (_REFUSED_IN_PRIVATE if private else {})).items():
        if found := [flag for flag in dict.fromkeys(flags) if flag in names]:
            faults.append(f"{' and '.join(found)} cannot be used: {reason}.")
    if old := [flag for flag in flags if flag in SPECULATION_FLAGS]:
        modern = "\n".join(_modern_line(flag, option(args, flag) or "") for flag in old)
        faults.append(
            f"speculation is not set by {', '.join(old)}. Remove that and write:\n[speculation]\n{modern}"
        )
    if faults:
        raise SettingError("engine.args", ": " + "\n- ".join(["correct these."] * (len(faults) > 1) + faults))


def _modern_line(flag: str, value: str) -> str:
    key = SPECULATION_FLAGS[flag]
    if value == "[ngram]":
        return 'method = "ngram"'
    line = f"{key} = {value}" if value.isdecimal() else f'{key} = "{value}"'
    return f'method = "draft_model"\n{line}' if flag == "--speculative-model" else line
