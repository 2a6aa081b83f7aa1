"""What a row says about its request beside the prompt: its output limit, stop rules, sampling and so on."""

import contextlib
import re
from typing import Any, NamedTuple, Self

import msgspec

from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Request, Sampling
from paircard_workloads.files import fields, limits, numbers
from paircard_workloads.files.fields import ReadContext, pop_aliases
from paircard_workloads.files.formats.json_file import parse_json
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.unsent import note_unsent

# These are the words for a refusal. `Sampling` checks the ranges.
_RANGES = {
    "temperature": "0 to 2",
    "top_p": "a number above 0, up to 1",
    "top_k": "a whole number from -1 up",
    "min_p": "0 to 1",
    "presence_penalty": "-2 to 2",
    "frequency_penalty": "-2 to 2",
    "repetition_penalty": "a number above 0",
    "seed": "a whole number of at most 64 bits",
}


class RowSettings(NamedTuple):
    """The fields of a Request that a row may set. Each default means that the row does not state it."""

    max_tokens: int = 0
    stop: tuple[str, ...] | None = None
    extra: dict[str, Any] | None = None
    sampling: dict[str, float] | None = None
    seed: int | None = None
    # As the row wrote it. Whether it names an adapter is known only once a server lists its own.
    model: str | None = None

    @classmethod
    def pop_from(cls, row: dict[str, Any], context: ReadContext) -> Self:
        """Removes the settings from a row whose fields have their usual names."""
        row.update(_pop_nested_settings(row, context))
        extra = {name: _passed_through(name, row.pop(name)) for name in fields.PASSED_THROUGH if name in row}
        sampling = {name: _sampling_value(name, row.pop(name)) for name in NEUTRAL_SAMPLING if name in row}
        stop = _stop_strings(pop_aliases(row, fields.STOP))
        count_sent_characters([*(stop or ()), extra])
        seed = _seed(row.pop("seed")) if "seed" in row else None
        max_tokens = _pop_output_limit(row, context.notes)
        model = row.pop("model").strip() if isinstance(row.get("model"), str) else None
        count_sent_characters(model)
        return cls(max_tokens, stop, extra or None, sampling or None, seed, model or None)

    def with_defaults(self, defaults: "RowSettings") -> "RowSettings":
        """Takes from `defaults` whatever these settings do not state."""
        return RowSettings(
            max_tokens=self.max_tokens or defaults.max_tokens,
            stop=self.stop or defaults.stop,
            extra=_merged(defaults.extra, self.extra),
            sampling=_merged(defaults.sampling, self.sampling),
            seed=defaults.seed if self.seed is None else self.seed,
            model=self.model or defaults.model,
        )

    def applied_to(self, request: Request) -> Request:
        return msgspec.structs.replace(request, **self._asdict())


def _merged(defaults: dict[str, Any] | None, stated: dict[str, Any] | None) -> dict[str, Any] | None:
    if not stated:
        return defaults
    return (defaults or {}) | stated


def _pop_nested_settings(row: dict[str, Any], context: ReadContext) -> dict[str, Any]:
    """The settings in an object such as `extra_body`. They outrank the row's, as they do in the SDK."""
    settings = {}
    for object_name in fields.SETTINGS_OBJECTS:
        members = row.get(object_name)
        if isinstance(members, str) and re.match(r'\s*\{\s*"', members):
            members = parse_json(members, f"'{object_name}'")
        if not isinstance(members, dict):
            continue
        del row[object_name]
        note_unsent(members, context.notes, context.is_exact)
        for key, value in members.items():
            name = fields.field_of(key)
            if not name or name not in fields.REQUEST_SETTINGS or context.skips(name):
                context.notes.ignored_fields.add(f"{key} of {object_name}")
            elif fields.is_filled(value):
                settings[name] = value
    return settings


def _pop_output_limit(row: dict[str, Any], notes: Notes) -> int:
    """A log may hold both the limit that was asked for and the length that came of it. The limit is sent."""
    stated = {name: token_count(row.pop(name), name) for name in fields.MAX_TOKENS if name in row}
    lengths = {name: row.pop(name) for name in fields.OUTPUT_LENGTH if name in row}
    if stated:
        notes.ignored_fields.update(lengths)
    else:
        # A request that failed has a length of 0.
        stated = {name: token_count(value, name, minimum=0) for name, value in lengths.items()}
    return pop_aliases(stated, tuple(stated)) or 0


def token_count(value: Any, name: str, minimum: int = 1) -> int:
    with contextlib.suppress(ValueError):
        count = numbers.parse_integer(value)
        if minimum <= count <= limits.TOKENS:
            return count
    raise InputError(f"'{name}' is {quoted(value)}. Write 1 to {limits.TOKENS} in plain digits, or nothing.")


def _sampling_value(name: str, value: Any) -> float:
    try:
        number = numbers.parse_integer(value) if name == "top_k" else float(numbers.parse_decimal(value))
        msgspec.convert({name: number}, Sampling)
    except (ValueError, msgspec.ValidationError):
        raise _out_of_range(name, value) from None
    return number


def _seed(value: Any) -> int:
    with contextlib.suppress(ValueError):
        seed = numbers.parse_integer(value)
        if -(2**63) <= seed < 2**63:
            return seed
    raise _out_of_range("seed", value)


def _out_of_range(name: str, value: Any) -> InputError:
    return InputError(
        f"'{name}' is {quoted(value)}. Write {_RANGES[name]}, or nothing. "
        "If it is not about sampling, rename it."
    )


def _stop_strings(stop: Any) -> tuple[str, ...] | None:
    if stop is None:
        return None
    if isinstance(stop, str) and re.match(r"""\s*\[\s*["'\]]""", stop):
        stop = parse_json(stop, "'stop'")
    elif isinstance(stop, str) and re.search(r"\\[nrt]", stop):
        raise InputError("'stop' has a backslash that may be an escape. Write it as a JSON list.")
    strings = stop if isinstance(stop, list) else [stop]
    if not all(text and isinstance(text, str) for text in strings):
        raise InputError(f"'stop' is {quoted(stop)}. Give a text or a list of texts, none empty.")
    return tuple(strings) or None


def _passed_through(name: str, value: Any) -> Any:
    """A table holds these fields as JSON text, and a spreadsheet writes booleans in capitals."""
    if not isinstance(value, str) or name == "suffix" or (name in fields.WORD_OR_JSON and "{" not in value):
        return value
    return parse_json(value.lower() if name in fields.BOOLEANS else value, f"'{name}'")


def count_sent_characters(value: Any, depth: int = 0) -> int:
    """Counts the characters of the strings in a value, and refuses whatever a request cannot carry."""
    limits.check(depth, limits.SENT_NESTING, "levels of nesting")
    if isinstance(value, dict | list):
        members = [*value, *value.values()] if isinstance(value, dict) else value
        return sum(count_sent_characters(member, depth + 1) for member in members)
    if isinstance(value, str):
        with contextlib.suppress(UnicodeEncodeError):
            value.encode()
            return len(value)
    if value is None or (isinstance(value, int | float) and -(2**63) <= value < 2**64):
        return 0
    raise InputError(f"{quoted(value)} has a lone surrogate, or is a value that cannot be sent. Remove it.")
