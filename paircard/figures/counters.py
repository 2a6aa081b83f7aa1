"""What a server counted during a load, and whether that agrees with the replies."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from paircard.evidence import CountedLoad, where
from paircard.figures.tokens import tokens_seen, total_tokens
from paircard_loadgen import Record

# A server may generate a few tokens past a stop. Beyond this, its counters tell of more than the load.
_TRAFFIC_RATIO = 1.2
_TRAFFIC_PER_REQUEST = 16
# Below this share of the tokens that arrived, its counters are behind.
_COUNTED_SHARE = 0.9


def reported_counters(records: Sequence[Record], drafts_none: bool = False) -> Counter[str] | None:
    """Counters from what each reply said of itself; unknown if any said nothing.

    With `drafts_none`, the server is known to say nothing exactly when it made no drafts.
    """
    silent = where(records, lambda record: record.draft_tokens is None)
    # A reply of one token ends before any draft.
    could_have_drafted = len(silent) == len(records) or any(record.output_tokens != 1 for record in silent)
    if not records or (could_have_drafted and not drafts_none):
        return None
    total = Counter(
        draft_tokens=sum(record.draft_tokens or 0 for record in records),
        accepted=sum(record.accepted_tokens or 0 for record in records),
    )
    if all(record.steps_by_accepted for record in records if record.draft_tokens):
        total.update(_by_position(records))
    if all(record.cached_tokens is not None and record.prompt_tokens for record in records):
        total["cache_hits"] = sum(record.cached_tokens or 0 for record in records)
        total["cache_queries"] = sum(record.prompt_tokens or 0 for record in records)
    return total


def _by_position(records: Sequence[Record]) -> Counter[str]:
    """A step that accepted n drafted tokens accepted one at each of the first n positions."""
    counts: Counter[str] = Counter()
    for record in records:
        for accepted, steps in enumerate(record.steps_by_accepted):
            counts["drafts"] += steps
            counts.update({f"accepted_at/{position}": steps for position in range(accepted)})
    return counts


def counter_rises(load: CountedLoad) -> Mapping[str, int]:
    return (load.played.counter_rises if load.played else None) or {}


def counted_more(load: CountedLoad) -> bool:
    """Whether the server generated clearly more tokens than the client saw."""
    if total_tokens(load.records) is None:
        return False
    most = tokens_seen(load.all_records) * _TRAFFIC_RATIO + _TRAFFIC_PER_REQUEST * len(load.all_records)
    return counter_rises(load).get("generated", 0) > most


def counted_less(load: CountedLoad) -> bool:
    """Whether the server counted clearly fewer tokens than the client saw."""
    return counter_rises(load).get("generated", math.inf) < tokens_seen(load.all_records) * _COUNTED_SHARE


def counters_fit(load: CountedLoad) -> bool:
    """Whether the server's counters tell of this load. They may lag, or come from another replica."""
    played = load.played
    if not (played and played.before and played.after) or played.counter_rises is None:
        return False
    rises = counter_rises(load)
    absurd = (
        played.before.absurd or played.after.absurd or rises.get("accepted", 0) > rises.get("draft_tokens", 0)
    )
    return not (absurd or counted_more(load) or counted_less(load))


def decoded_tokens(records: Iterable[Record]) -> int:
    """The tokens that came after each reply's first."""
    return sum(max(0, (record.output_tokens or 0) - 1) for record in records)
