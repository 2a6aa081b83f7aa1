"""What engines add to a reply beyond the API. No key here is a standard, so an unknown layout is ignored."""

from typing import Annotated, Any

import msgspec

from paircard_loadgen.record import Record

_Count = Annotated[int, msgspec.Meta(ge=0)]
# With this flag, vLLM ends a response with the token ids of its prompt and of its answer.
RAW_MESSAGES = "enable_response_messages"


class _Timings(msgspec.Struct, gc=False):
    """The `timings` of llama.cpp, which leaves out the draft keys when it drafted nothing."""

    predicted_n: _Count
    draft_n: _Count = 0
    draft_n_accepted: _Count = 0
    cache_n: _Count | None = None


class _Drafts(msgspec.Struct, gc=False):
    num_draft_tokens: _Count
    num_accepted_draft_tokens: _Count
    # Adaptive verification drops some drafted tokens unchecked. They were not rejected.
    num_verified_draft_tokens: _Count | None = None


class _Metrics(msgspec.Struct, gc=False):
    """The `metrics` in the last chunk of vLLM."""

    speculative_decoding: _Drafts


class _RawMessage(msgspec.Struct, gc=False):
    tokens: list[_Count]


def tokens_of_raw_message(messages: Any) -> list[int]:
    """For gpt-oss, vLLM gives messages of another kind, with no tokens."""
    try:
        (message,) = msgspec.convert(messages, tuple[_RawMessage])
    except msgspec.ValidationError:
        return []
    return message.tokens


def read_timings(value: Any, record: Record) -> None:
    try:
        timings = msgspec.convert(value, _Timings)
    except msgspec.ValidationError:
        return
    record.draft_tokens = timings.draft_n
    record.accepted_tokens = timings.draft_n_accepted
    record.cached_tokens = timings.cache_n


def read_metrics(value: Any, record: Record) -> None:
    try:
        drafts = msgspec.convert(value, _Metrics).speculative_decoding
    except msgspec.ValidationError:
        return
    verified = drafts.num_verified_draft_tokens
    record.draft_tokens = drafts.num_draft_tokens if verified is None else verified
    record.accepted_tokens = drafts.num_accepted_draft_tokens


def by_token_id(positions: list[dict[str, float]]) -> list[dict[int, float]]:
    """Reads tokens that are named like `token_id:7`. It raises LookupError if they are named by text."""
    return [
        {int(token.split("token_id:")[1]): round(logprob, 3) for token, logprob in alternatives.items()}
        for alternatives in positions
    ]
