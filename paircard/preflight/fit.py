"""Whether a file's prompts, and any with images, fit a model's context, found out before any load."""

import secrets

from msgspec.structs import replace

from paircard_loadgen import Endpoint, InputError, Load, Request, Settings, records_of, served_models
from paircard_servers.engines import count_tokens
from paircard_workloads import Prompts, PromptSize, image_urls

# What a chat template may add to the whole prompt, and to each message.
_TEMPLATE_TOKENS = 512
_TURN_TOKENS = 16
_BYTES_PER_TOKEN = 4
# The server counts so many of the longest rows. If it cannot count, it is sent a few of them instead.
_MOST_COUNTED = 256
_MOST_SENT = 3
_REMEDY = "Shorten or remove it, lower max_tokens, or raise the server's context length."
_REMEDY_WITH_IMAGES = "Check that the model takes images, and so many, and that they fit its context."


def rows_at_risk(prompts: Prompts, limit: float | None) -> list[tuple[str, Request]]:
    """The place and request of each row that may exceed the limit, longest first.

    No token is shorter than a byte, so most rows are safe without a count. One with an image never is.
    """
    sized = []
    for place, request in prompts.longest_rows():
        size = PromptSize.of(request)
        template = _TEMPLATE_TOKENS + _TURN_TOKENS * len(request.messages or [])
        if limit is None or size.image_tokens or size.text_bytes + template + request.max_tokens > limit:
            tokens = size.text_bytes / _BYTES_PER_TOKEN + size.image_tokens + request.max_tokens
            sized.append((tokens, place, request))
    return [(place, request) for _, place, request in sorted(sized, key=lambda entry: -entry[0])]


def require_fit(
    endpoint: Endpoint, settings: Settings, prompts: Prompts, timeout_s: float, private: bool
) -> None:
    """Raises InputError if one of the longest rows does not fit the context of a running server."""
    if not (prompts.file or prompts.images) or "truncate_prompt_tokens" in (settings.extra or {}):
        return
    models = {model.id: model for model in served_models(endpoint, needed=False)}
    served = models.get(settings.model)
    base = models.get(str(served.parent), served) if served else None
    limit = base.max_model_len if base else None
    if prompts.file:
        rows = rows_at_risk(prompts, limit)
    else:
        rows = [(f"a prompt of '{prompts.name}' with its images", prompts.sample())]
    counted = _require_counts_fit(endpoint, settings, rows[:_MOST_COUNTED], limit) if limit else 0
    tried = rows[counted : counted + _MOST_SENT] if counted < _MOST_COUNTED else []
    # A server may count no image, or take none.
    with_images = next(((place, request) for place, request in rows if any(image_urls(request))), None)
    if with_images and with_images not in tried:
        tried.append(with_images)
    salted = replace(settings, cache_salt=secrets.token_hex(8))
    for place, request in tried:
        (record,) = records_of(Load(endpoint, salted, [request], timeout_s=timeout_s))
        if record.error not in ("http_400", "http_413", "http_422"):
            continue
        cause = record.error if private else record.message
        if any(image_urls(request)):
            raise InputError(f"The server refuses {place} ({cause}). {_REMEDY_WITH_IMAGES}")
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
