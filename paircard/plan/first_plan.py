"""`init`: the commented template, filled in from a deployment if there is one."""

import sys
from pathlib import Path

import tomli_w

from paircard.plan.reading import resolve_plan
from paircard.plan.text import decoded, parse_tables
from paircard_loadgen import InputError
from paircard_servers import LAUNCHED

# It needs no weights, so it suits any target.
_FIRST_TRY = {"method": "ngram", "num_speculative_tokens": 4, "prompt_lookup_min": 2, "prompt_lookup_max": 4}
# Where the part of the template begins that a deployment says nothing about.
_AFTER_THE_ENGINE = "# Other ways to speculate"


def template() -> str:
    return Path(__file__).with_name("template.toml").read_text("utf-8")


def plan_from(source: Path) -> tuple[str, list[str]]:
    """A plan's text, and what its user should know about it. The path `-` is standard input."""
    try:
        found = LAUNCHED.read_deployment(_read(source), lambda name: _read(source.parent / name))
        head = {
            "target": {"model": found.model} | ({"revision": found.revision} if found.revision else {}),
            "speculation": found.speculation or _FIRST_TRY,
            "engine": {"args": found.args} | ({"env": found.env} if found.env else {}),
        }
        opening, _, rest = template().partition("\n\n")
        text = f"{opening}\n\n{tomli_w.dumps(head)}\n{rest[rest.index(_AFTER_THE_ENGINE) :]}"
        resolve_plan(parse_tables(text.encode()))
    except (InputError, TypeError) as error:  # TOML cannot hold a null within a value.
        raise InputError(f"{'Standard input' if str(source) == '-' else source}: {error}") from None
    first_try = (
        []
        if found.speculation
        else ["It does not speculate, so the plan tries n-gram. Its comments show others."]
    )
    return text, [*found.notes, *first_try]


def _read(path: Path) -> str:
    try:
        return decoded(sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Name a file that exists here.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
