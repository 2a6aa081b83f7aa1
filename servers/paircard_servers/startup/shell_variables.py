"""A shell script's variables at one point of it, and what they make of a word."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from paircard_loadgen import names_a_secret
from paircard_servers.startup.reading import UNKNOWN, DeploymentReader, unknown
from paircard_servers.startup.shell_parser import Text, Variable, Word, unquoted_start

# Filling in a variable takes about as long as handling this many characters.
_WORK_OF_AN_EXPANSION = 20
# Outside quotes, the shell may make several words of `{a,b}`, `{1..3}` or a path with a `*`.
_PATTERN = re.compile(r"\{[^{},.]*+(?:,|\.\.)[^{}]*+\}|/\*|\*/")
# The description of an unknown value may hold spaces, and is never split.
_UNQUOTED_PIECE = re.compile(rf"(?P<space>[ \t\n]+)|{UNKNOWN.pattern}|[^ \t\n\0]+")


class ShellVariables:
    """Of the real environment only HOME is read. Any other variable is unknown until the script sets it."""

    def __init__(self, reader: DeploymentReader, exported: Mapping[str, str]) -> None:
        self._reader = reader
        self._values = {"HOME": str(Path.home()), **exported}
        # The keys are the names, in the order of their export.
        self._exported = dict.fromkeys(exported)
        # These are empty and not unknown, and yet `${NAME-default}` takes its default.
        self._unset_names: set[str] = set()
        # For each open branch, the earlier values of the variables that it has set. None means unset.
        self._branches: list[dict[str, str | None]] = []
        # A function is read where it is defined, with the values of that moment.
        self._used_in_functions: set[str] = set()
        self.in_function = False
        # `set -a` turns this on.
        self.exports_all = False

    def value(self, name: str) -> str:
        if self.in_function:
            self._used_in_functions.add(name)
        return self._values.get(name, unknown(f"${name}"))

    def environment(self, also: Sequence[str]) -> dict[str, str]:
        """The exported variables, and those that `also` names."""
        self._reader.count_work(len(self._exported))
        return {name: self.value(name) for name in (*self._exported, *also)}

    def assign(self, name: str, value: str) -> None:
        if name in self._used_in_functions and not self.in_function and self._values.get(name) != value:
            self._reader.notes.append(
                f"${name} is set again below a function that uses it. Check its value in the plan."
            )
        if self._branches:
            self._branches[-1].setdefault(name, self._values.get(name))
        self._values[name] = value
        self._unset_names.discard(name)
        if self.exports_all:
            self.export(name)

    def make_unknown(self, name: str) -> None:
        self.assign(name, unknown(f"${name}"))

    def export(self, name: str) -> None:
        self._exported[name] = None

    def unset(self, name: str) -> None:
        self.assign(name, "")
        self._unset_names.add(name)
        if not self._branches:
            self._exported.pop(name, None)

    @contextlib.contextmanager
    def branch(self, undo: bool = False) -> Iterator[Mapping[str, str | None]]:
        """Encloses a part that may not run, so that what it changes is unknown after it.

        With `undo`, as for a subshell, its changes are taken back. The keys are the names that it has set.
        """
        earlier_values: dict[str, str | None] = {}
        self._branches.append(earlier_values)
        yield earlier_values
        self._branches.pop()
        for name, earlier_value in earlier_values.items():
            if self._branches and not undo:
                self._branches[-1].setdefault(name, earlier_value)
            if self._values.get(name) == earlier_value:
                continue
            if not undo:
                self._values[name] = unknown(f"${name}")
            elif earlier_value is None:
                del self._values[name]
            else:
                self._values[name] = earlier_value

    def expand_whole(self, word: Word) -> str:
        """The word with its variables filled in, as in an assignment, where it is not split."""
        return "".join(part.text for part in self._filled(self._with_home(word)))

    def expand(self, word: Word) -> list[str]:
        """The words that the shell makes of one word: none, one or several."""
        unquoted = "".join(part.text for part in word if isinstance(part, Text) and not part.quoted)
        if _PATTERN.search(unquoted):
            return [unknown("a pattern with * or {...} outside quotes")]
        return _split(self._filled(self._with_home(word)))

    def _with_home(self, word: Word) -> Word:
        """The word with $HOME for a `~/` that begins it, or that begins the value of `NAME=`."""
        tilde = re.fullmatch(r"(\w+=|)~(/.*)", unquoted_start(word))
        if not tilde:
            return word
        home = Text(self.value("HOME"), quoted=True)
        return [Text(tilde[1], quoted=False), home, Text(tilde[2], quoted=False), *word[1:]]

    def _filled(self, word: Word) -> Iterator[Text]:
        for part in word:
            if isinstance(part, Text):
                self._reader.count_work(len(part.text))
                yield part
            elif self._takes_default(part):
                self._reader.defaulted_variables.add(f"${part.name}")
                default = list(self._filled(self._with_home(part.default)))
                if part.operator.endswith("="):
                    self.assign(part.name, "".join(piece.text for piece in default))
                    yield Text(self.value(part.name), part.quoted)
                else:
                    yield from default
            else:
                value = self.value(part.name)
                self._reader.count_work(_WORK_OF_AN_EXPANSION + len(value))
                yield Text(value, part.quoted)

    def _takes_default(self, variable: Variable) -> bool:
        """The default of a variable with a secret's name is a secret too, so it is never taken."""
        if not variable.operator.endswith(("-", "=")) or names_a_secret(variable.name):
            return False
        is_empty = not self.value(variable.name)
        counts_as_unset = variable.operator.startswith(":") or variable.name in self._unset_names
        return variable.name not in self._values or (is_empty and counts_as_unset)


def _split(parts: Iterable[Text]) -> list[str]:
    """White space outside quotes ends a word. A word may be empty only if a part of it is quoted."""
    words: list[list[str]] = [[]]
    for part in parts:
        if part.quoted:
            words[-1].append(part.text)
            continue
        for piece in _UNQUOTED_PIECE.finditer(part.text):
            if piece["space"]:
                words.append([])
            else:
                words[-1].append(piece[0])
    return ["".join(pieces) for pieces in words if pieces]
