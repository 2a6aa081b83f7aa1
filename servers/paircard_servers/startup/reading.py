"""What the readers of scripts, containers and units share: a command, unknown values, and the limits."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from paircard_loadgen import InputError, names_a_secret, secrets_in

# It stands on both sides of a variable or a substitution whose value the deployment does not tell.
_MARK = "\0"
UNKNOWN = re.compile(f"{_MARK}([^{_MARK}]*){_MARK}")
# A real script stays far below both. One that doubles a variable on every line would fill the memory.
_MOST_CHARACTERS = 1 << 20
_MOST_FILES = 16


class StartCommand(NamedTuple):
    line: int
    words: list[str]
    # Those exported before it, and those set for it alone.
    variables: dict[str, str]
    # Its working folder, if the deployment sets one.
    folder: str = ""


class DeploymentReader:
    """Reads the further files of one deployment, collects its doubts, and bounds the work."""

    def __init__(self, read_file: Callable[[str], str]) -> None:
        self._read_file = read_file
        self._files = 0
        self._characters = 0
        self.notes: list[str] = []
        # The variables for which a default, as in ${TP:-2}, was taken.
        self.defaults: set[str] = set()

    def count(self, characters: int) -> None:
        self._characters += characters
        if self._characters > _MOST_CHARACTERS:
            raise InputError("it grows past the limit as its variables are filled in. Give only the command.")

    def read(self, name: str, folder: str = "") -> str:
        self._files += 1
        if self._files > _MOST_FILES:
            raise InputError(f"it reads more than {_MOST_FILES} further files")
        path = str(PurePosixPath(folder, name))
        if missing := unknown_in(path):
            raise InputError(f"the path {shown(path)} needs {missing}. Write the value in its place.")
        return self._read_file(path)

    def read_variables(self, name: str, folder: str = "") -> str:
        """A file that sets variables. It may lie on another machine, and then it counts as empty."""
        try:
            return self.read(name, folder)
        except InputError:
            self.notes.append(
                f"Could not read {shown(name)}, so the plan lacks the variables that it sets. "
                "Add those that the server needs to engine.env, or export them."
            )
            return ""


def unknown(written: str) -> str:
    """What stands for a value that the deployment does not tell."""
    return f"{_MARK}{written}{_MARK}"


def unknown_in(word: str) -> str | None:
    """The first variable or substitution in it whose value is unknown."""
    found = UNKNOWN.search(word)
    return found[1] if found else None


def shown(word: str) -> str:
    return word.replace(_MARK, "")


def usable_value(name: str, value: str) -> str:
    """A secret's value counts as unknown, so that it cannot flow into a plan under another name."""
    is_secret = names_a_secret(name) and secrets_in({name: value})
    return unknown(f"${name}") if is_secret else value


def program_names(words: Iterable[str]) -> list[str]:
    """Programs are known by name, in whichever folder they lie."""
    return [word.rpartition("/")[2] for word in words]
