"""Which cells of two results belong together, and whether they were measured under equal conditions."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

from paircard.comparison.data import CONDITIONS, Measured, Measurements
from paircard.plan import ENDPOINT

# Mean lengths further apart than this share are not the same work.
_LENGTH_GAP = 0.05
# Reported as not recorded if one side lacks them. Other conditions apply only where both sides have them.
_ASKED = ("seed", *CONDITIONS, "arrivals", "length of a load", "warm-up")

GapStatus = Literal["differs", "unrecorded", "note"]


class CellMatch(NamedTuple):
    reference: Measured
    other: Measured

    @property
    def gated(self) -> bool:
        """An endpoint does not say whether it speculates, so only a pair's baseline is held against it."""
        arms = {self.reference.arm, self.other.arm}
        return arms == {"candidate"} or arms <= {"baseline", ENDPOINT}


class Condition(NamedTuple):
    status: GapStatus
    field: str
    reference: str | None
    other: str | None


class ConditionGap(msgspec.Struct, frozen=True):
    status: GapStatus
    field: str
    reference: str | None
    other: str | None
    # Empty if it holds for every cell compared.
    cells: list[str]


def cell_matches(reference: Measurements, other: Measurements) -> list[CellMatch]:
    def together(ours: Measured, theirs: Measured) -> bool:
        arms, workloads = {ours.arm, theirs.arm}, {ours.cell.workload, theirs.cell.workload}
        return (
            ours.cell[1:] == theirs.cell[1:]
            and ours.cell.size > 0
            and len(workloads - {""}) <= 1
            and (len(arms) == 1 or arms - {"baseline", "candidate"} == {ENDPOINT})
        )

    return [
        CellMatch(ours, theirs)
        for ours in reference.cells
        for theirs in other.cells
        if together(ours, theirs)
    ]


def conditions(match: CellMatch) -> list[Condition]:
    """Whatever is not known to be equal."""
    ours, theirs = match.reference.conditions, match.other.conditions
    found = []
    for field in dict.fromkeys([*(key for key in ours if key in theirs), *_ASKED]):
        one, other = ours.get(field), theirs.get(field)
        if one is None or other is None:
            found.append(Condition("unrecorded", field, one, other))
        elif one != other:
            found.append(Condition("differs", field, one, other))
    differs = any(condition.status == "differs" for condition in found)
    return [*found, *_prompts(*match, explained=differs), *_lengths(*match)]


def _prompts(ours: Measured, theirs: Measured, explained: bool) -> Iterator[Condition]:
    if ours.prompts is None or theirs.prompts is None:
        sent = (None if side.prompts is None else "recorded" for side in (ours, theirs))
        yield Condition("unrecorded", "prompts", *sent)
    elif ours.prompts != theirs.prompts:
        one, other = f"{len(ours.prompts)}", f"{len(theirs.prompts)}"
        other += f" with {len(ours.prompts & theirs.prompts)} in common"
        if not (ours.seeded and theirs.seeded):
            yield Condition("differs", "prompts sent", one, other)
        elif not explained:
            # Which prompts of a seed a cell gets depends on what was played before it.
            yield Condition("note", "prompts drawn from the same workload and seed", one, other)


def _lengths(ours: Measured, theirs: Measured) -> Iterator[Condition]:
    """Where the requests are not recorded, their lengths are the only sign of other work."""
    status: GapStatus = "differs" if ours.prompts is None or theirs.prompts is None else "note"
    for field in ("mean_prompt_tokens", "mean_output_tokens"):
        one, other = getattr(ours.figures, field), getattr(theirs.figures, field)
        if one and other and abs(other / one - 1) > _LENGTH_GAP:
            yield Condition(status, field.replace("_", " "), f"{one:.1f}", f"{other:.1f}")


def condition_gaps(reference: Measurements, other: Measurements) -> list[ConditionGap]:
    found = cell_matches(reference, other)
    if not found:
        return list(_without_common_cell(reference, other))
    cells: dict[Condition, dict[str, None]] = {}
    for match in found:
        for condition in conditions(match):
            cells.setdefault(condition, {})[match.reference.load] = None
    everywhere = len({match.reference.load for match in found})
    return [
        ConditionGap(*one, [] if len(loads) == everywhere else list(loads)) for one, loads in cells.items()
    ]


def _without_common_cell(reference: Measurements, other: Measurements) -> Iterator[ConditionGap]:
    ours, theirs = (", ".join(dict.fromkeys(m.load for m in s.cells)) or "none" for s in (reference, other))
    yield ConditionGap("differs", "workload and load", ours, theirs, [])
    if reference.cells and other.cells:
        for condition in conditions(CellMatch(reference.cells[0], other.cells[0])):
            if condition.field in ("client", "seed", *CONDITIONS):
                yield ConditionGap(*condition, [])
