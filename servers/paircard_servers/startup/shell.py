"""The commands of a shell script, as words. Nothing is run, and of the environment only HOME is read."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from paircard_loadgen import MOST_NESTING, InputError, names_a_secret
from paircard_servers.startup.reading import DeploymentReader, StartCommand, unknown, usable_value

_EXPANSION = (
    r"\$\{(?:[^{}]|\{[^{}]*+\})*+\}|\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`|\$[A-Za-z_]\w*+|\$[\d@*#?$!]"
)
_DOUBLE_QUOTED = rf'"(?:\\.|{_EXPANSION}|[^"\\])*+"'
_QUOTED = rf"\$'(?:\\.|[^'\\])*+'|'[^']*+'|{_DOUBLE_QUOTED}"
_WORD = rf"""(?:=\([^()]*+\)|{_QUOTED}|\\[^\n]|\\\n(?=\S)|{_EXPANSION}|[^\s;&|()<>'"\\])++"""
# Spaces, a line's continuation, comments and redirections.
_SKIPPED = rf"[^\S\n]+|\\[^\S\n]*\n|#[^\n]*|`#[^`]*`|[\d&]?[<>]+&?[^\S\n]*(?:{_WORD})?"
_TOKEN = re.compile(rf"{_SKIPPED}|(?P<end>&&|\|\||;;|[\n;&|()])|(?P<word>{_WORD})|(?P<stray>.)", re.DOTALL)
_PIECE = re.compile(rf"{_QUOTED}|\\.|{_EXPANSION}", re.DOTALL)
# $NAME or ${NAME}, perhaps with a default or a complaint: ${NAME:-2}, ${NAME:=2}, ${NAME:?unset}.
_VARIABLE = re.compile(r"\$\{?(?P<name>\w++)(?:(?P<operator>:?[-=?])(?P<default>.*)(?=\}))?\}?", re.DOTALL)
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=(.*)", re.DOTALL)
# The words that begin and end a part of a script that may not run. `{` begins a function.
_OPENING, _CLOSING = ("then", "do", "{", "case"), ("elif", "fi", "done", "}", "esac")
# It takes about as long as reading this many characters.
_WORK_OF_AN_EXPANSION = 100
# ENV is a Dockerfile's.
_DECLARING = ("export", "ENV", "declare", "typeset", "local", "readonly")


def shell_commands(
    script: str, reader: DeploymentReader, exported: Mapping[str, str] | None = None
) -> Iterator[StartCommand]:
    return _Shell(reader, exported or {}).commands(script)


class _Shell:
    """A script's variables, line by line. Which branch runs is unknown, and so is what a branch sets."""

    def __init__(self, reader: DeploymentReader, exported: Mapping[str, str]) -> None:
        self._reader = reader
        self._values = {"HOME": str(Path.home()), **exported}
        self._exported = dict.fromkeys(exported)
        self._exports_all = False
        self._folder = ""
        # A function is read where it is defined, with the values of that moment.
        self._used_in_functions: set[str] = set()
        # Each open branch: the word that began it, and the earlier values of the variables that it sets.
        self._branches: list[tuple[str, dict[str, str | None]]] = []

    def commands(self, script: str) -> Iterator[StartCommand]:
        self._reader.count(len(script))
        for line, written, end in _written_commands(script):
            if command := self._run(line, self._after_keywords(written)):
                if command.words[0] in ("source", ".") and len(command.words) > 1:
                    yield from self._sourced(command.words[1])
                else:
                    yield command
            self._follow(end, after_command=bool(written))

    def _sourced(self, path: str) -> Iterator[StartCommand]:
        # These only choose the interpreter.
        if PurePosixPath(path).name not in ("activate", "conda.sh"):
            yield from self.commands(self._reader.read_variables(path, self._folder))

    def _after_keywords(self, written: list[str]) -> list[str]:
        for at, word in enumerate(written):
            if word in (*_CLOSING, "else"):
                self._close_branch()
            if word in (*_OPENING, "else"):
                self._open_branch(word)
            names_a_function = "function" in written[max(at - 1, 0) : at + 1]
            if word not in (*_OPENING, *_CLOSING, "else", "if", "!") and not names_a_function:
                return written[at:]
        return []

    def _follow(self, end: str, after_command: bool) -> None:
        """What follows `&&` or `||` is a branch too, up to the end of its list."""
        if self._innermost() == "&&" and end not in ("&&", "|", "(") and (after_command or end != "\n"):
            self._close_branch()
        if (end, self._innermost()) in ((")", "("), (";;", "case")):
            self._close_branch()
            if end == ";;":
                self._open_branch("case")
        elif end == "(":
            self._open_branch("(")
        elif end in ("&&", "||") and self._innermost() != "&&":
            self._open_branch("&&")

    def _innermost(self) -> str | None:
        return self._branches[-1][0] if self._branches else None

    def _in_function(self) -> bool:
        return any(word == "{" for word, _ in self._branches)

    def _open_branch(self, word: str) -> None:
        if len(self._branches) >= MOST_NESTING:
            raise InputError(f"it is nested more than {MOST_NESTING} deep. Give only the command.")
        self._branches.append((word, {}))

    def _close_branch(self) -> None:
        if not self._branches:
            return
        _, earlier = self._branches.pop()
        for name, value in earlier.items():
            if self._branches:
                self._branches[-1][1].setdefault(name, value)
            if self._values[name] != value:
                self._values[name] = unknown(f"${name}")

    def _set(self, name: str, value: str, export: bool = False) -> None:
        if name in self._used_in_functions and not self._in_function() and self._values.get(name) != value:
            self._reader.notes.append(
                f"${name} is set again below a function that uses it. Check its value in the plan."
            )
        if self._branches:
            self._branches[-1][1].setdefault(name, self._values.get(name))
        self._values[name] = value
        if export or self._exports_all:
            self._exported[name] = None

    def _run(self, line: int, written: list[str]) -> StartCommand | None:
        """None for a command that only changes the shell."""
        if written and written[0] in _DECLARING:
            self._declare(written)
            return None
        own = {}
        for at, text in enumerate(written):
            if assignment := ASSIGNMENT.fullmatch(text):
                own[assignment[1]] = self._assigned(assignment)
            elif words := [word for text in written[at:] for word in self._words(text)]:
                self._change_shell(words)
                self._reader.count(len(self._exported))
                variables = {name: self._values.get(name, unknown(f"${name}")) for name in self._exported}
                return StartCommand(line, words, variables | own, self._folder)
            else:
                break
        for name, value in own.items():
            self._set(name, value)
        return None

    def _declare(self, written: list[str]) -> None:
        exports = written[0] in ("export", "ENV") or any(re.match(r"-\w*x", word) for word in written)
        for text in written[1:]:
            # The name may be inside the quotes too.
            if assignment := ASSIGNMENT.fullmatch(re.sub(r"""^(["'])(\w+=)""", r"\2\1", text)):
                self._set(assignment[1], self._assigned(assignment), exports)
            elif exports and text.isidentifier():
                self._exported[text] = None
            elif exports and not text.startswith("-"):
                self._reader.notes.append(
                    "The script exports variables whose names it computes, so the plan lacks them. "
                    "Add those that the server needs to engine.env, or export them."
                )

    def _change_shell(self, words: list[str]) -> None:
        program, *rest = words
        if program == "cd" and rest:
            # A folder that is computed is most often the script's own.
            self._folder = "" if "\0" in rest[0] else str(PurePosixPath(self._folder, rest[0]))
            self._reader.count(len(self._folder))
        elif program == "set" and rest and (re.fullmatch(r"[-+]\w*a\w*", rest[0]) or "allexport" in rest):
            self._exports_all = rest[0].startswith("-")
        elif program == "unset":
            for name in rest:
                self._set(name, "")
                if not self._branches:
                    self._exported.pop(name, None)
        elif program in ("for", "read"):
            for name in filter(str.isidentifier, rest[:1] if program == "for" else rest):
                self._set(name, unknown(f"${name}"))

    def _assigned(self, assignment: re.Match[str]) -> str:
        name, appends, text = assignment.groups()
        if text.startswith("("):  # Lists are not followed.
            return unknown(f"${name}")
        earlier = self._value(f"${name}") if appends else ""
        return usable_value(name, earlier + "".join(self._words(text, split=False)))

    def _value(self, written: str) -> str:
        self._reader.count(_WORK_OF_AN_EXPANSION)
        variable = _VARIABLE.fullmatch(written)
        if not variable:
            # What is inside may be a secret, so only its beginning is kept for messages.
            beginning = re.match(r"\$\{\w+(\[@\]\})?|\$[@*#?$!]|", written)
            assert beginning is not None
            return unknown(beginning[0] or "$(...)")
        name, operator = variable["name"], variable["operator"] or "?"
        value = self._values.get(name)
        if self._in_function():
            self._used_in_functions.add(name)
        lacks_value = value is None or (not value and operator.startswith(":"))
        if lacks_value and not operator.endswith("?") and not names_a_secret(name):
            value = self._default(variable)
            if operator.endswith("="):
                self._set(name, value)
        self._reader.count(len(value or ""))
        return unknown(f"${name}") if value is None else value

    def _default(self, variable: re.Match[str]) -> str:
        self._reader.defaults.add(f"${variable['name']}")
        if re.search("[$`]", default := variable["default"]):
            return re.sub(_EXPANSION, lambda inner: self._value(inner[0]), default.strip('"'))
        return default.strip("\"'")

    def _words(self, text: str, split: bool = True) -> list[str]:
        """What a word becomes, once its variables are filled in and its quotes are gone."""

        def within_quotes(found: re.Match[str]) -> str:
            return found[0][1:] if found[0][0] == "\\" else self._value(found[0])

        def filled(found: re.Match[str]) -> str:
            if (piece := found[0])[0] in "'\\":
                return piece
            if piece.startswith("$'"):
                return shlex.quote(unknown("$'...'")) if "\\" in piece else piece[1:]
            if piece[0] == '"':
                return shlex.quote(re.sub(rf'\\["\\$`]|{_EXPANSION}', within_quotes, piece[1:-1]))
            if not split:
                return shlex.quote(self._value(piece))
            return re.sub(r"\S+", lambda word: shlex.quote(word[0]), self._value(piece))

        try:
            return shlex.split(_PIECE.sub(filled, re.sub("^~/", '"$HOME"/', text)))
        except ValueError:
            raise InputError("it has a quote that nothing closes. Correct or remove it.") from None


def _written_commands(script: str) -> Iterator[tuple[int, list[str], str]]:
    """Each command's line, its words as they are written, and the sign that ends it."""
    line, first_line, words = 1, 1, list[str]()
    for token in _TOKEN.finditer(script + "\n\n"):
        if token["word"]:
            first_line = first_line if words else line
            words.append(token["word"].replace("\\\n", ""))
        elif token["stray"]:
            raise InputError(f"line {line} has a {token['stray']} that nothing closes. Correct or remove it.")
        elif token["end"]:
            yield first_line, words, token["end"]
            words = []
        line += token[0].count("\n")
