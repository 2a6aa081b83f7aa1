"""An arm's figures in a cell, by kind of request and by the turn of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from paircard.figures.measures import Spread, latency_of, total_tokens, ttft_of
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
        prompts = (
            sum(r.prompt_tokens or 0 for r in records) if all(r.prompt_tokens for r in records) else None
        )
        cached = [record.cached_tokens for record in records if record.cached_tokens is not None]
        output, count = total_tokens(records), len(records)
        means = (None if total is None else total / count for total in (prompts, output))
        share = sum(cached) / prompts if cached and prompts else None
        return cls(name, count, next(means), next(means), share, ttft_of(records), latency_of(records))


def by_kind(records: Sequence[Record], requests: Mapping[int, Request]) -> list[GroupFigures]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(requests[record.request].kind, []).append(record)
    return [GroupFigures.of(kind, groups[kind]) for kind in sorted(groups) if 1 < len(groups) <= _MOST_KINDS]


def by_turn(records: Sequence[Record], requests: Mapping[int, Request]) -> list[GroupFigures]:
    groups: dict[int, list[Record]] = {}
    for record in records:
        if turn := requests[record.request].turn:
            groups.setdefault(turn if turn <= _SINGLE_TURNS else 1 << (turn - 1).bit_length(), []).append(
                record
            )
    return [
        GroupFigures.of(str(last) if last <= _SINGLE_TURNS else f"{last // 2 + 1} to {last}", groups[last])
        for last in sorted(groups)
    ]
