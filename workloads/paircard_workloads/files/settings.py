"""What a row says about its request beside the prompt: its output limit, stop rules, sampling and so on."""

import re
from typing import Any, NamedTuple, Self

import msgspec

from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Request, Sampling
from paircard_workloads.files import json_file, numbers, rules
from paircard_workloads.files.notes import Notes, quoted

_MOST_TOKENS = 10_000_000
# `Sampling` checks these ranges.
_RANGES = {
    "temperature": "0 to 2",
    "top_p": "a number above 0, up to 1",
    "top_k": "a whole number from -1 up",
    "min_p": "0 to 1",
    "presence_penalty": "-2 to 2",
    "frequency_penalty": "-2 to 2",
    "repetition_penalty": "a number above 0",
}


class RowSettings(NamedTuple):
    """These fields of a Request. Each default stands for "not stated"."""

    max_tokens: int = 0
    stop: tuple[str, ...] | None = None
    extra: dict[str, Any] | None = None
    sampling: dict[str, float] | None = None
    seed: int | None = None

    @classmethod
    def take(cls, fields: dict[str, Any], notes: Notes) -> Self:
        """Takes them out of a row's fields, which have their usual names."""
        fields |= _nested_settings(fields, notes)
        extra = {name: _extra(name, fields.pop(name)) for name in rules.EXTRA if name in fields}
        sampling = {name: _sampling(name, fields.pop(name)) for name in NEUTRAL_SAMPLING if name in fields}
        stop = _stop(take_one(fields, rules.STOP))
        sent_characters([*(stop or ()), extra])
        seed = _seed(fields.pop("seed")) if "seed" in fields else None
        return cls(_limit(fields, notes), stop, extra or None, sampling or None, seed)

    def over(self, shared: "RowSettings") -> "RowSettings":
        """With the shared value wherever these state none."""
        return RowSettings(
            self.max_tokens or shared.max_tokens,
            self.stop or shared.stop,
            (shared.extra or {}) | self.extra if self.extra else shared.extra,
            (shared.sampling or {}) | self.sampling if self.sampling else shared.sampling,
            shared.seed if self.seed is None else self.seed,
        )

    def applied_to(self, request: Request) -> Request:
        return msgspec.structs.replace(request, **self._asdict())


def take_one(fields: dict[str, Any], aliases: tuple[str, ...]) -> Any:
    stated = {name: fields.pop(name) for name in aliases if name in fields}
    first, *others = stated.values() or [None]
    if any(other != first for other in others):
        raise InputError(f"its values for {quoted(*stated)} differ. Keep one.")
    return first


def _nested_settings(fields: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """Those in an object such as `extra_body`. As in the programs that write one, they outrank the row's."""
    found = {}
    for holder in rules.HOLDERS:
        value = fields.get(holder)
        if isinstance(value, str) and re.match(r'\s*\{\s*"', value):
            value = json_file.parse_json(value, f"'{holder}'")
        if not isinstance(value, dict):
            continue
        del fields[holder]
        for key, member in value.items():
            name = rules.field(key)
            if not name or name not in rules.OF_A_REQUEST or name in notes.unread:
                notes.ignored.add(f"{key} of {holder}")
            elif rules.is_filled(member):
                found[name] = member
    return found


def _limit(fields: dict[str, Any], notes: Notes) -> int:
    """A log may hold both the limit that was asked for and the length that came of it. The limit is sent."""
    limits = {name: token_count(fields.pop(name), name) for name in rules.MAX_TOKENS if name in fields}
    lengths = {name: fields.pop(name) for name in rules.OUTPUT_LENGTH if name in fields}
    if limits:
        notes.ignored.update(lengths)
    # A length of 0 is that of a request that failed.
    stated = limits or {name: token_count(value, name, least=0) for name, value in lengths.items()}
    return take_one(stated, tuple(stated)) or 0


def token_count(value: Any, name: str, least: int = 1) -> int:
    try:
        if least <= (count := numbers.whole(value)) <= _MOST_TOKENS:
            return count
    except ValueError:
        pass
    raise InputError(f"'{name}' is {quoted(value)}. Write 1 to {_MOST_TOKENS} in plain digits, or nothing.")


def _sampling(name: str, value: Any) -> float:
    try:
        number = numbers.whole(value) if name == "top_k" else float(numbers.decimal(value))
        msgspec.convert({name: number}, Sampling)
    except (ValueError, msgspec.ValidationError):
        raise _unfit(name, value, _RANGES[name]) from None
    return number


def _seed(value: Any) -> int:
    try:
        if -(2**63) <= (seed := numbers.whole(value)) < 2**63:
            return seed
    except ValueError:
        pass
    raise _unfit("seed", value, "a whole number of at most 64 bits")


def _unfit(name: str, value: Any, expected: str) -> InputError:
    return InputError(
        f"'{name}' is {quoted(value)}. Write {expected}, or nothing. If it is not about sampling, rename it."
    )


def _stop(stop: Any) -> tuple[str, ...] | None:
    if isinstance(stop, str) and re.match(r"""\s*\[\s*["'\]]""", stop):
        stop = json_file.parse_json(stop, "'stop'")
    elif isinstance(stop, str) and re.search(r"\\[nrt]", stop):
        raise InputError("'stop' has a backslash that may be an escape. Write it as a JSON list.")
    stops = stop if isinstance(stop, list) else [] if stop is None else [stop]
    if not all(text and isinstance(text, str) for text in stops):
        raise InputError(f"'stop' is {quoted(stop)}. Give a text or a list of texts, none empty.")
    return tuple(stops) or None


def _extra(name: str, value: Any) -> Any:
    """Tables hold these fields as JSON text."""
    if not isinstance(value, str) or name == "suffix" or (name in rules.WORDS and "{" not in value):
        return value
    return json_file.parse_json(value.lower() if name in rules.FLAGS else value, f"'{name}'")


def sent_characters(value: Any, depth: int = 0) -> int:
    """Counting them also finds whatever a request cannot carry."""
    rules.check_limit(depth, rules.NESTING, "levels of nesting")
    if isinstance(value, dict | list):
        members = [*value, *value.values()] if isinstance(value, dict) else value
        return sum(sent_characters(member, depth + 1) for member in members)
    if isinstance(value, str) and (value.isascii() or not re.search("[\ud800-\udfff]", value)):
        return len(value)
    if value is None or (isinstance(value, int | float) and -(2**63) <= value < 2**64):
        return 0
    raise InputError(f"{quoted(value)} has a lone surrogate, or is a value that cannot be sent. Remove it.")
