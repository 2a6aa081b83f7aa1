"""`init`: the commented template, filled in from one deployment or from two."""

import contextlib
import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from paircard.plan import decoded, parse_tables, refuse_secrets, resolve_plan, shortened
from paircard.preflight.plan_file import check_arguments, refuse_forbidden_flags
from paircard.preflight.proposal import Proposal, change_to, pair_of
from paircard_loadgen import MOST_NESTING, InputError, without_secrets
from paircard_servers.engines import SecretNames, ServiceChoice, read_deployment

# Where the part of the template begins that a deployment says nothing about.
_AFTER_THE_ENGINE = "# Other ways to speculate"
# A deployment does not tell its load, so the plan measures the whole curve.
_SWEEP = (
    'concurrency = "sweep"         # 1, 4, 16, 64 and on, until the server is full; or a list of your loads'
)
# What `helm template` prints may hold dashboards and definitions of resources too.
_MOST_BYTES = 4 << 20


def template() -> str:
    return Path(__file__).with_name("template.toml").read_text("utf-8")


def plan_from(
    source: Path, service: str | None = None, other: Path | None = None, other_service: str | None = None
) -> tuple[str, list[str]]:
    """A plan's text, and what its user should know about it. The path `-` is standard input.

    `source` is the baseline and `other` the candidate. A service is one of several servers in a file.
    """
    sources = [(source, ServiceChoice("--service", service))]
    if other:
        sources.append((other, ServiceChoice("--to-service", other_service or service)))
    text_of = functools.cache(_read)  # Standard input can be read only once.
    secret_names: SecretNames = {}
    deployments = []
    for path, choice in sources:
        with _named(path):
            deployments.append(read_deployment(text_of(path), _read, path.absolute(), choice, secret_names))
    with _named(source, other or source):
        proposal = pair_of(*deployments) if other else change_to(deployments[0])
        text = _plan_text(proposal)
    notes = [*_by_arm([deployment.notes for deployment in deployments]), *proposal.notes]
    return text, [without_secrets(shortened(note)) for note in notes]


@contextlib.contextmanager
def _named(*paths: Path) -> Iterator[None]:
    """An error gets the files' names, and loses any secret."""
    name = " and ".join("Standard input" if str(path) == "-" else str(path) for path in dict.fromkeys(paths))
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {without_secrets(shortened(str(error)))}") from None
    except RecursionError:
        raise InputError(f"{name}: it is nested more than {MOST_NESTING} deep. Flatten it.") from None


def _by_arm(notes_of_arms: list[list[str]]) -> list[str]:
    """The notes that hold for every arm, and then those of each one with its name."""
    shared = dict.fromkeys(note for note in notes_of_arms[0] if note in set(notes_of_arms[-1]))
    named = zip(("Baseline", "Candidate"), notes_of_arms, strict=False)
    return [*shared, *(f"{arm}: {note}" for arm, notes in named for note in notes if note not in shared)]


def _plan_text(proposal: Proposal) -> str:
    head = dict(proposal.tables)
    criteria = head.pop("criteria", None)
    opening, _, rest = template().partition("\n\n")
    rest = rest[rest.index(_AFTER_THE_ENGINE) :]
    rest = re.sub(r"(?m)^concurrency = .*", _SWEEP, rest)
    if criteria:
        rest = re.sub(r"(?m)^# \[criteria\].*\n# goal.*\n", _as_toml({"criteria": criteria}), rest)
    text = f"{opening}\n\n{_as_toml(head)}\n{rest}"
    tables = parse_tables(text.encode())
    refuse_secrets(tables, text, refuse_forbidden_flags)
    check_arguments(resolve_plan(tables))
    return text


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
            raise InputError(f"{path} is larger than a deployment may be, 4 MiB. Give only the workload.")
        text = decoded(data)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Name a file that exists here.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} holds a NUL byte, so it is no text. Save it as UTF-8.")
    # A command that was copied from a page may still have the fence of its Markdown block.
    return re.sub(r"\A\s*+```\w*+$(.*)^```\s*+\Z", r"\1", text, flags=re.DOTALL | re.MULTILINE)
