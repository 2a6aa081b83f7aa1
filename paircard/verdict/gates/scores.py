"""Are the candidate's greedy answers those that the baseline would have given, by its own scores?"""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

import msgspec

from paircard.evidence import (
    CannotScore,
    Evidence,
    Facts,
    Finding,
    Passage,
    Scored,
    ScoredPair,
    Status,
    Unscored,
    Wording,
)
from paircard.plan import AnswersMode, Cell
from paircard.verdict.answers.closeness import answers_mode, wording_may_differ
from paircard.verdict.answers.drift import (
    DEFAULT_MAX_DRIFT,
    Drift,
    JudgedDrift,
    Judgement,
    first_wrong_token,
    worst_stretch,
)
from paircard.verdict.gates.older import NotRecorded
from paircard.verdict.statistics import Interval

_WORST_ANSWERS = 3
FIRST_SCORING_METHOD = 4
_REMEDIES: dict[AnswersMode, str] = {
    "same": "Do not deploy it. Look for a lossy sampler, another model or an engine bug. If the change is "
    'meant to alter answers a little, set criteria.answers = "close".',
    "close": "Do not deploy it unless it passes your own test of task accuracy. Then raise "
    "criteria.max_answer_drift.",
}


class CellDrift(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    # Whether these answers are of the timed rounds.
    timed: bool
    answers: int
    tokens: int
    candidate: float
    control: float


class WorstAnswer(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    request: int
    # The number of the token at which it goes wrong, counted from 1, and how many were scored.
    token: int
    tokens: int
    # Of its worst stretch. It is None for an answer that went on after its end token.
    nats: float | None
    end: Literal["missing", "overrun"] | None
    passage: Passage | None


class AnswerDrift(msgspec.Struct, frozen=True):
    """The scored answers on a card. Drifts are in nats a token, and are those of the worst workload."""

    mode: AnswersMode
    margin: float
    answers: int
    tokens: int
    candidate: float
    control: float
    excess: Interval
    cells: list[CellDrift]
    # How many were scored only in part, and how many not at all, by the cause.
    partial: dict[str, int]
    left_out: dict[Unscored, int]
    # Empty unless the gate rejects.
    worst: list[WorstAnswer]
    # The workload or the load that the figures are of. None: they are of all the scored answers.
    place: str | None = None


class _Drifted(Facts):
    mode: AnswersMode
    answers: int
    candidate: float
    control: float
    margin: float
    # The workload or the load that it is about, unless that has all the scored answers.
    cell: str | None = None

    @property
    def observation(self) -> str:
        subject = f"On {self.cell}, the drift" if self.cell else "The drift"
        return (
            f"{subject} of {self.answers} greedy answers is {self.candidate:.4f} nats a token, against "
            f"{self.control:.4f} in the baseline's own; '{self.mode}' allows {self.margin:.4f} more."
        )


class DriftWithinMargin(_Drifted):
    code = "answers"
    case: Literal["scored"] = "scored"

    def wording(self, status: Status) -> Wording:
        others = " No other workload takes more of its margin." if self.cell else ""
        return Wording(f"{self.observation}{others} No single answer is damaged.")


class DriftBeyondMargin(_Drifted):
    code = "answers_differ"
    case: Literal["drift"] = "drift"

    def wording(self, status: Status) -> Wording:
        return Wording(self.observation, _REMEDIES[self.mode])


class DriftUndecided(_Drifted):
    code = "answers_undecided"
    category = "curable"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.observation} They are too few to tell on which side of that it lies.",
            "Raise max_rounds and run again with --resume.",
        )


class AnswersDamaged(Facts):
    code = "answers_differ"
    mode: AnswersMode
    damaged: int
    answers: int
    limit: float
    case: Literal["damaged"] = "damaged"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"In {self.damaged} of {self.answers} greedy answers, a stretch lies more than {self.limit:.1f} "
            "nats below the baseline's choices.",
            _REMEDIES[self.mode],
        )


class EndTokenOverrun(Facts):
    code = "endings_differ"
    count: int
    answers: int
    case: Literal["overrun"] = "overrun"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"In {self.count} of {self.answers} greedy answers the candidate went on after an end token.",
            "Do not deploy it. Look for a stop rule that fails, or other end tokens in its "
            "generation_config.json.",
        )


class AnswersAwaitScores(Facts):
    code = "answers_undecided"
    category = "curable"
    workload: str
    case: Literal["waiting"] = "waiting"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The run ended before enough answers of '{self.workload}' were scored or compared.",
            "Run again with --resume, and a higher max_rounds if the run had reached it.",
        )


class AnswersNotScored(Facts):
    code = "answers_not_scored"
    worth_knowing = True
    case: Unscored
    # Empty if it holds for all.
    workloads: list[str]
    detail: str | None

    def wording(self, status: Status) -> Wording:
        subject = f"answers of {', '.join(self.workloads)}" if self.workloads else "answers"
        cause = why_unscored(self.case) + (f" ({self.detail})" if self.detail else "")
        return Wording(
            f"The {subject} were not scored: {cause}. Weaker tests stand in, which can miss slight or late "
            "damage."
        )


class AnswersOnlyClose(Facts):
    code = "answers_close"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The answers had to be close, not the same. Drift is no test of task accuracy: run your own "
            "before you switch."
        )


def why_unscored(cause: Unscored) -> str:
    match cause:
        case "engine":
            return "the baseline cannot score"
        case "token_ids":
            return "a server gives no token ids"
        case "tokenizers":
            return "the arms differ in their tokenizer or chat template"
        case "too_long":
            return "the prompts are longer than the baseline can safely score"
        case "media":
            return "the prompts hold more than text"
        case "biased":
            return "the requests bias the choice of tokens"
        case "refused":
            return "the baseline failed the requests to score them"


def scored_workloads(evidence: Evidence) -> set[str]:
    return {scored.place.workload for scored in evidence.entries(Scored) if scored.pairs}


def unscorable_workloads(evidence: Evidence) -> dict[str, Unscored]:
    """Those for which the weaker tests are needed, with the commonest cause: most answers were left out."""
    causes: dict[str, Unscored] = {}
    for workload in evidence.pair.traffic.workloads_by_name:
        entries = [scored for scored in evidence.entries(Scored) if scored.place.workload == workload]
        left_out = sum((Counter(scored.left_out) for scored in entries), Counter[Unscored]())
        if failures := evidence.entries(CannotScore):
            causes[workload] = failures[0].cause
        elif left_out.total() > sum(len(scored.pairs) for scored in entries):
            causes[workload] = left_out.most_common(1)[0][0]
    return causes


def replayed_workloads(evidence: Evidence) -> set[str]:
    """Those that have the evidence of the weaker tests."""
    return {played.place.workload for played in evidence.completed_loads("answers")}


def _judgement(evidence: Evidence) -> Judgement | None:
    scores: dict[str, dict[str, list[ScoredPair]]] = {}
    for (cell, timed), pairs in _pairs_by_load(evidence).items():
        scores.setdefault(cell.workload, {})[f"{cell}{'' if timed else ', untimed'}"] = pairs
    if not scores:
        return None
    return Judgement.of(
        scores, _max_drift(evidence), unscorable_workloads(evidence), _pairs_by_part(evidence)
    )


def _pairs_by_part(evidence: Evidence) -> dict[str, list[ScoredPair]]:
    """Of a mix, in which a request's kind is its part."""
    parts: dict[str, list[ScoredPair]] = {}
    for scored in evidence.entries(Scored):
        if evidence.pair.traffic.workload_named(scored.place.workload).weight:
            for pair in scored.pairs:
                parts.setdefault(f"the part {evidence.requests[pair.request].kind}", []).append(pair)
    return parts


def _max_drift(evidence: Evidence) -> float | None:
    """None if the answers are to be the same."""
    stated = evidence.pair.criteria.max_answer_drift
    return (stated or DEFAULT_MAX_DRIFT) if wording_may_differ(evidence) else None


def _place(judged: JudgedDrift, all_answers: int) -> str | None:
    return judged.name if judged.drift.answers < all_answers else None


def drift_is_undecided(evidence: Evidence) -> bool:
    judgement = _judgement(evidence)
    return judgement is not None and judgement.status == "inconclusive"


def _pairs_by_load(evidence: Evidence) -> dict[tuple[Cell, bool], list[ScoredPair]]:
    """By the cell, and whether they were timed."""
    loads: dict[tuple[Cell, bool], list[ScoredPair]] = {}
    for scored in evidence.entries(Scored):
        if scored.pairs:
            loads.setdefault((scored.place.cell, scored.place.phase == "timed"), []).extend(scored.pairs)
    return loads


def scores_gate(evidence: Evidence) -> Iterator[Finding]:
    """Wrong answers under any load rule a pair out."""
    if not evidence.completed_loads("timed"):
        return
    if wording_may_differ(evidence):
        yield AnswersOnlyClose().finding("note")
    if evidence.header.method < FIRST_SCORING_METHOD:
        yield NotRecorded("scores").finding("note")
        return
    if judgement := _judgement(evidence):
        yield from _drift_findings(evidence, judgement)
    workloads = list(evidence.pair.traffic.workloads_by_name)
    unscorable = unscorable_workloads(evidence)
    detail = next((failure.detail for failure in evidence.entries(CannotScore)), None)
    for cause in dict.fromkeys(unscorable.values()):
        affected = [workload for workload in unscorable if unscorable[workload] == cause]
        yield AnswersNotScored(cause, [] if affected == workloads else affected, detail).finding("note")
    judged = (scored_workloads(evidence) - unscorable.keys()) | replayed_workloads(evidence)
    for workload in workloads:
        if workload not in judged:
            yield AnswersAwaitScores(workload).finding("inconclusive")


def _drift_findings(evidence: Evidence, judgement: Judgement) -> list[Finding]:
    mode = answers_mode(evidence)
    ends = [pair.candidate.end for scored in evidence.entries(Scored) for pair in scored.pairs]

    def facts(kind: type[_Drifted], judged: JudgedDrift) -> Facts:
        drift = judged.drift
        place = _place(judged, len(ends))
        return kind(mode, drift.answers, drift.candidate, drift.control, judged.margin, place)

    faults = [facts(DriftBeyondMargin, judged) for judged in judgement.with_status("reject")]
    if overruns := ends.count("overrun"):
        faults.append(EndTokenOverrun(overruns, len(ends)))
    if damaged := judgement.damaged - overruns:
        faults.append(AnswersDamaged(mode, damaged, len(ends), judgement.stretch_limit))
    worst = judgement.worst
    if faults or worst is None:
        return [fault.finding("reject") for fault in faults]
    return [
        facts(DriftWithinMargin if worst.status == "pass" else DriftUndecided, worst).finding(worst.status)
    ]


def answer_drift(evidence: Evidence) -> AnswerDrift | None:
    judgement = _judgement(evidence)
    if judgement is None:
        return None
    entries = evidence.entries(Scored)
    cells = []
    for (cell, timed), pairs in _pairs_by_load(evidence).items():
        drift = Drift.of(pairs)
        tokens = sum(pair.candidate.tokens for pair in pairs)
        cells.append(CellDrift(*cell, timed, len(pairs), tokens, drift.candidate, drift.control))
    whole = Drift.of([pair for scored in entries for pair in scored.pairs])
    worst = judgement.worst
    drift = worst.drift if worst else whole
    return AnswerDrift(
        mode=answers_mode(evidence),
        margin=worst.margin if worst else whole.margin(_max_drift(evidence)),
        answers=sum(cell.answers for cell in cells),
        tokens=sum(cell.tokens for cell in cells),
        candidate=drift.candidate,
        control=drift.control,
        excess=drift.interval,
        cells=cells,
        partial=dict(Counter(pair.partial for scored in entries for pair in scored.pairs if pair.partial)),
        left_out=dict(sum((Counter(scored.left_out) for scored in entries), Counter[Unscored]())),
        worst=_worst_answers(entries) if judgement.status == "reject" else [],
        place=_place(worst, whole.answers) if worst else None,
    )


def _worst_answers(entries: list[Scored]) -> list[WorstAnswer]:
    answers = [(scored, pair) for scored in entries for pair in scored.pairs if worst_stretch(pair.candidate)]
    answers.sort(key=lambda answer: -worst_stretch(answer[1].candidate))
    return [
        WorstAnswer(
            *scored.place.cell,
            request=pair.request,
            token=first_wrong_token(pair.candidate) + 1,
            tokens=pair.candidate.tokens,
            nats=None if pair.candidate.end == "overrun" else worst_stretch(pair.candidate),
            end=pair.candidate.end,
            passage=next((passage for passage in scored.passages if passage.request == pair.request), None),
        )
        for scored, pair in answers[:_WORST_ANSWERS]
    ]
