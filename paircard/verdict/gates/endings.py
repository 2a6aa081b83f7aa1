"""Do the arms' replies end alike? Rounding moves an ending either way, and a fault moves it one way."""

from collections import Counter
from collections.abc import Iterator

from paircard.evidence import Evidence, Finding, Phase, finding_of
from paircard.figures import ARMS, CellData, ReplyPair, reply_pairs
from paircard.verdict.gates.answers import untimed
from paircard.verdict.statistics import sign_test
from paircard_loadgen import Record

# The one-sided chances below which endings have moved, and may have. They take 14 and 10 replies against
# none. A run looks many times, so chance alone reaches the second in about one run of 150.
_MOVED, _SUSPECT = 1e-4, 1e-3


def endings_gate(evidence: Evidence) -> Iterator[Finding]:
    """On greedy replies, timed or not. It holds for every cell."""
    if not evidence.completed_loads("timed"):
        return
    by_tokens = _past_end_token(evidence, "answers", "candidate")
    if by_tokens and not _past_end_token(evidence, "repeat", "baseline"):
        ((arm, count),) = by_tokens.most_common(1)
        yield finding_of("reject", "endings_differ", case=f"{arm}_goes_on", count=count)
        return
    pairs = reply_pairs(*(untimed(evidence, "answers", arm) for arm in ARMS))
    pairs += [
        pair for cell in evidence.pair.traffic.cells for pair in CellData(evidence, cell).greedy_replies
    ]
    baseline = sum(_continues(theirs, ours) for ours, theirs in pairs)
    candidate = sum(_continues(ours, theirs) for ours, theirs in pairs)
    chance = sign_test(*sorted((baseline, candidate)))
    if chance < _MOVED:
        yield finding_of("reject", "endings_differ", baseline=baseline, candidate=candidate)
    elif chance < _SUSPECT:
        yield finding_of(
            "inconclusive", "endings_differ", baseline=baseline, candidate=candidate, curable=True
        )


def _continues(ended: Record, other: Record) -> bool:
    """Whether the other reply says all that this one does, and goes on where this one stopped."""
    if ended.finish_reason != "stop" or len(other.text) <= len(ended.text):
        return False
    # A masked text is hashed in blocks, so a last block that is not full differs in any case.
    shared = len(ended.text) // 8 * 8 if ended.part_hashes else len(ended.text)
    return bool(shared) and other.text.startswith(ended.text[:shared])


def _past_end_token(evidence: Evidence, phase: Phase, arm: str) -> Counter[str]:
    """By the arm that went on: replies whose tokens are the same up to and including the other's last."""

    def is_exact(pair: ReplyPair) -> bool:
        """A stop string ends a reply within a step, whose later tokens may still be listed."""
        stops = evidence.requests[pair[0].request].stops(evidence.pair.traffic.sampling)
        return not stops and all(len(r.token_ids) == r.output_tokens for r in pair)

    found = Counter[str]()
    pairs = reply_pairs(untimed(evidence, "answers", "baseline"), untimed(evidence, phase, arm))
    for ours, theirs in filter(is_exact, pairs):
        for longer, ended, other in (("candidate", ours, theirs), ("baseline", theirs, ours)):
            count = len(ended.token_ids)
            goes_on = len(other.token_ids) > count and other.token_ids[:count] == ended.token_ids
            if goes_on and ended.finish_reason == "stop":
                found[longer] += 1
    return found
