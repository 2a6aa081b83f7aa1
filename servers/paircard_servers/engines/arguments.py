"""What holds for the arguments of a server of any engine."""

import itertools
import re
from collections.abc import Iterable, Sequence

from paircard_loadgen import MOST_NESTING, SettingError, nearest
from paircard_servers.variables import REFERENCE

ATTACH = (
    "paircard launches whole servers on one machine. Start the baseline and the candidate yourself, "
    "and attach to them: give each one's url under [baseline] and [candidate]"
)
# Linux starts no program with a longer argument.
_LONGEST_ARGUMENT = (128 << 10) - 1
_MOST_ARGUMENTS = 5000


def grouped(args: Sequence[str]) -> list[list[str]]:
    """Each flag with its values."""
    groups: list[list[str]] = []
    for arg in args:
        if not groups or re.match(r"--?[A-Za-z]", arg):
            groups.append([])
        groups[-1].append(arg)
    return groups


def no_such_flag(name: str, flags: Iterable[str]) -> str:
    meant = nearest(name, flags)
    return f"there is no flag {name}; " + (f"the nearest is {meant}" if meant else "see the engine's --help")


def raise_faults(args: Sequence[str], engine_faults: Iterable[str]) -> None:
    """Raises one SettingError with every fault. `engine_faults` is read only if there are few enough."""
    if len(args) > _MOST_ARGUMENTS:
        raise SettingError("engine.args", f" has more than {_MOST_ARGUMENTS:,} items. Shorten it.")
    faults = [
        f'{arg.split()[0]} and its value are one item. Write ["--flag", "value"].'
        for arg in args
        if re.match(r"--[\w-]+\s", arg)
    ]
    faults += engine_faults
    if len(faults) > 1:
        faults.insert(0, "correct these.")
    if faults:
        raise SettingError("engine.args", ": " + "\n- ".join(faults))


def value_fault(name: str, group: list[str], read_from_the_plan: re.Pattern[str]) -> str | None:
    """What is wrong with the values of one flag, if anything is.

    `read_from_the_plan` matches the flags whose values paircard reads before any variable is filled in.
    """
    name = name[:80]
    if any(len(word.encode()) > _LONGEST_ARGUMENT or "\0" in word for word in group):
        return f"{name} has a value that no program can be given: over 128 KiB, or with a NUL. Correct it."
    if max(map(_nesting, group)) > MOST_NESTING:
        return f"{name} is nested more than {MOST_NESTING} deep. Flatten it."
    if any(map(REFERENCE.search, group)) and (read_from_the_plan.fullmatch(name) or "$" in name):
        return f"{name} must be known from the plan alone, so no variable can stand in it. Write its value."
    return None


def _nesting(word: str) -> int:
    """The depth of a word's brackets, outside of its strings."""
    pieces = re.findall(r'"(?:\\.|[^"\\])*+"?|([\[{])|([\]}])', word)
    return max(itertools.accumulate(len(opens) - len(closes) for opens, closes in pieces), default=0)
