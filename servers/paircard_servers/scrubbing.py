"""Evidence gets pasted into pull requests, so local paths and secrets are taken out as it is written."""

import functools
import inspect
import json
import os
import re
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from paircard_loadgen import HIDDEN, replace_secrets, secrets_in, without_secrets
from paircard_servers.variables import filled_names


class ScrubRules(NamedTuple):
    """All that another process needs to scrub as this one does. It can be sent as JSON."""

    # The path of the Python file that defines `replace_secrets`.
    rule_file: str
    known_secrets: list[str]
    # The patterns of local paths and their replacements, in the order in which they are applied.
    path_rules: list[tuple[str, str]]


def scrub(text: str) -> str:
    """The text without local paths, the environment's secrets, and whatever else looks like a secret."""
    rules = scrub_rules()
    return _without_paths(replace_secrets(text, known=rules.known_secrets), rules)


def scrub_arguments(args: Sequence[str]) -> list[str]:
    """Scrubs a command line, in which the name of a secret may be the word before it."""
    return [scrub(word) for word in without_secrets(list(args))]


def scrub_reply(text: str) -> str:
    """A model's words are compared, so only known secrets are taken out, and none that is guessed."""
    rules = scrub_rules()
    for secret in rules.known_secrets:
        text = text.replace(secret, HIDDEN)
    return _without_paths(text, rules)


def scrub_rules(env: Mapping[str, str] | None = None) -> ScrubRules:
    """The rules for this process's environment. `env` holds the further variables that a server gets."""
    variables = (*os.environ.items(), *(env or {}).items())
    return _rules(variables, frozenset(filled_names), os.getcwd(), tempfile.gettempdir())


@functools.lru_cache(maxsize=4)
def _rules(
    variables: tuple[tuple[str, str], ...], secret_names: frozenset[str], cwd: str, temporary_folder: str
) -> ScrubRules:
    secrets: set[str] = set()
    for name, value in variables:
        secrets.update(secrets_in({name: value}), secrets_in(value))
        if name in secret_names:
            secrets.add(value)
    spellings = {spelling for secret in secrets for spelling in _spellings(secret) if _is_distinct(spelling)}
    return ScrubRules(
        rule_file=inspect.getfile(replace_secrets),
        known_secrets=sorted(spellings, key=len, reverse=True),
        path_rules=_path_rules(cwd, temporary_folder),
    )


def _spellings(secret: str) -> list[str]:
    """The ways in which a log may show a secret: line by line, as in a URL, or escaped by JSON or Python."""
    in_urls = [unquote(secret), quote(secret, safe="", errors="replace")]
    return [secret, *secret.splitlines(), *in_urls, json.dumps(secret)[1:-1], repr(secret)[1:-1]]


def _is_distinct(secret: str) -> bool:
    """A short word or number, such as `test` or `1234`, also occurs where it is no secret."""
    mixes_kinds = bool(re.search("[A-Za-z]", secret)) and not secret.isalpha()
    return len(secret.strip()) >= (5 if mixes_kinds else 8)


def _path_rules(cwd: str, temporary_folder: str) -> list[tuple[str, str]]:
    not_after_a_word = r"(?<![\w.>-])"
    any_folder = not_after_a_word + r"(?:/[\w.@+-]++){1,32}"  # The bound keeps the search linear.
    rules = [
        (any_folder + r"/(?=models--)", "<hub>/"),
        (any_folder + r"/(site|dist)-packages", "<site>"),
    ]
    labelled_folders = [
        (cwd, "<cwd>"),  # It keeps this label if it is one of the others too.
        *((path, "<site>") for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)),
        (sys.prefix, "<python>"),
        (sys.base_prefix, "<python>"),
        (str(Path.home()), "<home>"),
        (temporary_folder, "<tmp>"),
    ]
    # The longest paths come first, because one folder may lie within another.
    for path, label in sorted(labelled_folders, key=lambda folder: -len(folder[0])):
        if not path.startswith("/") or not path.strip("/"):
            continue
        pattern = re.escape(path.rstrip("/")) + r"(?![\w.-])"
        # Processes that write at once can glue a path to a word, but /tmp alone may be part of another path.
        if path.count("/") == 1:
            pattern = not_after_a_word + pattern
        rules.append((pattern, label))
    return rules


def _without_paths(text: str, rules: ScrubRules) -> str:
    for pattern, replacement in rules.path_rules:
        text = re.sub(pattern, replacement, text)
    return text
