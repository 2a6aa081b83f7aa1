"""Whether a file's prompts fit a model's context, found out before any load."""

import secrets

import msgspec
from msgspec.structs import replace

from paircard_loadgen import Endpoint, InputError, Load, Request, Settings, records_of, served_models
from paircard_servers.engines import count_tokens
from paircard_workloads import Prompts

# What a chat template may add: to the whole, and to each message.
_TEMPLATE_TOKENS, _TURN_TOKENS = 512, 16
_BYTES_PER_TOKEN = 4
# So many of the longest are counted by the server, or else sent to it.
_COUNTED, _TRIED = 256, 3
_REMEDY = "Shorten or remove it, lower max_tokens, or raise the server's context length."


def at_risk(prompts: Prompts, limit: float | None) -> list[tuple[str, Request]]:
    """Places and requests, longest first. No token is shorter than a byte, so most rows need no count."""
    sized = []
    for place, request in prompts.longest_rows():
        size = len(msgspec.json.encode([request.prompt, request.messages, request.extra]))
        template = _TEMPLATE_TOKENS + _TURN_TOKENS * len(request.messages or [])
        if limit is None or size + template + request.max_tokens > limit:
            sized.append((size / _BYTES_PER_TOKEN + request.max_tokens, place, request))
    return [(place, request) for _, place, request in sorted(sized, key=lambda entry: -entry[0])]


def require_fit(
    endpoint: Endpoint, settings: Settings, prompts: Prompts, timeout_s: float, private: bool
) -> None:
    if not prompts.file or "truncate_prompt_tokens" in (settings.extra or {}):
        return
    listed = (model for model in served_models(endpoint, needed=False) if model.id == settings.model)
    limit = next((model.max_model_len for model in listed), None)
    risky = at_risk(prompts, limit)
    asked = (count_tokens(endpoint, settings.body(request)) for _, request in risky[:_COUNTED] if limit)
    counts = list(iter(lambda: next(asked, None), None))  # up to the first that the server does not count
    for (place, request), count in zip(risky, counts, strict=False):
        if limit and count + request.max_tokens > limit:
            raise InputError(
                f"{place} has {count} tokens and asks for {request.max_tokens} more; "
                f"the context of {settings.model} holds {limit}. {_REMEDY}"
            )
    salted = replace(settings, cache_salt=secrets.token_hex(8))
    for place, request in risky[len(counts) :][:_TRIED] if len(counts) < _COUNTED else []:
        (record,) = records_of(Load(endpoint, salted, [request], timeout_s=timeout_s))
        if record.error in ("http_400", "http_413", "http_422"):
            said = record.error if private else record.message
            raise InputError(f"The server refuses {place}, one of the longest prompts ({said}). {_REMEDY}")
