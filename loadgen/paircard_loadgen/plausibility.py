"""Holding what a server says of a reply against what arrived, and against what was asked for."""

from typing import NamedTuple, Self

from paircard_loadgen.record import Flaw, Record
from paircard_loadgen.request import Request, Settings

# No engine writes one reply this fast, so tokens that arrive so were held back somewhere.
_BURST_TOKENS, _BURST_MS_A_TOKEN = 8, 0.1
# A token has a byte at least, but for some that mark the end of a reply or the parts of a tool call.
_SILENT_TOKENS = 24
# And tokens are nowhere near this long on average.
_LONGEST_TOKEN_BYTES = 12
# A word is a token at least. Short prompts are not judged, since nobody cuts them.
_FEWEST_WORDS, _COUNTED_SHARE = 200, 0.8


class Asked(NamedTuple):
    """What is kept of a request until its reply has ended."""

    least_words: int
    # The reply's length, where nothing but the limit may end it.
    exact_tokens: int | None

    @classmethod
    def of(cls, request: Request, settings: Settings) -> Self:
        texts = [request.prompt, *(message.get("content") for message in request.messages or [])]
        words = sum(text.count(" ") - 2 * text.count("  ") for text in texts if isinstance(text, str))
        exact = settings.sampling.ignore_eos and not request.stops(settings.sampling)
        return cls(words, request.max_tokens if exact else None)


def cross_check(record: Record, asked: Asked) -> None:
    """Notes the reply's flaws, and drops a count that cannot be right."""
    if record.error:
        return
    chunks, size = (record.ttft_ms is not None) + len(record.gaps_us), len(record.text.encode())
    shown = (record.output_tokens or 0) - record.hidden_tokens
    if record.hidden_tokens and (shown < chunks or size > _LONGEST_TOKEN_BYTES * shown):
        record.hidden_tokens, shown = 0, record.output_tokens or 0  # The reasoning came as content.
    span_ms, many = sum(record.gaps_us) / 1e3, max(shown, chunks)
    flaws: dict[Flaw, object] = {
        "burst": chunks and many >= _BURST_TOKENS and span_ms < _BURST_MS_A_TOKEN * many,
        "unshown": chunks and shown > max(size, chunks) + _SILENT_TOKENS * (1 + len(record.tool_calls)),
        "miscounted": 0 < shown < chunks,
        "empty": not (chunks or record.output_tokens or record.cut),
        "prompt_cut": asked.least_words >= _FEWEST_WORDS
        and 0 < (record.prompt_tokens or 0) < _COUNTED_SHARE * asked.least_words,
        "ended_early": asked.exact_tokens
        and record.finish_reason == "stop"
        and (record.output_tokens or 0) < asked.exact_tokens,
    }
    record.flaws = [flaw for flaw, found in flaws.items() if found]
    if flaws["miscounted"] and (shown == 1 or size > _LONGEST_TOKEN_BYTES * shown):
        record.output_tokens = record.first_chunk_tokens = None
