"""An arm's figures in a cell, by kind of request and by the turn of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from paircard.evidence import grouped
from paircard.figures.measures import Spread, cached_share, latency_of, total_of, total_tokens, ttft_of
from paircard_loadgen import Record, Request

# With more kinds than this they are labels of single rows, and get no figures.
_MOST_KINDS = 100
# Later turns are grouped in ranges that double.
_SINGLE_TURNS = 4


class GroupFigures(msgspec.Struct, frozen=True):
    name: str
    requests: int
    mean_prompt_tokens: float | None
    mean_output_tokens: float | None
    cached_share: float | None
    ttft_ms: Spread
    latency_ms: Spread

    @classmethod
    def of(cls, name: str, records: Sequence[Record]) -> Self:
        prompts = total_of(record.prompt_tokens or None for record in records)
        output, count = total_tokens(records), len(records)
        means = (None if total is None else total / count for total in (prompts, output))
        share = cached_share(records, prompts)
        return cls(name, count, next(means), next(means), share, ttft_of(records), latency_of(records))


def by_kind(records: Sequence[Record], requests: Mapping[int, Request]) -> list[GroupFigures]:
    groups = grouped(records, lambda record: requests[record.request].kind)
    return [GroupFigures.of(kind, groups[kind]) for kind in sorted(groups) if 1 < len(groups) <= _MOST_KINDS]


def by_turn(records: Sequence[Record], requests: Mapping[int, Request]) -> list[GroupFigures]:
    def last_of_range(record: Record) -> int:
        turn = requests[record.request].turn or 0
        return turn if turn <= _SINGLE_TURNS else 1 << (turn - 1).bit_length()

    groups = grouped(records, last_of_range)
    return [
        GroupFigures.of(str(last) if last <= _SINGLE_TURNS else f"{last // 2 + 1} to {last}", groups[last])
        for last in sorted(groups.keys() - {0})
    ]
