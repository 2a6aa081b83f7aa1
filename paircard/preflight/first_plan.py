"""`init`: the commented template, filled in from a deployment if there is one."""

import re
import sys
from pathlib import Path
from typing import Any

import tomli_w

from paircard.plan import decoded, parse_tables, refuse_secrets, resolve_plan, shortened
from paircard.preflight.plan_file import check_arguments, refuse_forbidden_flags
from paircard_loadgen import MOST_NESTING, InputError, without_secrets
from paircard_servers.engines import engine_named

# It needs no weights, so it suits any target.
_FIRST_TRY = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 2, "prompt_lookup_max": 4}
# Where the part of the template begins that a deployment says nothing about.
_AFTER_THE_ENGINE = "# Other ways to speculate"
# A deployment has a few kilobytes, and YAML of this size takes a second or two to read.
_MOST_BYTES = 128 << 10


def template() -> str:
    return Path(__file__).with_name("template.toml").read_text("utf-8")


def plan_from(source: Path) -> tuple[str, list[str]]:
    """A plan's text, and what its user should know about it. The path `-` is standard input."""
    name = "Standard input" if str(source) == "-" else source
    try:
        text, notes = _plan_and_notes(source)
    except InputError as error:
        raise InputError(f"{name}: {without_secrets(shortened(str(error)))}") from None
    except RecursionError:
        raise InputError(f"{name}: it is nested more than {MOST_NESTING} deep. Flatten it.") from None
    return text, [without_secrets(shortened(note)) for note in notes]


def _plan_and_notes(source: Path) -> tuple[str, list[str]]:
    base = source.parent.absolute()
    deployment = engine_named(None).read_deployment(_read(source), lambda name: _read(base / name), base)
    head: dict[str, dict[str, Any]] = {
        "target": {"model": deployment.model},
        "speculation": deployment.speculation or _FIRST_TRY,
        "engine": {"args": deployment.args},
    }
    if deployment.revision:
        head["target"]["revision"] = deployment.revision
    if deployment.env:
        head["engine"]["env"] = deployment.env
    opening, _, rest = template().partition("\n\n")
    text = f"{opening}\n\n{_as_toml(head)}\n{rest[rest.index(_AFTER_THE_ENGINE) :]}"
    tables = parse_tables(text.encode())
    refuse_secrets(tables, text, refuse_forbidden_flags)
    check_arguments(resolve_plan(tables))
    first_try = "It has no flag for speculation, so the plan tries n-gram. Its comments show others."
    return text, deployment.notes if deployment.speculation else [*deployment.notes, first_try]


def _as_toml(tables: dict[str, Any]) -> str:
    try:
        return tomli_w.dumps(tables).encode().decode()  # Encoding fails on half a surrogate pair.
    except (TypeError, ValueError):
        raise InputError("it holds a null or a broken character, which a plan cannot. Remove that.") from None


def _read(path: Path) -> str:
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(_MOST_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise InputError(f"{path} is larger than a deployment may be, 128 KiB. Give only the command.")
        text = decoded(data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Name a file that exists here.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} holds a NUL byte, so it is no text. Save it as UTF-8.")
    # A command that was copied from a page may still have the fence of its Markdown block.
    return re.sub(r"\A\s*+```\w*+$(.*)^```\s*+\Z", r"\1", text, flags=re.DOTALL | re.MULTILINE)
