"""Above temperature 0: does the candidate draw its tokens from the target's distribution?

Each drawn token is held against the log-probabilities that came with it. What top_p, penalties or a grammar
do to the draw, they do in both arms, so it is the arms' difference that is tested. docs/method.md has more.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from paircard.evidence import Evidence, Facts, Finding, Status, Wording
from paircard.figures import CellData
from paircard.verdict.answers.closeness import has_lossy_sampler, wording_may_differ
from paircard.verdict.gates.answers import untimed_pairs
from paircard_loadgen import Record

# Under equal sampling each statistic passes this many standard errors about once in 2,000 runs.
_Z = 3.3
# The mean distance between the arms' distributions, on a shared text, that rounding stays well below.
_ROUNDING = 0.15
_FEWEST_REPLIES = 16
# A reply lists the log-probabilities of this many of the likeliest tokens at each position.
_LISTED = 5


class SamplingNotTested(Facts):
    code = "answers_not_tested"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The servers gave no log-probabilities, so the candidate's sampling was not tested. Its greedy "
            "answers, lengths, parts and finish reasons were compared.",
            "Use an engine that returns token ids and log-probabilities.",
        )


class _SamplingTest(Facts):
    tokens: int
    distance: float
    sharpness_z: float
    strays_z: float


class SamplingAgrees(_SamplingTest):
    code = "sampling"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate drew {self.tokens:,} tokens as the target's log-probabilities say, as closely as "
            "the baseline did."
        )


class DistributionsDiffer(_SamplingTest):
    code = "sampling_differs"
    case: Literal["distribution"] = "distribution"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "On the same text, the candidate's token probabilities differ from the baseline's by "
            f"{self.distance:.2f}.",
            "Do not deploy it. Look for another model or an engine bug.",
        )


class SamplingNotComparable(_SamplingTest):
    code = "answers_not_tested"
    worth_knowing = True
    case: Literal["distribution"] = "distribution"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The arms' token probabilities differ by {self.distance:.2f}, which is too far to hold the "
            "candidate's sampling against the baseline's."
        )


class DrawsDiffer(_SamplingTest):
    code = "sampling_differs"
    worth_knowing = True
    z: float
    case: Literal["sharper", "flatter"]

    def wording(self, status: Status) -> Wording:
        favoured = "the likeliest tokens" if self.case == "sharper" else "unlikely tokens"
        return Wording(
            f"The candidate draws {favoured} more often than the baseline does ({self.z:.1f} standard "
            f"errors, in {self.tokens:,} tokens).",
            "Do not deploy it. Look for a lossy sampler or an engine bug." if status == "reject" else None,
        )


class _Draws(NamedTuple):
    """One reply's tokens against what their log-probabilities predict, summed."""

    tokens: int
    # Positive if likelier tokens were drawn more often than they should be.
    sharpness: float
    # Positive if tokens from beyond the listed ones were.
    strays: float


def sampling_gate(evidence: Evidence) -> Iterator[Finding]:
    if not any(CellData(evidence, cell).samples for cell in evidence.pair.traffic.cells):
        return
    sampling = evidence.pair.traffic.sampling
    pairs = [
        pair
        for pair in untimed_pairs(evidence, "samples")
        if sampling.samples(evidence.requests[pair[0].request]) and all(map(_has_logprobs, pair))
    ]
    if len(pairs) < _FEWEST_REPLIES:
        yield SamplingNotTested().finding("note")
        return
    draws = []
    for baseline, candidate in pairs:
        temperature = sampling.fields(evidence.requests[baseline.request])["temperature"]
        draws.append((_draws(baseline, temperature), _draws(candidate, temperature)))
    tokens = sum(candidate.tokens for _, candidate in draws)
    distance = median(_distance(baseline, candidate) for baseline, candidate in pairs)
    sharpness_z = _z_score(draws, lambda reply: reply.sharpness)
    strays_z = _z_score(draws, lambda reply: reply.strays)
    figures = (tokens, distance, sharpness_z, strays_z)
    sharper_z = max(sharpness_z, -strays_z, key=abs)
    is_close = wording_may_differ(evidence)
    if distance > _ROUNDING and is_close:
        yield SamplingNotComparable(*figures).finding("note")
    elif distance > _ROUNDING:
        yield DistributionsDiffer(*figures).finding("reject")
    elif abs(sharper_z) > _Z:
        facts = DrawsDiffer(*figures, z=abs(sharper_z), case="sharper" if sharper_z > 0 else "flatter")
        yield facts.finding("note" if is_close and has_lossy_sampler(evidence) else "reject")
    else:
        yield SamplingAgrees(*figures).finding("pass")


def _has_logprobs(reply: Record) -> bool:
    return bool(reply.token_ids) and len(reply.logprobs) == len(reply.token_ids)


def _probability(logprob: float) -> float:
    return math.exp(min(0, logprob))


def _draws(reply: Record, temperature: float) -> _Draws:
    """sharpness = sum(drawn log-probability - its expectation); strays = sum(is unlisted - its chance)."""
    sharpness = 0.0
    strays = 0.0
    for token, top in zip(reply.token_ids, reply.logprobs, strict=True):
        # The last of a list may be there only because it was drawn.
        listed = dict(sorted(top.items(), key=lambda item: -item[1])[:_LISTED])
        if not listed:
            continue
        logprobs = list(listed.values())
        weights = [math.exp((logprob - logprobs[0]) / temperature) for logprob in logprobs]
        listed_weight = math.fsum(weights)
        if token in listed:
            weighted = math.fsum(weight * logprob for weight, logprob in zip(weights, logprobs, strict=True))
            sharpness += listed[token] - weighted / listed_weight
        # The rest is taken to be tokens as likely as the last listed. That errs alike in both arms.
        unlisted_probability = max(0.0, 1 - math.fsum(map(_probability, logprobs)))
        unlisted_weight = unlisted_probability * weights[-1] / math.exp(max(logprobs[-1], -50))
        strays += (token not in listed) - unlisted_weight / (unlisted_weight + listed_weight)
    return _Draws(len(reply.token_ids), sharpness, strays)


def _z_score(draws: Sequence[tuple[_Draws, _Draws]], statistic: Callable[[_Draws], float]) -> float:
    """The arms' difference over its standard error. A reply's tokens are correlated, so it is the unit."""
    replies = [reply for pair in draws for reply in pair]
    per_token = sum(map(statistic, replies)) / sum(reply.tokens for reply in replies)
    differences = [
        statistic(candidate) - statistic(baseline) - per_token * (candidate.tokens - baseline.tokens)
        for baseline, candidate in draws
    ]
    return math.fsum(differences) / math.hypot(*differences, 0.01)


def _distance(baseline: Record, candidate: Record) -> float:
    """The mean, over positions, of the largest difference in a token's probability.

    Up to their first differing token both arms saw the same text, and should give the same probabilities.
    """
    largest = []
    for position, (left, right) in enumerate(zip(baseline.logprobs, candidate.logprobs, strict=False)):
        differences = (
            abs(_probability(left.get(token, -math.inf)) - _probability(right.get(token, -math.inf)))
            for token in left | right
        )
        largest.append(max(differences, default=0))
        if baseline.token_ids[position] != candidate.token_ids[position]:
            break
    return fmean(largest)
