"""An arm's figures in a cell, by kind of request and by the turn of a conversation."""

from collections.abc import Mapping, Sequence
from typing import Self

import msgspec

from paircard.evidence import grouped
from paircard.figures.measures import LATENCY, OUTPUT_LENGTH, TTFT
from paircard.figures.sample import Sample
from paircard.figures.spread import Spread
from paircard.figures.tokens import cached_share, total_of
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
    def of(cls, name: str, replies: Sequence[Record]) -> Self:
        sample = Sample(replies)
        # A server that reports a prompt of no tokens has not counted it.
        prompt_tokens = total_of(record.prompt_tokens or None for record in replies)
        return cls(
            name=name,
            requests=len(replies),
            mean_prompt_tokens=sample.per_reply(prompt_tokens),
            mean_output_tokens=OUTPUT_LENGTH.main(OUTPUT_LENGTH.formula(sample)),
            cached_share=cached_share(replies, prompt_tokens),
            ttft_ms=TTFT.spread(sample),
            latency_ms=LATENCY.spread(sample),
        )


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
