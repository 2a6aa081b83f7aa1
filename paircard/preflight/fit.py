"""Whether a file's prompts fit a model's context, found out before any load."""

import secrets

import msgspec
from msgspec.structs import replace

from paircard_loadgen import Endpoint, InputError, Load, Request, Settings, records_of, served_models
from paircard_servers.engines import count_tokens
from paircard_workloads import Prompts

# What a chat template may add to the whole prompt, and to each message.
_TEMPLATE_TOKENS = 512
_TURN_TOKENS = 16
_BYTES_PER_TOKEN = 4
# The server counts so many of the longest rows. If it cannot count, it is sent a few of them instead.
_MOST_COUNTED = 256
_MOST_SENT = 3
_REMEDY = "Shorten or remove it, lower max_tokens, or raise the server's context length."


def rows_at_risk(prompts: Prompts, limit: float | None) -> list[tuple[str, Request]]:
    """The place and request of each row that may exceed the limit, longest first.

    No token is shorter than a byte, so most rows are safe without a count.
    """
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
    """Raises InputError if one of the longest rows does not fit the context of a running server."""
    if not prompts.file or "truncate_prompt_tokens" in (settings.extra or {}):
        return
    models = served_models(endpoint, needed=False)
    limit = next((model.max_model_len for model in models if model.id == settings.model), None)
    rows = rows_at_risk(prompts, limit)
    counted = _require_counts_fit(endpoint, settings, rows[:_MOST_COUNTED], limit) if limit else 0
    if counted == _MOST_COUNTED:
        return
    salted = replace(settings, cache_salt=secrets.token_hex(8))
    for place, request in rows[counted : counted + _MOST_SENT]:
        (record,) = records_of(Load(endpoint, salted, [request], timeout_s=timeout_s))
        if record.error in ("http_400", "http_413", "http_422"):
            cause = record.error if private else record.message
            raise InputError(f"The server refuses {place}, one of the longest prompts ({cause}). {_REMEDY}")


def _require_counts_fit(
    endpoint: Endpoint, settings: Settings, rows: list[tuple[str, Request]], limit: int
) -> int:
    """Has the server count the rows' tokens, up to the first that it does not count. Gives their number."""
    if settings.codec.takes_conversations:  # Engines count a conversation only in the chat API's layout.
        settings = replace(settings, api="chat")
    for index, (place, request) in enumerate(rows):
        count = count_tokens(endpoint, settings.body(request))
        if count is None:
            return index
        if count + request.max_tokens > limit:
            raise InputError(
                f"{place} has {count} tokens and asks for {request.max_tokens} more; "
                f"the context of {settings.model} holds {limit}. {_REMEDY}"
            )
    return len(rows)
