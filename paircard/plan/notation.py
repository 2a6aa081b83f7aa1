"""How the value of a flag is written. Each reader takes a command line's text, or the Python value itself."""

import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import inspect

from paircard_loadgen import InputError, unknown_choice

_LIMIT_KEYS = {"ttft": "ttft_ms", "tpot": "tpot_ms", "latency": "latency_ms", "e2el": "latency_ms"}
_HOW_TO_WRITE_LIMITS = "Write ms, as in ttft:200,tpot:20,latency:2000, or for a percentile ttft.p95:200."
# A percentile may stand before its time or after it: p95_ttft or ttft.p95.
PERCENTILE = r"p[1-9]\d?(?:\.\d{0,2}[1-9])?"
_LIMIT = re.compile(
    rf"(?:(?P<before>{PERCENTILE})[._-])?(?P<time>[a-z2]+)(?:_ms)?"
    rf"(?(before)|(?:[._-](?P<after>{PERCENTILE}))?)(?:_ms)?[:=](?P<ms>\d*\.?\d+)(?:ms)?"
)
# One text, several of them as a repeated flag gives, or the names with their values.
Pairs = str | Iterable[str] | Mapping[str, Any]


def flag(help: str, metavar: str | None = None) -> msgspec.Meta:
    """In the annotation of a plan's key, this makes the key a flag and a keyword of `bench` too."""
    return msgspec.Meta(description=help, title=metavar)


def spelt(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def flag_value(name: str, given: object, kind: Any) -> Any:
    """The value as that type, within the type's range."""
    try:
        return msgspec.convert(plain_value(name, given, inspect.type_info(kind)), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{spelt(name)}: {str(error).replace(' | null', '').lower()}.") from None


def plain_value(name: str, given: Any, kind: inspect.Type) -> Any:
    """Text becomes the number or the list that the type asks for. So do NumPy's values, ranges and paths."""
    match kind:
        case _ if given is None:
            return None
        case inspect.Metadata():
            return plain_value(name, given, kind.type)
        case inspect.UnionType(types=members):
            return plain_value(name, given, members[0])
        case inspect.ListType(item_type=item):
            items = given.split(",") if isinstance(given, str) else _listed(given)
            return [plain_value(name, member, item) for member in items]
        case inspect.VarTupleType(item_type=item):  # Its flag is repeated, so a comma is a part of the text.
            return [plain_value(name, member, item) for member in _listed(given)]
        case inspect.IntType() | inspect.FloatType():
            return _number(name, given, whole=isinstance(kind, inspect.IntType))
        case inspect.DictType():
            return _json_object(name, given)
        case inspect.LiteralType(values=choices) if given not in choices:
            raise InputError(str(unknown_choice(spelt(name), str(given), list(map(str, choices)))))
        case inspect.StrType():
            return _text(name, given)
    return given


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _number(name: str, given: object, whole: bool) -> float:
    with contextlib.suppress(ValueError):
        if whole:
            return int(str(given))
        if math.isfinite(number := float(str(given))):
            return number
    raise InputError(f"{spelt(name)}: '{given}' is not a {'whole' if whole else 'finite'} number. Give one.")


def _text(name: str, given: object) -> str:
    text = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
    if re.search("[\ud800-\udfff]", text):  # Such bytes can name a file, but cannot be sent or saved.
        raise InputError(f"{spelt(name)}: it is not UTF-8 text. Type it again, or rename it.")
    return text


def _json_object(name: str, given: object) -> dict[str, Any]:
    try:
        text = given if isinstance(given, str) else msgspec.json.encode(given)
        return msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"""{spelt(name)}: {error}. Write a JSON object, as in '{{"top_k": 20}}'."""
        ) from None


def _texts(name: str, given: Pairs) -> list[str]:
    if isinstance(given, Mapping):
        given = list(dotted_pairs(given))
    return [_text(name, member) for member in _listed(given)]


def dotted_pairs(values: Mapping[str, Any]) -> Iterator[str]:
    """Such as `ttft.p95:200` for {"ttft": {"p95": 200}}."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from (f"{key}.{pair}" for pair in dotted_pairs(value))
        else:
            yield f"{key}:{Decimal(str(value)):f}" if isinstance(value, float) else f"{key}:{value}"


def limits_in_ms(given: Pairs) -> dict[str, Any]:
    """From such as `ttft:200,tpot.p99:20`, as a plan's [goodput] has them."""
    texts = _texts("goodput", given)
    limits: dict[str, Any] = {}
    for part in re.findall(r"[^,\s]+", " ".join(texts).lower()):
        match = _LIMIT.fullmatch(part)
        if not match or match["time"] not in _LIMIT_KEYS or not float(match["ms"]):
            raise InputError(f"--goodput: '{part}' is no limit. {_HOW_TO_WRITE_LIMITS}")
        key = _LIMIT_KEYS[match["time"]]
        percentile = match["before"] or match["after"]
        if key in limits and isinstance(limits[key], dict) != bool(percentile):
            raise InputError(
                f"--goodput: only some limits on {match['time']} name a percentile. Give each one."
            )
        if percentile:
            limits.setdefault(key, {})[percentile] = float(match["ms"])
        else:
            limits[key] = float(match["ms"])
    if texts and not limits:
        raise InputError(f"--goodput is empty. {_HOW_TO_WRITE_LIMITS}")
    return limits


def mix_weights(given: Pairs) -> dict[str, float]:
    """From such as `chat=7,support.jsonl=3`."""
    weights = {}
    for part in ",".join(_texts("mix", given)).split(",") if given else []:
        match = re.fullmatch(r"(.+?) *[:=] *([0-9]*\.?[0-9]+)%?", part.strip())
        if not match or match[1] in weights:
            raise InputError(
                f"--mix: '{part.strip()}' has no weight, or comes twice. Write chat=7,support.jsonl=3."
            )
        weights[match[1]] = float(match[2])
    return weights


def field_paths(given: Pairs) -> dict[str, str]:
    """From such as `messages=request.messages`."""
    paths = {}
    for text in _texts("field", given):
        match = re.fullmatch(r" *(\w+) *[:=] *(.+)", text)
        if not match or match[1] in paths:
            raise InputError(
                f"--field: '{text}' has no path, or comes twice. Write messages=request.messages."
            )
        paths[match[1]] = match[2]
    return paths


def adapter_weights(given: Pairs) -> str | dict[str, float]:
    """One name, or several from such as `sql=3,chat=1`. Those with no weight have a weight of 1."""
    texts = [f"{name}={weight}" for name, weight in given.items()] if isinstance(given, Mapping) else given
    weights: dict[str, float] = {}
    for part in ",".join(_texts("adapter", texts)).split(","):
        match = re.fullmatch(r"([^=]+?)(?: *= *([0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?)%?)?", part.strip())
        if not match or match[1] in weights:
            raise InputError(f"--adapter: '{part.strip()}' is no name, or comes twice. Write sql=3,chat=1.")
        weights[match[1]] = float(match[2] or 1)
    return weights if len(weights) > 1 else next(iter(weights))


def header_values(given: Pairs) -> dict[str, str]:
    """From such as `Name: value`. A wrong one is not repeated in the refusal, since it may be all secret."""
    headers: dict[str, str] = {}
    for text in _texts("header", given):
        name, colon, value = text.partition(":")
        if not colon:
            raise InputError("--header: One has no colon. Write 'Name: value', in quotes.")
        if name.strip().lower() in map(str.lower, headers):
            raise InputError("--header: One name is there twice. Join its values with a comma.")
        headers[name.strip()] = value.strip()
    return headers
