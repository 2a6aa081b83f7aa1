"""One call in a log, whichever program wrote it, and the ways to look into a row."""

import contextlib
import enum
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files.fields import is_filled
from paircard_workloads.files.formats.json_file import parse_json
from paircard_workloads.files.notes import Notes

Row = dict[str, Any]
# pandas saves objects in Python's notation. Those are taken for JSON too, so that they are refused.
_OPENS_JSON = re.compile(r"""\s*(\{\s*["'}]|\[\s*[\[{"\]]|"[\[{])""")
_HAS_MESSAGES = re.compile(r"""["'](role|messages|input)\\?["']\s*:""")
_NO_VALUE = ("null", "none", "nan")


class Outcome(enum.IntEnum):
    """Only the calls that a model answered are played."""

    ANSWERED = 0
    FAILED = 1
    OTHER_ROUTE = 2
    CACHED = 3
    NO_PROMPT = 4
    REPEATED = 5
    OTHER_API = 6

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


_PHRASES = {
    Outcome.FAILED: "that failed",
    Outcome.OTHER_ROUTE: "for other routes or operations",
    Outcome.CACHED: "that the gateway answered from its cache",
    Outcome.NO_PROMPT: "with no prompt, or a redacted one",
    Outcome.REPEATED: "that tell of the same call as another",
    Outcome.OTHER_API: "that asked for text by another API than OpenAI's",
}


def unplayable(counts: Counter[Outcome]) -> int:
    """How many calls were a load on the model, and cannot be sent."""
    return counts[Outcome.NO_PROMPT] + counts[Outcome.OTHER_API]


@dataclass
class Call:
    # Gives the request's fields under OpenAI's names. Most calls of a long log are never asked for them.
    body: Callable[[Notes], Row]
    # When it began, as the log writes that.
    time: Any = None
    outcome: Outcome = Outcome.ANSWERED
    answer_tokens: Any = None
    # Whether the body holds just what was sent. A bare row may have a data set's own fields too.
    is_exact: bool = True
    # Whether its prompt went to the model with no chat template.
    is_completion: bool = False
    # A log may tell of one call twice, under one id.
    id: Any = None


@functools.lru_cache(maxsize=1024)
def letters(key: str) -> str:
    """Both 'startTime' and 'Start Time' become 'starttime'."""
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", key[:200]).lower())


def label(value: Any) -> str:
    """A word such as a call's type, whatever its case and its punctuation."""
    return letters(str(value or ""))


def is_stated(value: Any) -> bool:
    """A table may spell out that a cell has no value."""
    return is_filled(value) and not (isinstance(value, str) and value.strip().lower() in _NO_VALUE)


def by_letters(row: Row) -> Row:
    return {letters(key): value for key, value in row.items()}


def first_filled(values: Row, *names: str) -> Any:
    return next((values[name] for name in names if name in values and is_filled(values[name])), None)


def is_json_text(value: Any) -> bool:
    return isinstance(value, str) and bool(_OPENS_JSON.match(value))


def decoded(value: Any, name: str) -> Any:
    """Logs and tables keep lists and objects as JSON text, some of them twice over."""
    while is_json_text(value):
        value = parse_json(value, f"'{name}'")
    return value


def decoded_prompt(value: Any, name: str) -> Any:
    """A prompt may be a text that only begins as JSON does."""
    if isinstance(value, str) and _HAS_MESSAGES.search(value):
        return decoded(value, name)
    with contextlib.suppress(InputError):
        return decoded(value, name) if is_stated(value) else None
    return value


def required_object(value: Any, name: str) -> Row:
    """For a part of the request, which must not be lost without a word. It is empty if it is not stated."""
    members = decoded(value, name) if is_stated(value) else {}
    if not isinstance(members, dict):
        raise InputError(f"'{name}' is not a JSON object. Export the log again.")
    return members


def parameters_in(values: Row, notes: Notes) -> Row:
    """LiteLLM and Langfuse both keep a request's settings under this name."""
    logged = values.get("modelparameters")
    if not is_stated(logged) and logged != {}:
        notes.change("without any sampling of their own, which the log does not hold")
    return dict(required_object(logged, "model_parameters"))


def object_in(value: Any, name: str) -> Row:
    """The object that the value is or spells, or else an empty one."""
    if isinstance(value, str) and value.lstrip().startswith(("{", '"{')):
        value = decoded(value, name)
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Row]:
    return [member for member in value if isinstance(member, dict)] if isinstance(value, list) else []
