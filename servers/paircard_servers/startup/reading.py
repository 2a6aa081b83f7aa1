"""What the readers of scripts, containers and units share: a command, unknown values, and the limits."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from paircard_loadgen import MOST_NESTING, InputError, names_a_secret, secrets_in

# This mark stands on both sides of a variable or a substitution whose value the deployment does not tell.
# No deployment holds a NUL, so it cannot be taken for text.
_MARK = "\0"
UNKNOWN = re.compile(f"{_MARK}([^{_MARK}]*){_MARK}")
TOO_DEEP = f"it is nested more than {MOST_NESTING} deep. Give only the command."
# A real script stays far below both limits. One that doubles a variable on every line would fill the memory.
_MOST_CHARACTERS = 1 << 20
_MOST_FILES = 16


class StartCommand(NamedTuple):
    """A command of a deployment, with its variables filled in and its quotes removed."""

    line: int
    words: list[str]
    # Its environment: the variables that were exported before it, and those set for it alone.
    variables: dict[str, str]
    # Its working folder, if the deployment sets one.
    folder: str = ""


class DeploymentReader:
    """Reads the further files of one deployment, collects notes for the user, and bounds the work."""

    def __init__(self, read_file: Callable[[str], str]) -> None:
        self._read_file = read_file
        self._files_read = 0
        self._characters_handled = 0
        self.notes: list[str] = []
        # The variables for which a default, as in ${TP:-2}, was taken.
        self.defaulted_variables: set[str] = set()

    def count_work(self, characters: int) -> None:
        """Refuses the deployment once it has made too many characters in all."""
        self._characters_handled += characters
        if self._characters_handled > _MOST_CHARACTERS:
            raise InputError("it grows past the limit as its variables are filled in. Give only the command.")

    def read(self, name: str, folder: str = "") -> str:
        """The text of a file that the deployment names. A relative name begins in `folder`."""
        self._files_read += 1
        if self._files_read > _MOST_FILES:
            raise InputError(f"it reads more than {_MOST_FILES} further files")
        path = str(PurePosixPath(folder, name))
        if missing := first_unknown(path):
            raise InputError(f"the path {without_marks(path)} needs {missing}. Write the value in its place.")
        return self._read_file(path)

    def read_variables(self, name: str, folder: str = "") -> str:
        """The text of a file that sets variables. If it lies on another machine, it counts as empty."""
        try:
            return self.read(name, folder)
        except InputError:
            self.notes.append(
                f"Could not read {without_marks(name)}, so the plan lacks the variables that it sets. "
                "Add those that the server needs to engine.env, or export them."
            )
            return ""


def unknown(description: str) -> str:
    """A placeholder for a value that the deployment does not tell. Messages show its description."""
    return f"{_MARK}{description}{_MARK}"


def first_unknown(word: str) -> str | None:
    """The description of the first unknown value in the word, if it has one."""
    placeholder = UNKNOWN.search(word)
    return placeholder[1] if placeholder else None


def without_marks(word: str) -> str:
    """The word as a message may show it, with each unknown value's description in its place."""
    return word.replace(_MARK, "")


def unless_secret(name: str, value: str) -> str:
    """A variable's value. A secret counts as unknown, so that it cannot reach a plan under another name."""
    is_secret = names_a_secret(name) and secrets_in({name: value})
    return unknown(f"${name}") if is_secret else value


def program_name(word: str) -> str:
    """Programs are known by name, in whichever folder they lie."""
    return word.rpartition("/")[2]
