"""Which cells of two results belong together, and whether they were measured under equal conditions."""

from collections.abc import Container, Iterator
from typing import Literal, NamedTuple

import msgspec

from paircard.comparison.data import Condition, Mark, MeasuredCell, Measurements
from paircard.figures import OUTPUT_LENGTH, PROMPT_LENGTH
from paircard.plan import ENDPOINT

# A mark of the reference's cell stands in the other result's row after this.
OF_REFERENCE = "reference "
# Mean lengths further apart than this share are not the same work.
_LENGTH_GAP = 0.05
# These do not depend on the load, so they are compared even if two results have no cell in common.
_OF_ANY_LOAD = (
    Condition.SEED,
    Condition.MAX_TOKENS,
    Condition.SAMPLING,
    Condition.API,
    Condition.MODEL,
    Condition.REVISION,
    Condition.TOKENIZER,
)
# These are reported as not recorded if one side lacks them. The others apply only where both sides have them.
_REQUIRED = (*_OF_ANY_LOAD, Condition.ARRIVALS, Condition.LOAD_LENGTH, Condition.WARM_UP)
# These go with the model's name, so they may differ too if two names are declared to be of one model.
_OF_THE_MODEL = (Condition.MODEL, Condition.REVISION, Condition.TOKENIZER, Condition.MODEL_FILES)

GapStatus = Literal["differs", "unrecorded", "note"]


class _Gap(NamedTuple):
    status: GapStatus
    field: str
    reference: str | None
    other: str | None


class ConditionGap(msgspec.Struct, frozen=True):
    """A condition that is not known to be equal in two results, with the value in each."""

    status: GapStatus
    field: str
    reference: str | None
    other: str | None
    # The loads that it holds for. Empty if it holds for every cell compared.
    cells: list[str]


class CellMatch(NamedTuple):
    reference: MeasuredCell
    other: MeasuredCell

    @property
    def gated(self) -> bool:
        """An endpoint does not say whether it speculates, so only a pair's baseline is held against it."""
        arms = {self.reference.arm, self.other.arm}
        return arms == {"candidate"} or arms <= {"baseline", ENDPOINT}

    @property
    def has_two_names(self) -> bool:
        """Whether the cells name one model differently, as the user declared, and serve the same adapters."""
        models = {cell.model for cell in self}
        adapters = {str(cell.conditions.get(Condition.MODEL)).removeprefix(cell.model or "") for cell in self}
        return len(models) == 2 and models <= self.other.same_model and len(adapters) == 1

    def differs_in(self, conditions: Container[str]) -> bool:
        return any(field in conditions for field in self.differences)

    @property
    def differences(self) -> list[str]:
        """The conditions that make the cells not comparable."""
        return [gap.field for gap in _gaps(self) if gap.status == "differs"]

    @property
    def marks(self) -> list[str]:
        """Why no verdict may rest on the ratios of these two cells."""
        marks: list[str] = []
        if self.differences:
            marks.append(Mark.NOT_COMPARABLE)
        marks += self.other.marks
        marks += [OF_REFERENCE + mark for mark in self.reference.marks if mark not in self.other.marks]
        return marks


def _belong_together(reference: MeasuredCell, other: MeasuredCell) -> bool:
    arms = {reference.arm, other.arm}
    named_workloads = {reference.cell.workload, other.cell.workload} - {""}
    return (
        reference.cell.concurrency == other.cell.concurrency
        and reference.cell.rate == other.cell.rate
        and reference.cell.size > 0
        and len(named_workloads) <= 1
        and (len(arms) == 1 or arms - {"baseline", "candidate"} == {ENDPOINT})
    )


def cell_matches(reference: Measurements, other: Measurements) -> list[CellMatch]:
    return [
        CellMatch(reference_cell, other_cell)
        for reference_cell in reference.cells
        for other_cell in other.cells
        if _belong_together(reference_cell, other_cell)
    ]


def _gaps(match: CellMatch) -> list[_Gap]:
    """Whatever is not known to be equal."""
    in_both = [field for field in match.reference.conditions if field in match.other.conditions]
    gaps = []
    for field in dict.fromkeys([*in_both, *_REQUIRED]):
        reference = match.reference.conditions.get(field)
        other = match.other.conditions.get(field)
        if reference is None or other is None:
            gaps.append(_Gap("unrecorded", field, reference, other))
        elif reference != other:
            is_declared = field in _OF_THE_MODEL and match.has_two_names
            gaps.append(_Gap("note" if is_declared else "differs", field, reference, other))
    differs = any(gap.status == "differs" for gap in gaps)
    return [*gaps, *_prompt_gaps(*match, is_explained=differs), *_length_gaps(*match)]


def _prompt_gaps(reference: MeasuredCell, other: MeasuredCell, is_explained: bool) -> Iterator[_Gap]:
    if reference.prompts is None or other.prompts is None:
        recorded = (None if side.prompts is None else "recorded" for side in (reference, other))
        yield _Gap("unrecorded", Condition.PROMPTS, *recorded)
    elif reference.prompts != other.prompts and (reference.private or other.private):
        are_same_rows = reference.rows_drawn and reference.rows_drawn == other.rows_drawn
        if not (are_same_rows or (reference.seeded and other.seeded)):
            first, second = ("private ones" if side.private else "known ones" for side in (reference, other))
            yield _Gap("differs", Condition.PROMPTS_SENT, first, f"{second}, not shown to be the same rows")
    elif reference.prompts != other.prompts:
        common = reference.prompts & other.prompts
        counts = (str(len(reference.prompts)), f"{len(other.prompts)} with {len(common)} in common")
        if not (reference.seeded and other.seeded):
            yield _Gap("differs", Condition.PROMPTS_SENT, *counts)
        elif not is_explained:
            # Which prompts of a seed a cell gets depends on what was played before it.
            yield _Gap("note", Condition.PROMPTS_DRAWN, *counts)


def _length_gaps(reference: MeasuredCell, other: MeasuredCell) -> Iterator[_Gap]:
    """Where the requests are not recorded, their lengths are the only sign of other work."""
    status: GapStatus = "differs" if reference.prompts is None or other.prompts is None else "note"
    for measure in (PROMPT_LENGTH, OUTPUT_LENGTH):
        reference_mean = reference.figure(measure)
        other_mean = other.figure(measure)
        if reference_mean and other_mean and abs(other_mean / reference_mean - 1) > _LENGTH_GAP:
            yield _Gap(status, measure.key.replace("_", " "), f"{reference_mean:.1f}", f"{other_mean:.1f}")


def condition_gaps(reference: Measurements, other: Measurements) -> list[ConditionGap]:
    matches = cell_matches(reference, other)
    if not matches:
        return list(_without_common_cell(reference, other))
    loads_by_gap: dict[_Gap, list[str]] = {}
    for match in matches:
        for gap in _gaps(match):
            loads = loads_by_gap.setdefault(gap, [])
            if match.reference.load not in loads:
                loads.append(match.reference.load)
    all_loads = {match.reference.load for match in matches}
    return [
        ConditionGap(*gap, cells=[] if set(loads) == all_loads else loads)
        for gap, loads in loads_by_gap.items()
    ]


def _without_common_cell(reference: Measurements, other: Measurements) -> Iterator[ConditionGap]:
    def loads(source: Measurements) -> str:
        return ", ".join(dict.fromkeys(cell.load for cell in source.cells)) or "none"

    yield ConditionGap("differs", Condition.CELLS, loads(reference), loads(other), cells=[])
    if reference.cells and other.cells:
        for gap in _gaps(CellMatch(reference.cells[0], other.cells[0])):
            if gap.field in (Condition.CLIENT, *_OF_ANY_LOAD):
                yield ConditionGap(*gap, cells=[])
