"""An engine's arguments as flags with their values, which is all that a plan knows of them."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class GivenFlag(NamedTuple):
    # With hyphens for underscores, and with its dotted part, as in `--compilation-config.mode`.
    name: str
    values: list[str]
    # The flag and its values as they were written.
    words: list[str]

    def replaces(self, other: "GivenFlag") -> bool:
        """`--no-x` replaces `--x`. Two dotted flags replace each other only if they set the same key."""
        if "." in self.name and "." in other.name:
            return self.name == other.name
        return _stem(self.name) == _stem(other.name)


def _stem(name: str) -> str:
    return re.sub("^--no-", "--", name.partition(".")[0])


def flags_in(args: Sequence[str]) -> list[GivenFlag]:
    flags: list[GivenFlag] = []
    for word in args:
        if flags and not re.match(r"--?[A-Za-z]", word):
            flags[-1].values.append(word)
            flags[-1].words.append(word)
            continue
        name, equals, value = word.partition("=")
        name, dot, key = name.partition(".")
        flags.append(GivenFlag(name.replace("_", "-") + dot + key, [value] if equals else [], [word]))
    return flags


def overridden(shared: Sequence[str], of_arm: Sequence[str]) -> list[str]:
    """The shared arguments and then the arm's. A flag that the arm repeats replaces the shared one.

    An engine takes the last of two spellings, so the arm also wins with `-tp` over `--tensor-parallel-size`.
    """
    replacing = flags_in(of_arm)
    kept = [flag for flag in flags_in(shared) if not any(new.replaces(flag) for new in replacing)]
    return [*(word for flag in kept for word in flag.words), *of_arm]


def values_by_flag(args: Sequence[str]) -> dict[str, list[str]]:
    """The values of a flag that stands twice are joined."""
    values: dict[str, list[str]] = {}
    for flag in flags_in(args):
        values.setdefault(flag.name, []).extend(flag.values)
    return values
