"""The commands of a shell script, as words. Nothing is run, and of the environment only HOME is read."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from paircard_loadgen import InputError
from paircard_servers.scrubbing import names_a_secret

_DOUBLE_QUOTED = r'"(?:\\.|\$\([^()]*\)|[^"\\])*"'
_EXPANSION = r"\$\{[^}]*\}|\$\((?:[^()]|\([^()]*\))*\)|`[^`]*`|\$[A-Za-z_]\w*|\$[\d@*]"
_WORD = rf"""(?:=\([^()]*\)|'[^']*'|{_DOUBLE_QUOTED}|\\[^\n]|\\\n(?=\S)|{_EXPANSION}|[^\s;&|()<>'"\\])+"""
# Spaces, a line's continuation, comments and redirections.
_SKIPPED = rf"[^\S\n]+|\\[^\S\n]*\n|#[^\n]*|`#[^`]*`|[\d&]?[<>]+&?[^\S\n]*(?:{_WORD})?"
_TOKEN = re.compile(rf"{_SKIPPED}|(?P<end>[\n;&|()])|(?P<word>{_WORD})|(?P<stray>.)", re.DOTALL)
_PIECE = re.compile(rf"'[^']*'|{_DOUBLE_QUOTED}|\\.|{_EXPANSION}", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_KEYWORDS = ("then", "else", "do", "{", "local", "readonly", "declare", "env", "exec", "nohup", "sudo")
# It stands on both sides of a name whose value the script does not tell.
_UNKNOWN = "\0"


class ShellCommand(NamedTuple):
    line: int
    words: list[str]
    # Those exported before it, and those set for it alone.
    variables: dict[str, str]


def unknown_in(word: str) -> str | None:
    """The first variable or substitution in it whose value is unknown."""
    return word.split(_UNKNOWN)[1] if _UNKNOWN in word else None


def shell_commands(script: str) -> Iterator[ShellCommand]:
    values, exported = {"HOME": str(Path.home())}, set[str]()
    for line, written in _written_commands(script):
        own, exports = dict[str, str](), False
        while written and (written[0] in (*_KEYWORDS, "export") or _ASSIGNMENT.fullmatch(written[0])):
            exports |= written[0] == "export"
            if assignment := _ASSIGNMENT.fullmatch(written.pop(0)):
                name, appends, text = assignment.groups()
                value = None if text.startswith("(") else "".join(_words(text, values | own, split=False))
                # Lists are not followed, and a second value may come from another branch.
                doubtful = appends or names_a_secret(name) or values.get(name, value) != value
                own[name] = f"{_UNKNOWN}${name}{_UNKNOWN}" if doubtful or value is None else value
        if exports or not written:
            values |= own
            exported |= {*own, *written} if exports else set()
        else:
            words = [word for text in written for word in _words(text, values)]
            yield ShellCommand(line, words, {n: v for n, v in values.items() if n in exported} | own)


def _written_commands(script: str) -> Iterator[tuple[int, list[str]]]:
    line, words = 0, list[str]()
    for token in _TOKEN.finditer(script + "\n"):
        if token["word"]:
            line = line if words else script.count("\n", 0, token.start()) + 1
            words.append(token["word"].replace("\\\n", ""))
        elif token["stray"]:
            at = script.count("\n", 0, token.start()) + 1
            raise InputError(f"line {at} has a {token['stray']} that nothing closes. Correct or remove it.")
        elif token["end"] and words:
            yield line, words
            words = []


def _words(text: str, values: dict[str, str], split: bool = True) -> list[str]:
    """What a word becomes, once its variables are filled in and its quotes are gone."""

    def value(written: str) -> str:
        plain = re.fullmatch(r"\$\{?(\w+)(?::?[-=]([^$`]*)(?=\}))?\}?", written)
        if plain and (plain[1] in values or plain[2] is not None):
            return values.get(plain[1]) or (plain[2] or "").strip("\"'")
        return f"{_UNKNOWN}{written if written[1] != '(' and written[0] != '`' else '$(...)'}{_UNKNOWN}"

    def within_quotes(found: re.Match[str]) -> str:
        return found[0][1:] if found[0][0] == "\\" else value(found[0])

    def filled(found: re.Match[str]) -> str:
        if (piece := found[0])[0] in "'\\":
            return piece
        if piece[0] == '"':
            return shlex.quote(re.sub(rf'\\["\\$`]|{_EXPANSION}', within_quotes, piece[1:-1]))
        return " ".join(map(shlex.quote, value(piece).split())) if split else shlex.quote(value(piece))

    return shlex.split(_PIECE.sub(filled, re.sub("^~/", '"$HOME"/', text)))
