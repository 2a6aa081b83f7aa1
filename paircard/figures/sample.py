"""What a measure's formula is given: successful replies, and the time that they took."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from paircard.evidence import CountedLoad, succeeded
from paircard.figures.drafts import Acceptance
from paircard.figures.flow import Output, output_of, steady_window, tokens_within
from paircard.figures.spread import Spread
from paircard.figures.tokens import cached_share, total_of, total_tokens
from paircard_loadgen import Record

_NO_OUTPUT = Output(tokens=None, seconds=0.0)


@dataclass(frozen=True)
class Sample:
    """A cell, a round, a block of a load, or a kind of request. Sums that formulas share are made once."""

    # The successful records. There can be a million, so a formula iterates over them and builds no list.
    replies: Sequence[Record]
    output: Output = _NO_OUTPUT
    # The loads, if the sample is all of them.
    loads: Sequence[CountedLoad] = ()
    # Whether the times that a user waits count from when a request was due, and not from its send.
    from_due: bool = False
    # How the drafts of all the loads fared, if that is known.
    drafts: Acceptance | None = None

    @classmethod
    def of_loads(
        cls, loads: Sequence[CountedLoad], replies: Sequence[Record], drafts: Acceptance | None = None
    ) -> Self:
        outputs = [output_of(load) for load in loads]
        is_counted = replies and all(output.tokens is not None for output in outputs)
        tokens = sum(output.tokens or 0 for output in outputs) if is_counted else None
        return cls(replies, Output(tokens, sum(output.seconds for output in outputs)), loads, drafts=drafts)

    def per_second(self, amount: int | None) -> float | None:
        return Output(amount, self.output.seconds).per_second if self.replies else None

    def per_reply(self, amount: int | None) -> float | None:
        return amount / len(self.replies) if self.replies and amount is not None else None

    @cached_property
    def prompt_tokens(self) -> int | None:
        return total_of(record.prompt_tokens for record in self.replies)

    @cached_property
    def output_tokens(self) -> int | None:
        return total_tokens(self.replies)

    @property
    def all_tokens(self) -> int | None:
        return total_of([self.prompt_tokens, self.output_tokens])

    @cached_property
    def tells_cached_tokens(self) -> bool:
        return any(record.cached_tokens is not None for record in self.replies)

    @property
    def cached_share(self) -> float | None:
        return cached_share(self.replies, self.prompt_tokens) if self.tells_cached_tokens else None

    @cached_property
    def steady_output(self) -> Output:
        """The output without the loads' start-up and drain. It is unknown if a load is too short for that."""
        if not self.output.per_second:
            return _NO_OUTPUT
        if any(load.padding for load in self.loads):
            return self.output
        tokens = seconds = 0.0
        for load in self.loads:
            window = steady_window(load.records)
            if window is None:
                return _NO_OUTPUT
            start, end = window
            tokens += tokens_within(succeeded(load.records), starts=[start], ends=[end])
            seconds += end - start
        return Output(tokens, seconds)

    @property
    def chunk_gaps_ms(self) -> Spread:
        """There can be billions, so they are tallied by their length, which is in whole microseconds."""
        tally = Counter[int]()
        for record in self.replies:
            tally.update(record.gaps_us)
        return Spread.of_tally(tally, divisor=1e3)


@dataclass(frozen=True)
class PerReply:
    """The formula of a measure that each reply has a value of."""

    value: Callable[[Record], float | None]
    # For a time that a user waits: the key under `arrivals` that gives it from the due time.
    from_due_key: str | None = None

    def values(self, sample: Sample) -> Iterator[float | None]:
        if sample.from_due and self.from_due_key:
            return (record.from_due(self.value(record)) for record in sample.replies)
        return map(self.value, sample.replies)

    def __call__(self, sample: Sample) -> Spread:
        return Spread.of(self.values(sample))
