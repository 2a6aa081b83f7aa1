"""What the readers of scripts, containers and units share: a command, unknown values, and the limits."""

import copy
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple, Self

from paircard_loadgen import MOST_NESTING, InputError, names_a_secret, secrets_in

# This mark stands on both sides of a variable or a substitution whose value the deployment does not tell.
# No deployment holds a NUL, so it cannot be taken for text.
_MARK = "\0"
UNKNOWN = re.compile(f"{_MARK}([^{_MARK}]*){_MARK}")
TOO_DEEP = f"it is nested more than {MOST_NESTING} deep. Give only the command."
# A real script stays far below both limits. One that doubles a variable on every line would fill the memory.
_MOST_CHARACTERS = 1 << 20
_MOST_FILES = 64
# Opening a file takes about as long as handling this many characters.
_WORK_OF_A_FILE = 1000
# A script or an engine's settings have a few kilobytes, and this many take a second or two to read.
_MOST_TEXT = 128 << 10
# These programs run the script that follows -c.
SHELLS = ("sh", "bash", "dash", "ash", "zsh", "su", "runuser", "flock")


class StartCommand(NamedTuple):
    """A command of a deployment, with its variables filled in and its quotes removed."""

    line: int
    words: list[str]
    # Its environment: the variables that were exported before it, and those set for it alone.
    variables: dict[str, str]
    # Its working folder, if the deployment sets one.
    folder: str = ""


class _Work:
    characters = 0

    def __init__(self) -> None:
        self.files: set[str] = set()


class DeploymentReader:
    """Reads the further files of one deployment, collects notes for the user, and bounds the work."""

    def __init__(self, read_file: Callable[[str], str]) -> None:
        self._read_file = read_file
        self._work = _Work()
        self.notes: list[str] = []
        # The variables for which a default, as in ${TP:-2}, was taken.
        self.defaulted_variables: set[str] = set()
        # Why a variable such as $MODEL has no value here. Each goes on from "which".
        self.origins: dict[str, str] = {}
        # The files and objects that set variables and could not be read.
        self.unread_sources: list[str] = []

    def afresh(self) -> "DeploymentReader":
        """A reader for another service of the same file. It shares only the limits."""
        reader = DeploymentReader(self._read_file)
        reader._work = self._work
        return reader

    def with_files(self, read_file: Callable[[str], str]) -> Self:
        """A reader that shares all with this one, but sees other files."""
        reader = copy.copy(self)
        reader._read_file = read_file
        return reader

    def count_work(self, characters: int) -> None:
        """Refuses the deployment once it has made too many characters in all."""
        self._work.characters += characters
        if self._work.characters > _MOST_CHARACTERS:
            raise InputError("it grows past the limit as its variables are filled in. Give only the command.")

    def read(self, name: str, folder: str = "") -> str:
        """The text of a file that the deployment names. A relative name begins in `folder`."""
        path = str(PurePosixPath(folder, name))
        if missing := first_unknown(path):
            raise InputError(f"the path {without_marks(path)} needs {missing}. Write the value in its place.")
        self._work.files.add(path)
        if len(self._work.files) > _MOST_FILES:
            raise InputError(f"it reads more than {_MOST_FILES} further files")
        text = self._read_file(path)
        require_short(text, path)
        self.count_work(_WORK_OF_A_FILE + len(text) // 8)
        return text

    def read_variables(self, name: str, folder: str = "") -> str:
        """The text of a file that sets variables. If it lies on another machine, it counts as empty."""
        try:
            return self.read(name, folder)
        except InputError:
            self.lacks(without_marks(name))
            return ""

    def lacks(self, source: str) -> None:
        """Tells the user of a file or an object that sets variables, and cannot be read."""
        self.unread_sources.append(source)
        self.notes.append(
            f"Could not read {source}, so the plan lacks the variables that it sets. "
            "Add those that the server needs to engine.env, or export them."
        )


def require_short(text: str, name: str) -> None:
    if len(text) > _MOST_TEXT:
        raise InputError(
            f"{name} is larger than a script or a file of settings may be, 128 KiB. Give only the command."
        )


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
