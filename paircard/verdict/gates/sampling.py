"""Above temperature 0: does the candidate draw its tokens from the target's distribution?

Each drawn token is held against the log-probabilities that came with it. What top_p, penalties or a grammar
do to the draw, they do in both arms, so it is the arms' difference that is tested. docs/method.md has more.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from paircard.evidence import Evidence, Finding, finding_of
from paircard.figures import ARMS, CellData, reply_pairs
from paircard.verdict.gates.answers import untimed
from paircard_loadgen import Record

# Under equal sampling each statistic passes this about once in 2,000 runs.
_Z = 3.3
# The mean distance between the arms' distributions, on a shared text, that rounding stays well below.
_ROUNDING = 0.15
_FEWEST_REPLIES, _LISTED = 16, 5


class _Draws(NamedTuple):
    """One reply's tokens against what their log-probabilities predict, summed."""

    tokens: int
    # Positive if likelier tokens were drawn more often than they should be.
    sharpness: float
    # Positive if tokens from beyond the listed ones were.
    strays: float


def sampling_gate(evidence: Evidence) -> Iterator[Finding]:
    sampling, requests = evidence.pair.traffic.sampling, evidence.requests
    if not any(CellData(evidence, cell).lengths_vary for cell in evidence.pair.traffic.cells):
        return
    drawn = reply_pairs(*(untimed(evidence, "samples", arm) for arm in ARMS))
    both = [pair for pair in drawn if sampling.samples(requests[pair[0].request])]
    pairs = [pair for pair in both if all(r.token_ids and len(r.logprobs) == len(r.token_ids) for r in pair)]
    if len(pairs) < _FEWEST_REPLIES:
        yield finding_of("note", "answers_not_tested")
        return
    draws = []
    for ours, theirs in pairs:
        temperature = sampling.fields(requests[ours.request])["temperature"]
        draws.append((_draws(ours, temperature), _draws(theirs, temperature)))
    sharpness, strays = (_z(draws, name) for name in ("sharpness", "strays"))
    distance = median(_distance(*pair) for pair in pairs)
    facts = {"tokens": sum(theirs.tokens for _, theirs in draws), "distance": distance}
    facts |= {"sharpness_z": sharpness, "strays_z": strays}
    if distance > _ROUNDING:
        yield finding_of("reject", "sampling_differs", case="distribution", **facts)
    elif abs(z := max(sharpness, -strays, key=abs)) > _Z:
        yield finding_of(
            "reject", "sampling_differs", case="sharper" if z > 0 else "flatter", z=abs(z), **facts
        )
    else:
        yield finding_of("pass", "sampling", **facts)


def _draws(record: Record, temperature: float) -> _Draws:
    sharpness = strays = 0.0
    for token, top in zip(record.token_ids, record.logprobs, strict=True):
        # The last of a list may be there only because it was drawn.
        listed = dict(sorted(top.items(), key=lambda item: -item[1])[:_LISTED])
        if not listed:
            continue
        best, last = max(listed.values()), min(listed.values())
        weights = {value: math.exp((value - best) / temperature) for value in listed.values()}
        total = math.fsum(weights[value] for value in listed.values())
        if token in listed:
            sharpness += listed[token] - math.fsum(weights[v] * v for v in listed.values()) / total
        # The rest is taken to be tokens as likely as the last listed. That errs alike in both arms.
        rest = (
            max(0.0, 1 - math.fsum(math.exp(min(0, v)) for v in listed.values()))
            * weights[last]
            / math.exp(max(last, -50))
        )
        strays += (token not in listed) - rest / (rest + total)
    return _Draws(len(record.token_ids), sharpness, strays)


def _z(draws: Sequence[tuple[_Draws, _Draws]], name: str) -> float:
    """The arms' difference over its standard error. Tokens of a reply hang together, so it is the unit."""
    rate = sum(getattr(one, name) for pair in draws for one in pair) / sum(
        one.tokens for pair in draws for one in pair
    )
    gaps = [
        getattr(theirs, name) - getattr(ours, name) - rate * (theirs.tokens - ours.tokens)
        for ours, theirs in draws
    ]
    return math.fsum(gaps) / math.hypot(*gaps, 0.01)


def _distance(ours: Record, theirs: Record) -> float:
    """Up to their first differing token both arms saw the same text, and should give the same chances."""
    gaps = []
    for at, (one, other) in enumerate(zip(ours.logprobs, theirs.logprobs, strict=False)):
        chances = [{token: math.exp(min(0, value)) for token, value in top.items()} for top in (one, other)]
        gaps.append(max((abs(chances[0].get(t, 0) - chances[1].get(t, 0)) for t in one | other), default=0))
        if ours.token_ids[at] != theirs.token_ids[at]:
            break
    return fmean(gaps)
