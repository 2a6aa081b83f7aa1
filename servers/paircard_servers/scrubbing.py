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

    # The file that defines `replace_secrets`.
    source: str
    known_secrets: list[str]
    # Patterns and their replacements, in order.
    paths: list[tuple[str, str]]


def scrub(text: str) -> str:
    """Without local paths, the secrets of the environment, and whatever else looks like a secret."""
    rules = scrub_rules()
    return _without_paths(replace_secrets(text, known=rules.known_secrets), rules)


def scrub_arguments(args: Sequence[str]) -> list[str]:
    """In a command line, the name of a secret may be the word before it."""
    return [scrub(word) for word in without_secrets(list(args))]


def scrub_reply(text: str) -> str:
    """A model's words are compared, so only known secrets are taken out, and none that is guessed."""
    rules = scrub_rules()
    for secret in rules.known_secrets:
        text = text.replace(secret, HIDDEN)
    return _without_paths(text, rules)


def scrub_rules(env: Mapping[str, str] | None = None) -> ScrubRules:
    """`env` is what a server has beside the environment of this process."""
    variables = (*os.environ.items(), *(env or {}).items())
    return _rules(variables, frozenset(filled_names), os.getcwd(), tempfile.gettempdir())


@functools.lru_cache(maxsize=4)
def _rules(variables: tuple[tuple[str, str], ...], filled: frozenset[str], cwd: str, tmp: str) -> ScrubRules:
    secrets = set[str]()
    for name, value in variables:
        secrets.update(secrets_in({name: value}), secrets_in(value), [value] if name in filled else [])
    spellings = {spelling for secret in secrets for spelling in _spellings(secret) if _is_distinct(spelling)}
    longest_first = sorted(spellings, key=len, reverse=True)
    return ScrubRules(inspect.getfile(replace_secrets), longest_first, _path_rules(cwd, tmp))


def _spellings(secret: str) -> list[str]:
    """As a log may show it: line by line, as in a URL, or escaped as by JSON or Python."""
    in_urls = [unquote(secret), quote(secret, safe="", errors="replace")]
    return [secret, *secret.splitlines(), *in_urls, json.dumps(secret)[1:-1], repr(secret)[1:-1]]


def _is_distinct(secret: str) -> bool:
    """A short word or number, such as `test` or `1234`, also occurs where it is no secret."""
    mixes_kinds = bool(re.search("[A-Za-z]", secret)) and not secret.isalpha()
    return len(secret.strip()) >= (5 if mixes_kinds else 8)


def _path_rules(cwd: str, tmp: str) -> list[tuple[str, str]]:
    folders = [(path, "<site>") for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    folders += [(sys.prefix, "<python>"), (sys.base_prefix, "<python>"), (cwd, "<cwd>")]
    folders += [(str(Path.home()), "<home>"), (tmp, "<tmp>")]
    start = r"(?<![\w.>-])"
    any_folder = start + r"(?:/[\w.@+-]++){1,32}"  # The bound keeps the search linear.
    return [
        (any_folder + r"/(?=models--)", "<hub>/"),
        (any_folder + r"/(site|dist)-packages", "<site>"),
        *(
            # Processes that write at once can glue a path to a word, but /tmp alone may be part of another.
            ((start if path.count("/") == 1 else "") + re.escape(path.rstrip("/")) + r"(?![\w.-])", name)
            for path, name in sorted(folders, key=lambda folder: -len(folder[0]))
            if path.startswith("/") and path.strip("/")
        ),
    ]


def _without_paths(text: str, rules: ScrubRules) -> str:
    for pattern, replacement in rules.paths:
        text = re.sub(pattern, replacement, text)
    return text
