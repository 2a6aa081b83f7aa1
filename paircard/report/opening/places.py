"""Loads and sets of cells, in words."""

from collections.abc import Sequence

from paircard.plan import Cell
from paircard.report.opening.brevity import word_count
from paircard.report.phrases import a_second
from paircard.verdict import Card, CellResult, SwitchPoint

# Cells that would take more words to name are counted. The grid shows which they are.
_MOST_WORDS = 18


def load_in_words(point: SwitchPoint) -> str:
    if point.rate:
        return _requests_a_second([point.rate])
    return _concurrent_requests([point.concurrency])


def where(card: Card, cells: Sequence[CellResult]) -> str:
    """Such as "at 1 and 8 concurrent requests". Workloads are named unless all share the same loads."""
    workloads = dict.fromkeys(cell.workload for cell in cells)
    workloads_by_loads: dict[str, list[str]] = {}
    for workload in workloads:
        loads = _at_loads([Cell.of(cell) for cell in cells if cell.workload == workload])
        workloads_by_loads.setdefault(loads, []).append(workload)
    if len(workloads_by_loads) == 1 and workloads.keys() == {cell.workload for cell in card.cells}:
        (text,) = workloads_by_loads
    else:
        text = ", and ".join(f"for {names(members)} {loads}" for loads, members in workloads_by_loads.items())
    if word_count(text) <= _MOST_WORDS:
        return text
    return "in every cell" if len(cells) == len(card.cells) else f"in {len(cells)} of {len(card.cells)} cells"


def _at_loads(cells: Sequence[Cell]) -> str:
    phrases = []
    if concurrencies := sorted(cell.size for cell in cells if not cell.rate):
        phrases.append(f"at {_concurrent_requests(concurrencies)}")
    if rates := sorted({cell.size for cell in cells if cell.rate}):
        phrases.append(f"at {_requests_a_second(rates)}")
    return " and ".join(phrases)


def _concurrent_requests(counts: Sequence[float]) -> str:
    noun = "request" if list(counts) == [1] else "requests"
    return f"{listed([f'{count:g}' for count in counts])} concurrent {noun}"


def _requests_a_second(rates: Sequence[float]) -> str:
    return a_second(listed([f"{rate:g}" for rate in rates]))


def names(texts: Sequence[str]) -> str:
    return listed(list(map(repr, texts)))


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
