"""Whether any result is worse than the reference, beyond the noise."""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from paircard.comparison.data import Contender, Mark, with_arm
from paircard.comparison.matching import CellMatch
from paircard.comparison.ratios import matches_with_reference, ratio_by_key
from paircard.comparison.regression.replies import ReplyCheck
from paircard.comparison.regression.watched import DRAFT_ACCEPTANCE, MEAN_TPOT, WATCHED, Watched
from paircard.plan import ENDPOINT
from paircard.verdict import ALPHA, Interval, fisher_test


class Shift(msgspec.Struct, frozen=True):
    """How far one figure lies from what it is held against."""

    # Its key in a row's `figures`.
    figure: str
    ratio: float
    # With its arm, unless that is a bench's.
    load: str = ""
    result: str = ""


class Objection(NamedTuple):
    kind: Literal["regression", "obstacle", "doubt", "note"]
    text: str
    # The figures that it is about.
    shifts: tuple[Shift, ...] = ()

    def placed(self, result: str, load: str, name_result: bool = True) -> "Objection":
        """The objection to one cell, as one to the whole comparison."""
        place = f"{result}, {load}" if name_result else load
        shifts = tuple(replace(shift, load=load, result=result) for shift in self.shifts)
        return Objection(self.kind, f"{place}: {self.text}.", shifts)


class RegressionGate(msgspec.Struct, frozen=True):
    outcome: Literal["pass", "regression", "cannot tell"]
    tolerance: float
    regressions: list[str]
    obstacles: list[str]
    # Figures that are worse by more than the tolerance, but within the noise.
    doubts: list[str]
    # What has no bearing on the outcome.
    notes: list[str] = []
    # The names of the figures that were judged in some cell.
    watched: list[str] = []
    # The figures that regressed.
    shifts: list[Shift] = []
    # So many of `regressions`, the first ones, are of no figure: failures, garbage or an overload.
    other_regressions: int = 0

    def renamed(self, names: Mapping[str, str]) -> Self:
        shifts = [replace(shift, result=names.get(shift.result, shift.result)) for shift in self.shifts]
        return replace(self, shifts=shifts)

    @classmethod
    def of(cls, objections: Sequence[Objection], tolerance: float, judged: Container[Watched]) -> Self:
        def texts(kind: str) -> list[str]:
            return [objection.text for objection in objections if objection.kind == kind]

        regressions = [objection for objection in objections if objection.kind == "regression"]
        regressions.sort(key=lambda objection: bool(objection.shifts))
        return cls(
            outcome="regression" if texts("regression") else "cannot tell" if texts("obstacle") else "pass",
            tolerance=tolerance,
            regressions=[objection.text for objection in regressions],
            shifts=[shift for objection in regressions for shift in objection.shifts],
            other_regressions=sum(not objection.shifts for objection in regressions),
            obstacles=texts("obstacle"),
            doubts=texts("doubt"),
            notes=texts("note"),
            watched=[watched.name for watched in WATCHED if watched in judged],
        )


def regression_gate(
    entries: Sequence[Contender], replies: Sequence[ReplyCheck], tolerance: float, rehearsal: bool
) -> RegressionGate:
    """Only a rehearsal judges simulated cells."""
    gated = [(entry, match) for entry, match in matches_with_reference(entries) if match.gated]
    # Bonferroni's correction, over every test: each cell's figures, and its failures.
    alpha = ALPHA / max(1, sum(len(_bounded(match)) + 1 for _, match in gated))
    objections = list(missing_cells(entries))
    for entry, check in zip(entries[1:], replies, strict=True):
        if rehearsal or not (entry.source.setup.simulated or entries[0].source.setup.simulated):
            objections += reply_objections(check)
    judged: set[Watched] = set()
    for entry, match in gated:
        marks = [mark for mark in match.marks if not (rehearsal and mark == Mark.SIMULATED)]
        in_cell: Iterable[Objection] = [_objection_to_marks(match, marks)]
        if not marks:
            in_cell = _objections_to_cell(match, tolerance, alpha)
            judged.update(_bounded(match))
        load = with_arm(match.reference.load, match.other.arm)
        objections += [objection.placed(entry.name, load) for objection in in_cell]
    return RegressionGate.of(objections, tolerance, judged)


def _bounded(match: CellMatch) -> list[Watched]:
    """The figures that have a value and an interval in both cells."""
    return [
        watched
        for watched in WATCHED
        if all(cell.figures.get(watched.key) and watched.key in cell.noise for cell in match)
        and not (watched is DRAFT_ACCEPTANCE and match.other.drafts_longer_than(match.reference))
    ]


def _objection_to_marks(match: CellMatch, marks: list[str]) -> Objection:
    if marks == [Mark.OVERLOADED] and Mark.OVERLOADED not in match.reference.marks:
        return Objection("regression", "its queue kept growing, at a rate that the reference holds")
    return Objection("obstacle", ", ".join(marks))


def _objections_to_cell(match: CellMatch, tolerance: float, alpha: float) -> Iterator[Objection]:
    reference, other = match
    yield from failure_objections(match, alpha, "the reference")
    ratios = {watched: _ratio(match, watched, alpha) for watched in _bounded(match)}
    for watched, ratio in ratios.items():
        if ratio.low is None or watched.worse_by(ratio.value or 1) <= tolerance:
            continue
        interval = f"corrected interval {ratio.low:.2f} to {ratio.high:.2f}"
        text = f"{watched.name} is {ratio.value:.2f}x the reference's ({interval})"
        if watched is DRAFT_ACCEPTANCE and other.is_better_than(reference, MEAN_TPOT, tolerance):
            yield Objection("note", f"{text}, but tokens come faster")
        elif _is_clear(watched, ratio):
            yield Objection("regression", text, (Shift(watched.key, ratio.value or 1),))
        # Among so many figures, some tail is always beyond the tolerance by chance.
        elif watched.is_required or _is_clear(watched, _ratio(match, watched, ALPHA)):
            yield Objection("doubt", text)
    required = (watched for watched in WATCHED if watched.is_required)
    if unbounded := [watched.name for watched in required if ratios.get(watched, Interval()).low is None]:
        yield Objection("obstacle", f"no interval for {', '.join(unbounded)}")
    if reference.figures.get(DRAFT_ACCEPTANCE.key) and DRAFT_ACCEPTANCE not in ratios:
        yield unjudged_acceptance(match)


def _ratio(match: CellMatch, watched: Watched, alpha: float) -> Interval:
    """A whole load's percentile leaps as one more request is slow, and its blocks do not show that.

    So the interval of a tail also covers that of the ratio of the blocks' own tails.
    """
    ratio = ratio_by_key(match, watched.key, alpha)
    if not (watched.percentile and ratio.value and ratio.low and ratio.high):
        return ratio
    of_blocks = math.exp(match.other.noise[watched.key].mean - match.reference.noise[watched.key].mean)
    shift = of_blocks / ratio.value
    return Interval(ratio.value, ratio.low * min(1, shift), ratio.high * max(1, shift))


def _is_clear(watched: Watched, ratio: Interval) -> bool:
    return all(bound is not None and watched.worse_by(bound) > 0 for bound in (ratio.low, ratio.high))


def unjudged_acceptance(match: CellMatch) -> Objection:
    """For a reference that has one."""
    why = "its noise is not known"
    if not match.other.figures.get(DRAFT_ACCEPTANCE.key):
        why = "it is no longer shown, as when speculation is off"
    elif match.other.drafts_longer_than(match.reference):
        why = "the drafts are longer now"
    return Objection("note", f"{DRAFT_ACCEPTANCE.name} is not judged: {why}")


def reply_objections(check: ReplyCheck) -> Iterator[Objection]:
    if check.garbage:
        yield Objection("regression", f"{check.result}: its replies are garbage: {check.garbage[0]}.")
    elif check.agreement and check.agreement.suspect:
        text = f"{check.result}: most of its replies have next to nothing in common with the reference's."
        yield Objection("obstacle", text)


def missing_cells(entries: Sequence[Contender]) -> Iterator[Objection]:
    reference, *others = entries
    if not others:
        yield Objection("obstacle", "There is only the reference. Name a result to hold against it.")
    for entry in others:
        matches = (match for _, match in matches_with_reference([reference, entry]) if match.gated)
        covered = {(match.reference.cell, match.reference.arm) for match in matches}
        arms = {"baseline", ENDPOINT}
        if entry.source.setup.kind == "pair":
            arms.add("candidate")
        missing = [
            measured.load
            for measured in reference.source.cells
            if measured.arm in arms and (measured.cell, measured.arm) not in covered
        ]
        if not covered:
            yield Objection("obstacle", f"{entry.name} has no cell in common with the reference.")
        elif missing:
            yield Objection("obstacle", f"{entry.name} lacks {', '.join(dict.fromkeys(missing))}.")


def failure_objections(match: CellMatch, alpha: float, reference_name: str) -> Iterator[Objection]:
    """To a kind of error that the reference lacks, or more errors than chance explains."""
    reference, other = match
    if other.failed and (
        other.errors.keys() - reference.errors.keys()
        or fisher_test(other.failed, other.requests, reference.failed, reference.requests) < alpha
    ):
        failures = f"{other.failed} of {other.requests} requests failed ({', '.join(other.errors)})"
        yield Objection(
            "regression", f"{failures}; in {reference_name} {reference.failed} of {reference.requests}"
        )
