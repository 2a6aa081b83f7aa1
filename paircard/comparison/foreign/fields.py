"""What the results of other load generators have in common."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=10**12)]
Level = Annotated[int, Meta(ge=1, le=10**12)]
Rate = Annotated[float, Meta(gt=0, le=1e12)]

UNRECORDED = "No single request, hardware or engine version is read from this file, so it has no interval."
# paircard's names of the APIs, by the names and routes that these programs save.
_APIS = {
    "openai-chat": "chat",
    "/v1/chat/completions": "chat",
    "openai": "completions",
    "vllm": "completions",
    "/v1/completions": "completions",
}


def known(value: float | None, scale: float = 1.0) -> float | None:
    """These programs write 0 or NaN for what they did not measure."""
    return value * scale if value is not None and 1e-9 < value < 1e15 else None


def api_of(route: str | None) -> str | None:
    return _APIS.get(route, route) if route else route


def failures(failed: int) -> dict[str, int]:
    return {"failed": failed} if failed else {}


class Distribution(Struct):
    mean: float | None = None
    median: float | None = None


def asked_lengths(lengths: list[float | None]) -> str | None:
    """The output lengths that its synthetic data sets ask for. A file's own are not in the result."""
    return ", ".join(f"{length:.0f}" for length in lengths if length) if lengths and all(lengths) else None
