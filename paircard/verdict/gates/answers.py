"""Did both arms give the same answers, up to the rounding that separates any two kernels?"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import median

import msgspec

from paircard.evidence import Evidence, Finding, Phase, finding_of
from paircard.figures import ARMS, CellData, ReplyPair, reply_pairs
from paircard.plan import Cell
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# In nats. bfloat16 logits between 16 and 32 lie 0.125 apart, so this is four steps of rounding. A
# baseline that strays further from itself widens it.
_NEAR_TIE = 0.5
# The more replies part at ties, the further rounding reaches in some: one in so many may go twice as far.
_TIES_FOR_A_STRAY = 16
# Without logprobs: rounding flips a token in some hundreds, so it seldom strikes in the first few.
_EARLY_CHARS = 32
_GROSS_SHARE, _GROSS_COUNT = 0.25, 3
# Finish reasons differ by chance under sampling; four standard errors do not.
_FINISH_Z = 4


class Divergence(msgspec.Struct, frozen=True):
    compared: int
    identical: int
    early: int
    median_first_difference_chars: float | None
    # Where the baseline gave logprobs: its own token's lead over the one that the other side chose.
    with_logprobs: int
    largest_gap_nats: float | None

    @property
    def early_share(self) -> float:
        return self.early / max(1, self.compared)


class AnswerCheck(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int
    candidate: Divergence
    # The baseline against its own second go.
    control: Divergence


def _first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    return bisect_left(
        range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1]
    )


def _gap(reference: Record, other: Record) -> float | None:
    """At the first differing token. One that is not listed lies at least as low as the last listed."""
    at = _first_difference(reference.token_ids, other.token_ids)
    if not other.token_ids or not reference.logprobs or len(reference.logprobs) != len(reference.token_ids):
        return None
    if at >= min(len(reference.token_ids), len(other.token_ids)) or not reference.logprobs[at]:
        return None
    top = reference.logprobs[at]
    return max(top.values()) - top.get(other.token_ids[at], min(top.values()))


def divergence(both: Sequence[ReplyPair]) -> Divergence:
    differing = [(one, other) for one, other in both if one.text != other.text]
    firsts = [_first_difference(one.text, other.text) for one, other in differing]
    gaps = [gap for match in differing if (gap := _gap(*match)) is not None]
    early = sum(first < _EARLY_CHARS for first in firsts)
    middle = float(median(firsts)) if firsts else None
    return Divergence(
        len(both), len(both) - len(differing), early, middle, len(gaps), max(gaps, default=None)
    )


def untimed(evidence: Evidence, phase: Phase, arm: str, cell: Cell | None = None) -> list[Record]:
    """In one cell, or in all."""
    plays = (
        p for p in evidence.completed_loads(phase) if p.place.arm == arm and cell in (None, p.place.cell)
    )
    return [record for played in plays for record in evidence.records_of(played)]


def answer_checks(evidence: Evidence) -> list[AnswerCheck]:
    checks = []
    for cell in dict.fromkeys(played.place.cell for played in evidence.completed_loads("answers")):
        reference = untimed(evidence, "answers", "baseline", cell)
        others = (
            untimed(evidence, "answers", "candidate", cell),
            untimed(evidence, "repeat", "baseline", cell),
        )
        seen = (divergence(reply_pairs(reference, other)) for other in others)
        checks.append(AnswerCheck(cell.workload, int(cell.size), *seen))
    return checks


def _is_gross(seen: Divergence, usual_share: float) -> bool:
    return seen.early >= _GROSS_COUNT and seen.early_share > usual_share + _GROSS_SHARE


def near_ties_gate(evidence: Evidence) -> Iterator[Finding]:
    """On the untimed replays. It holds for every cell: wrong answers anywhere rule a pair out."""
    if not evidence.completed_loads("timed"):
        return
    if evidence.pair.traffic.sampling.temperature and not evidence.completed_loads("answers"):
        yield finding_of("note", "not_recorded", case="greedy_answers")
        return
    pairs = reply_pairs(*(untimed(evidence, "answers", arm) for arm in ARMS))
    gaps = [_gap(ours, theirs) or 0 for ours, theirs in pairs if ours.text != theirs.text]
    few = sum(gap > _NEAR_TIE for gap in gaps) <= len(gaps) // _TIES_FOR_A_STRAY
    yield _judge_answers(answer_checks(evidence), 2 * _NEAR_TIE if few else _NEAR_TIE)


def _judge_answers(checks: Sequence[AnswerCheck], least_tie: float) -> Finding:
    if not checks or not all(check.candidate.compared and check.control.compared for check in checks):
        return finding_of("inconclusive", "answers_unchecked", case="failed")
    tie = max(least_tie, *(2 * (check.control.largest_gap_nats or 0) for check in checks))
    for check in checks:
        seen, cell = check.candidate, str(Cell(check.workload, check.concurrency))
        if (seen.largest_gap_nats or 0) > tie:
            return finding_of(
                "reject", "answers_differ", case="gap", cell=cell, gap=seen.largest_gap_nats, tie=tie
            )
        if seen.with_logprobs < seen.compared - seen.identical:
            if check.control.early_share > 1 - 2 * _GROSS_SHARE:
                return finding_of("inconclusive", "answers_unchecked", case="erratic", cell=cell)
            if _is_gross(seen, check.control.early_share):
                return _gross(seen, case="early", cell=cell)
    same, compared = (sum(getattr(c.candidate, name) for c in checks) for name in ("identical", "compared"))
    tied = sum(check.candidate.with_logprobs for check in checks)
    case = "identical" if same == compared else "ties" if same + tied == compared else "late"
    return finding_of("pass", "answers", case=case, identical=same, compared=compared)


def _gross(seen: Divergence, **facts: str) -> Finding:
    return finding_of(
        "reject", "answers_differ", **facts, early=seen.early, compared=seen.compared, characters=_EARLY_CHARS
    )


def timed_answers_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    if data.greedy_replies:
        own = [check for check in answer_checks(data.evidence) if check.workload == data.cell.workload]
        usual = max((side.early_share for c in own for side in (c.candidate, c.control)), default=0)
        if _is_gross(seen := divergence(data.greedy_replies), usual):
            yield _gross(seen, case="timed")
    cut = Counter(
        (one.finish_reason == "length", other.finish_reason == "length") for one, other in data.replies
    )
    ours, theirs = cut[True, False], cut[False, True]
    if abs(ours - theirs) > max(_FINISH_Z * sqrt(ours + theirs), 0.05 * len(data.replies)):
        yield finding_of("reject", "finish_reasons_differ", baseline=ours, candidate=theirs)
