"""How a server's drafts fared, from what its replies or its counters tell."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec

from paircard.evidence import CountedLoad, joined, succeeded
from paircard.figures.counters import counter_rises, counters_fit, decoded_tokens, reported_counters
from paircard.figures.tokens import tokens_seen, total_tokens
from paircard_loadgen import Record

# A bench may meet a server that is in service. Its counters are the bench's own if they hold at most this
# share of tokens more than arrived, and so many for each reply that was cut or failed.
_OTHER_TOKENS_SHARE = 0.02
_TOKENS_AFTER_A_CUT = 16


class Acceptance(msgspec.Struct, frozen=True):
    # The steps that had a draft. This and `by_position` are None if the replies gave only their totals.
    drafts: int | None
    draft_tokens: int
    accepted: int
    # Decoding steps of single requests, with or without a draft.
    steps: float
    # The share of drafts whose token at each position was accepted.
    by_position: list[float] | None
    # The same among the drafts that were checked that far, where the engine counts those.
    by_checked_position: list[float] = []

    @property
    def rate(self) -> float:
        return self.accepted / self.draft_tokens

    @property
    def tokens_per_step(self) -> float:
        return 1 + self.accepted / self.steps

    @property
    def drafting_share(self) -> float | None:
        return None if self.drafts is None else self.drafts / self.steps

    @property
    def rate_by_position(self) -> list[float] | None:
        return self.by_checked_position or self.by_position

    @classmethod
    def of(cls, counters: Counter[str] | None) -> Self | None:
        """None if they show no draft. `decoded` counts the tokens after each reply's first."""
        if not counters or not counters["draft_tokens"]:
            return None
        drafts = counters["drafts"]
        accepted = counters["accepted"]
        # A step yields one token of its own beside those accepted, and n-gram drafts come on only some steps.
        steps = counters["decoded"] - accepted
        if not drafts:
            if "drafts" in counters or steps <= 0:
                return None
            return cls(None, counters["draft_tokens"], accepted, steps, by_position=None)
        positions = range(sum(name.startswith("accepted_at/") for name in counters))
        accepted_at = [counters[f"accepted_at/{position}"] for position in positions]
        checked_at = [counters[f"checked_at/{position}"] for position in positions]
        return cls(
            drafts=drafts,
            draft_tokens=counters["draft_tokens"],
            accepted=accepted,
            steps=max(drafts, steps),
            by_position=[count / drafts for count in accepted_at],
            by_checked_position=[
                count / checked for count, checked in zip(accepted_at, checked_at, strict=True) if checked
            ],
        )

    @classmethod
    def of_replies(cls, replies: Sequence[Record]) -> Self | None:
        """By what successful replies say of themselves, which no other traffic can change."""
        counters = reported_counters(replies)
        if (
            counters is None
            or total_tokens(replies) is None
            or counters["accepted"] > counters["draft_tokens"]
        ):
            return None
        counters["decoded"] = decoded_tokens(replies)
        return cls.of(counters)


def bench_acceptance(loads: Sequence[CountedLoad]) -> Acceptance | None:
    """The counters come first, as on a card, since many replies tell no positions."""
    counted = Acceptance.of(_summed_counters(loads)) if all(map(_counters_are_own, loads)) else None
    return counted or Acceptance.of_replies(succeeded(joined(load.records for load in loads)))


def counted_drafts(loads: Sequence[CountedLoad]) -> bool:
    """Whether the server's counters show drafts during these loads, for whichever client."""
    return any(counter_rises(load).get("draft_tokens") for load in loads)


def _counters_are_own(load: CountedLoad) -> bool:
    generated = counter_rises(load).get("generated")
    if generated is None or total_tokens(succeeded(load.records)) is None or not counters_fit(load):
        return False
    records = load.all_records
    # A reply that was cut before its first token arrived may have begun all the same.
    unfinished = sum(bool(record.cut or (record.error and record.ttft_ms is not None)) for record in records)
    return generated <= tokens_seen(records) * (1 + _OTHER_TOKENS_SHARE) + _TOKENS_AFTER_A_CUT * unfinished


def _summed_counters(loads: Sequence[CountedLoad]) -> Counter[str]:
    """They cover a steady load's lead-in and tail too."""
    total = Counter[str]()
    for load in loads:
        total.update(counter_rises(load))
        first_tokens = sum(record.ttft_ms is not None or record.silent for record in load.all_records)
        total["decoded"] += counter_rises(load)["generated"] - first_tokens
    return total
