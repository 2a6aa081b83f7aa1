"""How the baseline scored greedy answers: the candidate's, and as a control its own."""

from typing import Literal

import msgspec

# Why answers were not scored. "engine" and "token_ids" hold for a whole run, and the others for one answer.
Unscored = Literal["engine", "token_ids", "tokenizers", "too_long", "media", "biased", "refused"]


class AnswerScore(msgspec.Struct, frozen=True, omit_defaults=True):
    tokens: int
    # By position: how far a token lies below the baseline's best choice, in nats. Zeros are left out.
    gaps: dict[int, float] = {}
    # "missing": it stopped with no end token, so one was scored as its last. "overrun": it went on after one.
    end: Literal["missing", "overrun"] | None = None

    @property
    def nats(self) -> float:
        return sum(self.gaps.values())


class ScoredPair(msgspec.Struct, frozen=True, omit_defaults=True):
    """Both arms' answers to one request."""

    request: int
    candidate: AnswerScore
    control: AnswerScore
    # Why only their beginnings were scored.
    partial: Literal["grammar", "too_long"] | None = None


class Passage(msgspec.Struct, frozen=True):
    """The place where one of the candidate's answers goes wrong. A private result has none."""

    request: int
    before: str
    # The candidate's token and what follows it, and the baseline's choice in that token's place.
    written: str
    expected: str
