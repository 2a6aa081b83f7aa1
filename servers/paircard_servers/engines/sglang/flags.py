"""SGLang's flags: reading their values, and refusing those that may not stand in a plan."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard_loadgen import SettingError
from paircard_servers.engines.arguments import ATTACH, grouped, raise_faults, value_fault
from paircard_servers.engines.sglang.profile import recorded_profile

SPECULATION_PREFIX = "--speculative-"
# The flags that may not stand in a plan, each with the reason and the remedy.
REFUSED = {
    ("--model-path", "--revision", "--served-model-name"): "[target] names the model. Remove it",
    ("--host", "--port", "--nccl-port", "--dist-init-addr"): "servers get free ports on loopback. Remove it",
    (
        *("--api-key", "--admin-api-key", "--ssl-keyfile", "--ssl-certfile", "--ssl-ca-certs"),
        *("--ssl-keyfile-password", "--enable-ssl-refresh"),
    ): "launched servers listen on loopback only. Remove it",
    ("--crash-dump-folder",): "a dump would hold this run's secret. Remove it",
    ("--delete-ckpt-after-loading",): "the next server needs the checkpoint too. Remove it",
    ("--config",): "the card could not show what the file holds. List its flags here",
}
_REFUSED_IN_PRIVATE: dict[tuple[str, ...], str] = {
    ("--log-requests", "--export-metrics-to-file"): "it would write private text to a file. Remove it"
}
# paircard reads the values of these itself, before any variable is filled in.
_READ_FROM_THE_PLAN = re.compile(
    r"--((tp|pp|dp|attn-dp)-size|nnodes|mem-fraction-static|max-total-tokens|max-running-requests"
    r"|kv-cache-dtype|context-length|tokenizer-path|sampling-defaults|lora-paths|(chat|completion)-template)"
)
_FILE_FLAGS = ("--chat-template", "--completion-template")
_SUFFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


def full_name(word: str) -> str:
    """A flag's first name. SGLang also takes aliases, and a beginning that only one flag has."""
    name = word.partition("=")[0]
    flags = recorded_profile().flags
    if name in flags or not name.startswith("--"):
        return flags.get(name, name)
    completions = {first for flag, first in flags.items() if flag.startswith(name)}
    return completions.pop() if len(completions) == 1 else name


def values_of(args: Sequence[str], flag: str) -> list[str] | None:
    """The values at the flag's last mention, or None if it has none."""
    for word, *values in reversed(grouped(args)):
        if full_name(word) == flag:
            _, equals, value = word.partition("=")
            return [value, *values] if equals else values
    return None


def option(args: Sequence[str], flag: str) -> str | None:
    """The flag's value. It is empty if the flag takes none."""
    values = values_of(args, flag)
    return None if values is None else "".join(values[:1])


def number(args: Sequence[str], flag: str) -> float | None:
    """A flag's positive value, with SGLang's suffixes: 2k is 2,000 and 2Ki is 2,048."""
    match = re.fullmatch(r"(\d{0,20}\.?\d{1,20})(k|[MG]|[KMG]i|)", option(args, flag) or "")
    return (float(match[1]) * _SUFFIXES[match[2]] or None) if match else None


def count(args: Sequence[str], flag: str) -> int:
    """The value of a flag whose default is 1."""
    return int(number(args, flag) or 1)


def has_data_parallel_attention(args: Sequence[str]) -> bool:
    return option(args, "--enable-dp-attention") is not None or count(args, "--attn-dp-size") > 1


def gpus_needed(args: Sequence[str]) -> int:
    """Data-parallel attention divides the tensor-parallel GPUs, and takes no further ones."""
    replicas = 1 if option(args, "--enable-dp-attention") is not None else count(args, "--dp-size")
    return count(args, "--tp-size") * count(args, "--pp-size") * replicas


def lora_adapters(args: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(_adapter_name, values_of(args, "--lora-paths") or [])))


def _adapter_name(adapter: str) -> str:
    """It is given as a JSON object, as `name=path`, or as a path that is also its name."""
    try:
        return str(json.loads(adapter)["lora_name"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return adapter.partition("=")[0]


def locate_files(args: Sequence[str], base: Path) -> tuple[list[str], dict[str, Path]]:
    """The arguments with each file's full path, and those files by flag. `base` is the plan's folder."""
    located: list[str] = []
    files = {}
    for group in grouped(args):
        name = full_name(group[0])
        value = option(group, name) if name in _FILE_FLAGS else None
        # Without one of these endings, it is the name of a built-in template.
        if value and value.endswith((".jinja", ".json")):
            places = (base / Path(value).expanduser(), Path(value))
            if file := next((place.absolute() for place in places if place.is_file()), None):
                files[name.lstrip("-")] = file
                group = [name, str(file)]
        located += group
    return located, files


def require_files(args: Sequence[str]) -> None:
    for flag in _FILE_FLAGS:
        value = option(args, flag) or ""
        if value.endswith((".jinja", ".json")) and not Path(value).is_file():
            complaint = f": the file {value} of {flag} is neither beside the plan nor in the working folder."
            raise SettingError("engine.args", f"{complaint} Correct its path.")


def flag_of_several_machines(args: Sequence[str]) -> str | None:
    """The flag that shows this command to be one of several that make a service."""
    if count(args, "--nnodes") > 1:
        return "--nnodes"
    if number(args, "--node-rank"):
        return "--node-rank"
    if option(args, "--disaggregation-mode") not in (None, "null"):
        return "--disaggregation-mode"
    return next(
        (flag for flag in ("--encoder-only", "--language-only") if flag in map(full_name, args)), None
    )


def check_flags(args: Sequence[str], private: bool, attached: bool) -> None:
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
    if speculating := [flag for flag in flags if flag.startswith(SPECULATION_PREFIX)]:
        yield (
            f"speculation is not set by {', '.join(speculating)}. Under [speculation], write method, model "
            "and num_speculative_tokens, and any further --speculative-NAME as the key NAME."
        )
