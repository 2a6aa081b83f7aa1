"""Token counts of a set of records."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from paircard.evidence import succeeded
from paircard_loadgen import Record


def total_of(counts: Iterable[int | None]) -> int | None:
    """The sum, which is unknown if any count is."""
    total = 0
    for count in counts:
        if count is None:
            return None
        total += count
    return total


def total_tokens(records: Iterable[Record]) -> int | None:
    return total_of(record.output_tokens for record in records)


def cached_share(records: Sequence[Record], prompt_tokens: int | None) -> float | None:
    """The share of the records' prompt tokens that came from the cache, where the server says so."""
    if not prompt_tokens or all(record.cached_tokens is None for record in records):
        return None
    return sum(record.cached_tokens or 0 for record in records) / prompt_tokens


def with_token_counts(records: Sequence[Record]) -> Iterator[Record]:
    """Each record, with an estimate where text came and the count did not.

    Many servers count only at a reply's end, which the client does not wait for in a steady load's tail.
    The chunks of such a reply are taken to hold as many tokens as those of the counted replies, or else one.
    """
    replies = chunks = shown = hidden = 0
    for record in records:
        if record.output_tokens and record.ttft_ms is not None:
            replies += 1
            chunks += 1 + record.later_chunks
            shown += record.output_tokens - record.hidden_tokens
            hidden += record.hidden_tokens
    per_chunk = shown / chunks if replies else 1.0
    usually_hidden = round(hidden / replies) if replies else 0
    for record in records:
        if record.output_tokens is None and record.ttft_ms is not None:
            tokens = usually_hidden + round(per_chunk * (1 + record.later_chunks))
            yield replace(record, output_tokens=tokens, hidden_tokens=usually_hidden)
        else:
            yield record


def tokens_seen(records: Sequence[Record]) -> int:
    """All tokens that arrived, including those of failed and cut replies."""
    return sum(record.output_tokens or 0 for record in with_token_counts(records))


def throughput_of(records: Iterable[Record], seconds: float) -> float | None:
    """The output tokens of the successful records, per second."""
    tokens = total_tokens(succeeded(records))
    return tokens / seconds if tokens is not None and seconds > 0 else None
