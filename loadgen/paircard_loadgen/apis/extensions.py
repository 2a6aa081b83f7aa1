"""What engines add to a reply beyond the API. No key here is a standard, so an unknown layout is ignored."""

import zlib
from typing import Annotated, Any

import msgspec

from paircard_loadgen.record import Record
from paircard_loadgen.wire.transcript import Transcript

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


_SmallCount = Annotated[int, msgspec.Meta(ge=0, le=2**32)]


class _SpecDetails(msgspec.Struct, gc=False):
    spec_num_proposed_drafts: _SmallCount
    spec_num_correct_drafts: _SmallCount
    spec_correct_drafts_histogram: Annotated[list[_SmallCount], msgspec.Meta(max_length=1024)] = []


class _Sglext(msgspec.Struct, gc=False):
    """What SGLang adds in a chunk of its own, after the last token."""

    spec_tokens_details: _SpecDetails | None = None
    input_ids: list[_SmallCount] | None = None
    output_ids: tuple[list[_SmallCount]] | None = None


class _NamedToken(msgspec.Struct, gc=False):
    token: str
    logprob: float
    # Parts of different characters have the same text.
    bytes: list[int] | None = None
    top_logprobs: list["_NamedToken"] = []

    @property
    def number(self) -> int:
        """It stands for the token's id."""
        return zlib.crc32(ascii((self.token, self.bytes)).encode())


class _NamedTokens(msgspec.Struct, gc=False):
    content: list[_NamedToken]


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


def read_sglext(value: Any, transcript: Transcript) -> None:
    try:
        extension = msgspec.convert(value, _Sglext)
    except msgspec.ValidationError:
        return
    record = transcript.record
    if details := extension.spec_tokens_details:
        record.draft_tokens = details.spec_num_proposed_drafts
        record.accepted_tokens = details.spec_num_correct_drafts
        record.steps_by_accepted = details.spec_correct_drafts_histogram
    if extension.input_ids:
        record.prompt_token_ids = extension.input_ids
    if extension.output_ids:
        transcript.closing_token_ids = extension.output_ids[0]
        # An answer that is to be scored comes with its prompt's ids, and must keep its own.
        if transcript.logprobs_by_text and not extension.input_ids:
            _number_by_text(transcript)


def _number_by_text(transcript: Transcript) -> None:
    """The ids of the tokens that were not drawn are unknown. So all are numbered by their text instead."""
    try:
        chunks = msgspec.convert(transcript.logprobs_by_text, list[_NamedTokens])
    except (msgspec.ValidationError, RecursionError):
        return
    drawn = [token for chunk in chunks for token in chunk.content]
    transcript.closing_token_ids = [token.number for token in drawn]
    transcript.record.logprobs = [
        {listed.number: round(listed.logprob, 3) for listed in token.top_logprobs} for token in drawn
    ]


def by_token_id(positions: list[dict[str, float]]) -> list[dict[int, float]]:
    """Reads tokens that are named like `token_id:7`. It raises LookupError if they are named by text."""
    return [
        {int(token.split("token_id:")[1]): round(logprob, 3) for token, logprob in alternatives.items()}
        for alternatives in positions
    ]
