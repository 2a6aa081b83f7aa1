"""How a cell's requests sampled, told from their bodies, so that it does not matter where that was set."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import NEUTRAL_SAMPLING, Request, Settings

# A request that sets no sampling of its own.
_PLAIN = Request(0, "", "", "", max_tokens=1)


def listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items())


def sampling_sent(settings: Settings, requests: Sequence[Request]) -> str:
    """Two cells have the same text just if each prompt went with the same fields.

    With no request, it is the run's own sampling.
    """
    by_row: dict[str, str] = {}
    ways = []
    for request in requests or [_PLAIN]:
        row = repr((request.sampling, request.seed))
        if row not in by_row:
            by_row[row] = _fields(settings, replace(_PLAIN, sampling=request.sampling, seed=request.seed))
        ways.append(by_row[row])
    if len(set(ways)) == 1:
        return ways[0]
    prompts = (json.dumps([request.prompt, request.messages]) for request in requests)
    digests = {
        hashlib.sha256(f"{way}{prompt}".encode()).digest() for way, prompt in zip(ways, prompts, strict=True)
    }
    digest = hashlib.sha256(b"".join(sorted(digests))).hexdigest()
    return f"each row's own, in {len(set(ways))} ways (hash {digest[:8]})"


def temperature_sent(settings: Settings, requests: Sequence[Request]) -> float | None:
    """None unless all were sent the same. With no request, it is the run's own."""
    rows = {repr(request.sampling): request.sampling for request in requests or [_PLAIN]}
    first, *others = (
        settings.body(replace(_PLAIN, sampling=row)).get("temperature") for row in rows.values()
    )
    return first if isinstance(first, int | float) and all(other == first for other in others) else None


def sampling_in_words(temperatures: set[float | None]) -> str | None:
    """None unless there is one, and it is known."""
    temperature = next(iter(temperatures)) if len(temperatures) == 1 else None
    if temperature is None:
        return None
    return f"sampled at temperature {temperature:g}" if temperature else "greedy"


def _normalised(name: str, value: object) -> object:
    """A file's 1 and a plan's 1.0 are one value. --body may give any JSON value, or one that is withheld."""
    if not isinstance(value, int | float):
        return value
    return int(value) if name == "top_k" else float(value)


def _fields(settings: Settings, request: Request) -> str:
    """The sampling fields of a request's body. A row's own stop strings are compared with its prompt."""
    body = settings.body(request)
    fields = {name: _normalised(name, body[name]) for name in NEUTRAL_SAMPLING if name in body}
    if "seed" in body:
        # The run's seed is a condition of its own.
        fields |= {"seeded": True} if request.seed is None else {"seed": request.seed}
    return listed(fields | {name: body[name] for name in ("stop", "ignore_eos") if body.get(name)})
