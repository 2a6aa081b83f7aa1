"""The weaker tests of greedy answers, for servers that cannot score: where do the arms first differ?"""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import median
from typing import Literal

import msgspec

from paircard.evidence import Evidence, Facts, Finding, Phase, Status, Wording
from paircard.figures import CellData, ReplyPair, reply_pairs
from paircard.plan import Cell
from paircard.verdict.answers.agreement import MOST_PAIRS, Agreement, first_difference
from paircard.verdict.answers.closeness import GROSS_SHIFT, wording_may_differ
from paircard.verdict.gates.older import NotRecorded
from paircard.verdict.gates.scores import FIRST_SCORING_METHOD
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# In nats. bfloat16 logits between 16 and 32 lie 0.125 apart, so this is four steps of rounding. A
# baseline that strays further from itself widens it.
_NEAR_TIE = 0.5
# The more replies part at ties, the further rounding reaches in some: one in so many may go twice as far.
_TIES_FOR_A_STRAY = 16
# Rounding flips one token in some hundreds, so it seldom strikes within this many characters.
_EARLY_CHARS = 32
# Without log-probabilities, early differences are gross from this count, and this share above the usual.
_GROSS_COUNT = 3
_GROSS_SHARE = 0.25
# Finish reasons differ by chance under sampling, but not by four standard errors and this share of replies.
_FINISH_Z = 4
_FINISH_SHARE = 0.05
_DO_NOT_DEPLOY = "Do not deploy it. Look for a lossy sampler, another model or an engine bug."


class Divergence(msgspec.Struct, frozen=True):
    """How one side's answers differ from the baseline's."""

    compared: int
    identical: int
    early: int
    median_first_difference_chars: float | None
    # Where the baseline gave log-probabilities: its own token's lead over the one that the other side chose.
    with_logprobs: int
    largest_gap_nats: float | None

    @property
    def differing(self) -> int:
        return self.compared - self.identical

    @property
    def early_share(self) -> float:
        return self.early / max(1, self.compared)


class AnswerCheck(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int
    candidate: Divergence
    # The baseline against its own second go.
    control: Divergence


class CheckedLoad(msgspec.Struct):
    """The load under which answers were compared."""

    workload: str
    concurrency: int

    def __str__(self) -> str:
        return str(Cell(self.workload, self.concurrency))


class AnswersAgree(Facts):
    code = "answers"
    identical: int
    compared: int
    case: Literal["identical", "ties", "late"]

    def wording(self, status: Status) -> Wording:
        count = f"{self.identical} of {self.compared} greedy answers were identical"
        match self.case:
            case "identical":
                return Wording(f"{count}.")
            case "ties":
                return Wording(f"{count}; the rest part at near-ties.")
            case "late":
                return Wording(f"{count}; no gross, early difference shows in the rest.")


class TokenFarBelowBest(Facts):
    code = "answers_differ"
    cell: CheckedLoad
    gap: float
    tie: float
    case: Literal["gap"] = "gap"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"In {self.cell} the candidate chose a token {self.gap:.2f} nats or more below the baseline's; "
            f"rounding explains {self.tie:.2f}.",
            _DO_NOT_DEPLOY,
        )


class AnswersDifferEarly(Facts):
    code = "answers_differ"
    cell: CheckedLoad
    early: int
    compared: int
    characters: int = _EARLY_CHARS
    case: Literal["early"] = "early"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.early} of {self.compared} answers in {self.cell} differ in their first "
            f"{self.characters} characters.",
            _DO_NOT_DEPLOY,
        )


class TimedAnswersDifferEarly(Facts):
    code = "answers_differ"
    early: int
    compared: int
    characters: int = _EARLY_CHARS
    case: Literal["timed"] = "timed"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.early} of {self.compared} answers of the timed rounds differ in their first "
            f"{self.characters} characters.",
            _DO_NOT_DEPLOY,
        )


class AnswersAreGarbage(Facts):
    code = "answers_differ"
    signs: list[str]
    case: Literal["garbage"] = "garbage"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate's greedy answers are broken, beside the baseline's: {'; '.join(self.signs)}.",
            "Do not deploy it. Look for a wrong setting, a broken checkpoint or an engine bug.",
        )


class AnswersAreNoGarbage(Facts):
    code = "answers"
    identical: int
    compared: int
    case: Literal["close"] = "close"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.identical} of {self.compared} greedy answers were identical, and the rest show no sign "
            "of garbage."
        )


class AnswersUnrelated(Facts):
    code = "answers_undecided"
    category = "curable"
    compared: int
    case: Literal["unrelated"] = "unrelated"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Most of {self.compared} greedy answers have next to nothing in common with the baseline's.",
            "Read them in records/, or send more requests.",
        )


class AnswerRequestsFailed(Facts):
    code = "answers_unchecked"
    case: Literal["failed"] = "failed"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The answers could not be compared: too many of those requests failed.",
            "See the records of the phase 'answers'.",
        )


class BaselineErratic(Facts):
    code = "answers_unchecked"
    cell: CheckedLoad
    case: Literal["erratic"] = "erratic"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"In {self.cell} the baseline disagrees with itself from the start, even at temperature 0.",
            "Make it honour temperature = 0.",
        )


class FinishReasonsDiffer(Facts):
    code = "finish_reasons_differ"
    baseline: int
    candidate: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.baseline} replies reached max_tokens in the baseline only, and {self.candidate} in the "
            "candidate only.",
            _DO_NOT_DEPLOY,
        )


def _gap_nats(reference: Record, other: Record) -> float | None:
    """How far the other reply's first differing token lies below the reference's best choice."""
    if not other.token_ids or not reference.logprobs or len(reference.logprobs) != len(reference.token_ids):
        return None
    position = first_difference(reference.token_ids, other.token_ids)
    if position >= min(len(reference.token_ids), len(other.token_ids)) or not reference.logprobs[position]:
        return None
    listed = reference.logprobs[position]
    # A token that is not listed lies at least as low as the last one that is.
    return max(listed.values()) - listed.get(other.token_ids[position], min(listed.values()))


def divergence(pairs: Sequence[ReplyPair]) -> Divergence:
    differing = [(reference, other) for reference, other in pairs if reference.text != other.text]
    positions = [first_difference(reference.text, other.text) for reference, other in differing]
    gaps = [_gap_nats(reference, other) for reference, other in differing]
    known_gaps = [gap for gap in gaps if gap is not None]
    return Divergence(
        compared=len(pairs),
        identical=len(pairs) - len(differing),
        early=sum(position < _EARLY_CHARS for position in positions),
        median_first_difference_chars=float(median(positions)) if positions else None,
        with_logprobs=len(known_gaps),
        largest_gap_nats=max(known_gaps, default=None),
    )


def _untimed_records(evidence: Evidence, phase: Phase, arm: str, cell: Cell | None) -> list[Record]:
    return [
        record
        for played in evidence.completed_loads(phase)
        if played.place.arm == arm and cell in (None, played.place.cell)
        for record in evidence.records_of(played)
    ]


def untimed_pairs(evidence: Evidence, phase: Phase, cell: Cell | None = None) -> list[ReplyPair]:
    """The baseline's and the candidate's replies of an untimed phase, in one cell or in all."""
    baseline = _untimed_records(evidence, phase, "baseline", cell)
    return reply_pairs(baseline, _untimed_records(evidence, phase, "candidate", cell))


def untimed_greedy_pairs(evidence: Evidence) -> list[ReplyPair]:
    return [*untimed_pairs(evidence, "greedy"), *untimed_pairs(evidence, "answers")]


def control_pairs(evidence: Evidence, cell: Cell | None = None) -> list[ReplyPair]:
    """The baseline's greedy answers beside its own second go at them."""
    first = _untimed_records(evidence, "answers", "baseline", cell)
    return reply_pairs(first, _untimed_records(evidence, "repeat", "baseline", cell))


def answer_checks(evidence: Evidence) -> list[AnswerCheck]:
    cells = dict.fromkeys(played.place.cell for played in evidence.completed_loads("answers"))
    return [
        AnswerCheck(
            workload=cell.workload,
            concurrency=int(cell.size),
            candidate=divergence(untimed_pairs(evidence, "answers", cell)),
            control=divergence(control_pairs(evidence, cell)),
        )
        for cell in cells
    ]


def untimed_divergences(data: CellData) -> list[Divergence]:
    """The candidate's and the control's, for this cell's workload."""
    checks = [check for check in answer_checks(data.evidence) if check.workload == data.cell.workload]
    return [side for check in checks for side in (check.candidate, check.control)]


def _is_gross(seen: Divergence, usual_share: float) -> bool:
    return seen.early >= _GROSS_COUNT and seen.early_share > usual_share + _GROSS_SHARE


def near_ties_gate(evidence: Evidence) -> Iterator[Finding]:
    """Judges the answers that were played for want of scores. Wrong ones under any load rule a pair out."""
    if not evidence.completed_loads("timed"):
        return
    if not evidence.completed_loads("answers"):
        if evidence.header.method < FIRST_SCORING_METHOD:
            samples = evidence.pair.traffic.sampling.temperature
            yield NotRecorded("greedy_answers").finding("note") if samples else _judge_answers([], _NEAR_TIE)
        return
    if wording_may_differ(evidence):
        yield _judge_close_answers(evidence)
        return
    gaps = [
        _gap_nats(baseline, candidate) or 0
        for baseline, candidate in untimed_pairs(evidence, "answers")
        if baseline.text != candidate.text
    ]
    strays_are_few = sum(gap > _NEAR_TIE for gap in gaps) <= len(gaps) // _TIES_FOR_A_STRAY
    yield _judge_answers(answer_checks(evidence), least_tie=2 * _NEAR_TIE if strays_are_few else _NEAR_TIE)


def _judge_close_answers(evidence: Evidence) -> Finding:
    """Sound arms may then part at any word, so only garbage can be told."""
    pairs = untimed_pairs(evidence, "answers")
    if not pairs:
        return AnswerRequestsFailed().finding("inconclusive")
    replayed = {played.place.workload for played in evidence.completed_loads("answers")}
    for cell in evidence.cells:
        if cell.workload in replayed:
            pairs += CellData(evidence, cell).greedy_replies
    agreement = Agreement.of(pairs[:MOST_PAIRS])
    if agreement.identical == agreement.compared:
        return AnswersAgree(agreement.identical, agreement.compared, "identical").finding("pass")
    if agreement.signs_of_garbage:
        return AnswersAreGarbage(agreement.signs_of_garbage).finding("reject")
    if agreement.suspect:
        return AnswersUnrelated(agreement.compared).finding("inconclusive")
    return AnswersAreNoGarbage(agreement.identical, agreement.compared).finding("pass")


def _judge_answers(checks: Sequence[AnswerCheck], least_tie: float) -> Finding:
    if not checks or not all(check.candidate.compared and check.control.compared for check in checks):
        return AnswerRequestsFailed().finding("inconclusive")
    tie = max(least_tie, *(2 * (check.control.largest_gap_nats or 0) for check in checks))
    for check in checks:
        candidate = check.candidate
        load = CheckedLoad(check.workload, check.concurrency)
        if candidate.largest_gap_nats and candidate.largest_gap_nats > tie:
            return TokenFarBelowBest(load, gap=candidate.largest_gap_nats, tie=tie).finding("reject")
        if candidate.with_logprobs < candidate.differing:
            if check.control.early_share > 1 - 2 * _GROSS_SHARE:
                return BaselineErratic(load).finding("inconclusive")
            if _is_gross(candidate, check.control.early_share):
                return AnswersDifferEarly(load, candidate.early, candidate.compared).finding("reject")
    identical = sum(check.candidate.identical for check in checks)
    compared = sum(check.candidate.compared for check in checks)
    tied = sum(check.candidate.with_logprobs for check in checks)
    if identical == compared:
        return AnswersAgree(identical, compared, case="identical").finding("pass")
    return AnswersAgree(identical, compared, "ties" if identical + tied == compared else "late").finding(
        "pass"
    )


def timed_answers_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    is_close = wording_may_differ(data.evidence)
    untimed = untimed_divergences(data)
    for played in data.evidence.completed_loads("greedy"):
        if (played.place.arm, played.place.workload) == ("candidate", data.cell.workload):
            untimed.append(divergence(untimed_pairs(data.evidence, "greedy", played.place.cell)))
    if data.greedy_replies and untimed and not is_close:
        usual_share = max(side.early_share for side in untimed)
        timed = divergence(data.greedy_replies)
        if _is_gross(timed, usual_share):
            yield TimedAnswersDifferEarly(timed.early, timed.compared).finding("reject")
    finishes = [(baseline.finish_reason, candidate.finish_reason) for baseline, candidate in data.replies]
    baseline_only = sum(baseline == "length" != candidate for baseline, candidate in finishes)
    candidate_only = sum(candidate == "length" != baseline for baseline, candidate in finishes)
    by_chance = _FINISH_Z * sqrt(baseline_only + candidate_only)  # This is McNemar's test.
    allowed_share = GROSS_SHIFT if is_close else _FINISH_SHARE
    if abs(baseline_only - candidate_only) > max(by_chance, allowed_share * len(finishes)):
        yield FinishReasonsDiffer(baseline_only, candidate_only).finding("reject")
