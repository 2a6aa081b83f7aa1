"""Each result's capacity within the comparison's limits, and the GPUs and the money that a demand takes."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from paircard.comparison.data import Contender
from paircard.comparison.ratios import Compared
from paircard.figures import Size
from paircard.plan import ENDPOINT
from paircard.report import saving_sentences, size_sentences, sizing_assumptions


class ResultSize(Size, frozen=True, kw_only=True):
    result: str


def sizes_of(entries: Sequence[Contender], demand: float | None) -> Iterator[ResultSize]:
    for entry in entries:
        for capacity in entry.source.capacities:
            size = Size.of(capacity, demand, entry.gpus(capacity.arm), entry.server_price(capacity.arm))
            yield ResultSize(**asdict(size), result=entry.name)


def _sized_alike(results: Sequence[Compared]) -> set[str]:
    return {result.name for result in results[1:] if result.comparable != "no" and result.same_arrivals}


def size_pairs(
    results: Sequence[Compared], sizes: Sequence[ResultSize]
) -> list[tuple[ResultSize, ResultSize]]:
    """Each capacity of the reference, with each that was measured like it."""
    alike = _sized_alike(results)
    references = [size for size in sizes if size.result == results[0].name]
    return [(before, after) for after in sizes for before in references if _belong(before, after, alike)]


def sizing_answer(
    entries: Sequence[Contender],
    results: Sequence[Compared],
    sizes: Sequence[ResultSize],
    demand: float | None,
) -> Iterator[str]:
    """A paragraph for each capacity, beside the reference's where the two were measured alike."""
    reference = entries[0]
    alike = _sized_alike(results)
    pairs = size_pairs(results, sizes)
    several = len({size.workload for size in sizes}) > 1

    def name(size: ResultSize) -> str:
        arm = "" if size.arm == ENDPOINT else f"'s {size.arm}"
        return f"{size.result}{arm}{f' on {size.workload!r}' if several else ''}"

    for before, after in pairs:
        sentences = saving_sentences(before, after, demand, (name(before), name(after)))
        opening = (
            f"With {name(after)} in place of {name(before)}: "
            if before.rate.value and after.rate.value
            else ""
        )
        yield opening + " ".join(sentences)
    unpaired = [size for size in sizes if not any(size in pair for pair in pairs)]
    yield from (" ".join(size_sentences(size, demand, name(size))) for size in unpaired)
    notes = list(sizing_assumptions(sizes, is_priced=any(entry.gpu_price for entry in entries)))
    if unlike := {size.result for size in unpaired} - {reference.name, *alike}:
        notes.append(f"The capacity of {' and '.join(sorted(unlike))} was not measured like the reference's.")
    if lacking := [entry.name for entry in entries if demand and not entry.source.capacities]:
        notes.append(
            f"No steady rate was played in {' and '.join(lacking)}: measure with a demand to size it."
        )
    if notes:
        yield " ".join(notes)


def _belong(before: ResultSize, after: ResultSize, alike: set[str]) -> bool:
    """A bench stands beside a pair's baseline."""
    arms = {before.arm, after.arm}
    same_arm = len(arms) == 1 or arms == {ENDPOINT, "baseline"}
    return after.result in alike and before.workload == after.workload and same_arm
