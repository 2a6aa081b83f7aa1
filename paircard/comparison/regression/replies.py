"""How far each result's greedy replies agree with the reference's replies to the same prompts."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import Condition, Contender, MeasuredCell
from paircard.comparison.matching import CellMatch, cell_matches
from paircard.figures import ReplyPair
from paircard.verdict import MOST_PAIRS, Agreement

# Where one of these differs, so may the replies.
_OF_REPLIES = (Condition.MODEL, Condition.SAMPLING, Condition.API, Condition.BODY)
# With fewer pairs than this, no sign of garbage can be sure.
_FEWEST_PAIRS = 10
_Unchecked = Literal["no_replies", "not_alike", "other_prompts"]
_WHY: dict[_Unchecked, str] = {
    "no_replies": "one of them holds no greedy replies: it sampled, is private, or is another program's file",
    "not_alike": "they have no load in common with the same model, sampling and request fields",
    "other_prompts": "they have no prompt in common",
}


class ReplyCheck(msgspec.Struct, frozen=True):
    result: str
    # Over all its loads. It is None if the replies were not checked, and `unchecked` then says why.
    agreement: Agreement | None
    unchecked: _Unchecked | None = None
    # What shows them to be garbage, over all loads or else at single ones.
    garbage: list[str] = []
    # In a history: the result that stood as the reference.
    against: str = ""

    def sentence(self, reference: str) -> str:
        agreement = self.agreement
        if agreement is None:
            why = _WHY[self.unchecked or "no_replies"]
            return f"The answers of {self.result} were not checked against those of {reference}: {why}."
        text = (
            f"Of {agreement.compared} greedy replies of {self.result}, {agreement.identical} are identical "
            f"to those of {reference}"
        )
        if agreement.median_first_difference_chars is None and not self.garbage:
            return f"{text}."
        text += f"; the others part at character {agreement.median_first_difference_chars or 0:.0f} (median)."
        if self.garbage:
            return f"{text} They are GARBAGE: {'; '.join(self.garbage)}."
        if agreement.suspect:
            return f"{text} Most have next to nothing in common, so read them."
        if agreement.compared < _FEWEST_PAIRS:
            return f"{text} They are too few to tell garbage."
        return f"{text} They show no sign of garbage, which is no test of their accuracy."


def reply_checks(entries: Sequence[Contender]) -> Iterator[ReplyCheck]:
    """The first entry is the reference."""
    reference, *others = entries
    for entry in others:
        matches = [match for match in cell_matches(reference.source, entry.source) if match.gated]
        alike = [match for match in matches if not match.differs_in(_OF_REPLIES)]
        by_load = {
            f"{match.other.load}, {match.other.arm}": pairs
            for match in alike
            if (pairs := _pairs(match, reference.source.cells))
        }
        if by_load:
            yield _checked(entry.name, by_load)
        elif not all(any(cell.replies for cell in each.source.cells) for each in (reference, entry)):
            yield ReplyCheck(entry.name, None, "no_replies")
        else:
            yield ReplyCheck(entry.name, None, "other_prompts" if alike else "not_alike")


def _pairs(match: CellMatch, of_reference: Sequence[MeasuredCell]) -> list[ReplyPair]:
    """The reference may have played a prompt at another load. Its reply at this one comes first."""
    of_arm = [cell for cell in of_reference if cell.arm == match.reference.arm]
    known = {prompt: reply for cell in (*of_arm, match.reference) for prompt, reply in cell.replies.items()}
    return [(known[prompt], reply) for prompt, reply in match.other.replies.items() if prompt in known]


def _checked(result: str, by_load: dict[str, list[ReplyPair]]) -> ReplyCheck:
    """Garbage under one load may be too little of the whole to show there."""
    each = max(1, MOST_PAIRS // len(by_load))
    whole = Agreement.of([pair for pairs in by_load.values() for pair in pairs[:each]])
    garbage = whole.signs_of_garbage
    if not garbage and len(by_load) > 1:
        garbage = [
            f"on {load}, {sign}"
            for load, pairs in by_load.items()
            for sign in Agreement.of(pairs).signs_of_garbage
        ]
    return ReplyCheck(result, whole, garbage=garbage)
