"""Do the arms' replies end alike? Rounding moves an ending either way, and a fault moves it one way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from paircard.evidence import Evidence, Facts, Finding, Status, Wording
from paircard.figures import CellData, ReplyPair
from paircard.verdict.answers.closeness import GROSS_SHIFT, wording_may_differ
from paircard.verdict.gates.answers import control_pairs, untimed_greedy_pairs, untimed_pairs
from paircard.verdict.statistics import sign_test
from paircard_loadgen import Record

# The one-sided p-values below which endings have moved, and may have. They take 14 and 10 replies against
# none. A run looks many times, so chance alone reaches the second in about one run of 150.
_MOVED = 1e-4
_SUSPECT = 1e-3
# A private run hashes each text in blocks of this many characters.
_MASKED_BLOCK = 8
_DO_NOT_DEPLOY = "Do not deploy it. Look for a stop rule that fails under speculation."
_WhoGoesOn = Literal["baseline_goes_on", "candidate_goes_on"]


class WentPastEndToken(Facts):
    code = "endings_differ"
    case: _WhoGoesOn
    count: int

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "baseline_goes_on":
                event = "stopped with no end token, where the baseline went on from the very same tokens"
            case "candidate_goes_on":
                event = "went on after the baseline's end token"
        return Wording(f"In {self.count} of its replies the candidate {event}.", _DO_NOT_DEPLOY)


class EndingsMoved(Facts):
    code = "endings_differ"
    # In how many replies each arm went on where the other stopped.
    baseline: int
    candidate: int

    @property
    def observation(self) -> str:
        return (
            f"The candidate went on where the baseline stopped in {self.candidate} of its replies, and the "
            f"other way round in {self.baseline}."
        )

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.observation} Rounding would favour neither.", _DO_NOT_DEPLOY)


class EndingsMayHaveMoved(EndingsMoved):
    curable: bool = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.observation} That is too few to tell a fault from chance.",
            "Raise max_rounds and run again with --resume.",
        )


def endings_gate(evidence: Evidence) -> Iterator[Finding]:
    """Judges all greedy replies, timed or not."""
    if not evidence.completed_loads("timed"):
        return
    pairs = untimed_greedy_pairs(evidence)
    for cell in evidence.cells:
        pairs += CellData(evidence, cell).greedy_replies
    if control := control_pairs(evidence):
        overruns = _past_end_token(evidence, untimed_pairs(evidence, "answers"))
        is_sure = not _past_end_token(evidence, control)
    else:  # An engine that does not list its end token would show some either way.
        overruns = _past_end_token(evidence, pairs)
        is_sure = len(overruns) == 1 and sign_test(0, overruns.total()) < _SUSPECT
    if overruns and is_sure:
        case, count = overruns.most_common(1)[0]
        yield WentPastEndToken(case, count).finding("reject")
        return
    in_baseline = sum(_continues(baseline, ended=candidate) for baseline, candidate in pairs)
    in_candidate = sum(_continues(candidate, ended=baseline) for baseline, candidate in pairs)
    if wording_may_differ(evidence) and abs(in_baseline - in_candidate) <= GROSS_SHIFT * len(pairs):
        return
    p_value = sign_test(min(in_baseline, in_candidate), max(in_baseline, in_candidate))
    if p_value < _MOVED:
        yield EndingsMoved(in_baseline, in_candidate).finding("reject")
    elif p_value < _SUSPECT:
        yield EndingsMayHaveMoved(in_baseline, in_candidate).finding("inconclusive")


def _continues(reply: Record, ended: Record) -> bool:
    """Whether the reply says all that the ended one does, and goes on where that one stopped."""
    if ended.finish_reason != "stop" or len(reply.text) <= len(ended.text):
        return False
    shared = len(ended.text)
    if ended.part_hashes:  # The text is masked, so a last block that is not full differs in any case.
        shared -= shared % _MASKED_BLOCK
    return bool(shared) and reply.text.startswith(ended.text[:shared])


def _past_end_token(evidence: Evidence, pairs: Sequence[ReplyPair]) -> Counter[_WhoGoesOn]:
    """Counts the replies that have all of the other side's tokens, its last included, and then more."""
    counts: Counter[_WhoGoesOn] = Counter()
    for baseline, candidate in pairs:
        if evidence.requests[baseline.request].stops(evidence.pair.traffic.sampling):
            continue  # A stop string ends a reply within a step, whose later tokens may still be listed.
        if any(len(reply.token_ids) != reply.output_tokens for reply in (baseline, candidate)):
            continue
        if _has_further_tokens(candidate, ended=baseline):
            counts["candidate_goes_on"] += 1
        elif _has_further_tokens(baseline, ended=candidate):
            counts["baseline_goes_on"] += 1
    return counts


def _has_further_tokens(reply: Record, ended: Record) -> bool:
    count = len(ended.token_ids)
    goes_on = len(reply.token_ids) > count and reply.token_ids[:count] == ended.token_ids
    return goes_on and ended.finish_reason == "stop"
