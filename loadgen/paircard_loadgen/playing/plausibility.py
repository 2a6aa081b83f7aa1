"""Holding what a server says of a reply against what arrived, and against what was asked for."""

from typing import NamedTuple, Self

from paircard_loadgen.record import Flaw, Record
from paircard_loadgen.request import Request, Sampling

# No engine writes this many tokens of one reply this fast, so they were held back somewhere.
_BURST_TOKENS = 8
_BURST_MS_PER_TOKEN = 0.1
# A token has at least one byte, except for a few that mark the end of a reply or the parts of a tool call.
_SILENT_TOKENS = 24
# Tokens are nowhere near this long on average.
_LONGEST_TOKEN_BYTES = 12
# A word is at least one token, so a prompt that is counted as under this share of its words was cut.
_COUNTED_SHARE = 0.8
# Shorter prompts are not judged, since nobody cuts them.
_FEWEST_WORDS = 200


class Asked(NamedTuple):
    """What is kept of a request until its reply has ended."""

    least_words: int
    # The reply's length, where nothing but the limit may end it.
    exact_tokens: int | None

    @classmethod
    def of(cls, request: Request, sampling: Sampling) -> Self:
        texts = [request.prompt, *(message.get("content") for message in request.messages or [])]
        words = sum(text.count(" ") - 2 * text.count("  ") for text in texts if isinstance(text, str))
        runs_to_limit = sampling.ignore_eos and not request.stops(sampling)
        return cls(least_words=words, exact_tokens=request.max_tokens if runs_to_limit else None)


def cross_check(record: Record, asked: Asked) -> None:
    """Notes the reply's flaws, and drops a count that cannot be right."""
    if record.error:
        return
    chunks = 0 if record.ttft_ms is None else 1 + len(record.gaps_us)
    text_bytes = len(record.text.encode())
    output_tokens = record.output_tokens or 0
    shown_tokens = output_tokens - record.hidden_tokens
    if record.hidden_tokens and (shown_tokens < chunks or text_bytes > _LONGEST_TOKEN_BYTES * shown_tokens):
        record.hidden_tokens = 0  # The reasoning came as content.
        shown_tokens = output_tokens
    span_ms = sum(record.gaps_us) / 1e3
    least_tokens = max(shown_tokens, chunks)
    most_tokens = max(text_bytes, chunks) + _SILENT_TOKENS * (1 + len(record.tool_calls))
    prompt_is_short = 0 < (record.prompt_tokens or 0) < _COUNTED_SHARE * asked.least_words
    flaws: dict[Flaw, bool] = {
        "burst": chunks > 0
        and least_tokens >= _BURST_TOKENS
        and span_ms < _BURST_MS_PER_TOKEN * least_tokens,
        "unshown": chunks > 0 and shown_tokens > most_tokens,
        "miscounted": 0 < shown_tokens < chunks,
        "empty": not (chunks or output_tokens or record.cut),
        "prompt_cut": asked.least_words >= _FEWEST_WORDS and prompt_is_short,
        "ended_early": record.finish_reason == "stop" and output_tokens < (asked.exact_tokens or 0),
    }
    record.flaws = [flaw for flaw, is_present in flaws.items() if is_present]
    if flaws["miscounted"] and (shown_tokens == 1 or text_bytes > _LONGEST_TOKEN_BYTES * shown_tokens):
        record.output_tokens = None
        record.first_chunk_tokens = None
