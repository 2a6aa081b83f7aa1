"""Where speculation pays, in a line."""

from collections.abc import Sequence
from itertools import groupby

from paircard.evidence import Finding
from paircard.plan import Cell
from paircard.verdict.cell_result import CellResult

_CRITERIA = {
    "latency": "latency",
    "ttft": "TTFT",
    "throughput": "throughput",
    "p99_latency": "p99 latency",
    "p99_ttft": "p99 TTFT",
}


def _by_workload(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    grouped = groupby(cells, lambda cell: cell.workload + (" by rate" if cell.rate else ""))
    return {name: sorted(members, key=lambda cell: Cell.of(cell).size) for name, members in grouped}


def _failed_gate(cell: CellResult, shared: Sequence[Finding]) -> str | None:
    """A gate that keeps the cell's speed from meaning anything."""
    codes = [f.code for f in (*shared, *cell.findings) if f.status == cell.verdict]
    return next((code for code in codes if code not in (*_CRITERIA, "undecided")), None)


def _phrase(cell: CellResult, shared: Sequence[Finding]) -> str:
    speedup, at = cell.latency_speedup, f"at {Cell.of(cell).level}"
    if gate := _failed_gate(cell, shared):
        return f"{'rejected' if cell.verdict == 'reject' else 'not judged'} {at} ({gate})"
    if cell.verdict == "inconclusive" or not (speedup.value and speedup.low and speedup.high):
        return f"undecided {at}"
    if speedup.high < 1:
        return f"{1 / speedup.value:.2f}x slower {at}"
    failed = [_CRITERIA[f.code] for f in cell.findings if f.status == "reject"]
    if "latency" in failed:
        return f"no worthwhile gain {at}"
    gain = f"{speedup.value:.2f}x faster" if speedup.low > 1 else "no clear change"
    return f"{gain} {at}" + (f" but fails on {' and '.join(failed)}" if failed else "")


def headline(cells: Sequence[CellResult], shared: Sequence[Finding]) -> str:
    if not cells:
        return "The pair failed its checks, so nothing was launched."
    lines = [
        f"{name}: {', '.join(_phrase(cell, shared) for cell in members)}"
        for name, members in _by_workload(cells).items()
    ]
    return f"{'; '.join(lines)}."


def gain_ranges(cells: Sequence[CellResult], shared: Sequence[Finding]) -> dict[str, str]:
    return {name: _gain_range(members, shared) for name, members in _by_workload(cells).items()}


def _gain_range(cells: list[CellResult], shared: Sequence[Finding]) -> str:
    winners = [Cell.of(cell) for cell in cells if cell.verdict == "accept"]
    losers = [Cell.of(cell) for cell in cells if cell.verdict == "reject" and not _failed_gate(cell, shared)]
    if not winners:
        found = "There is no gain" if len(losers) == len(cells) else "No gain was shown"
        return f"{found} at any tested {'rate' if cells[0].rate else 'concurrency'}."
    holds, last = f"The gain holds at {', '.join(cell.level for cell in winners)}", winners[-1]
    if later := [cell for cell in losers if cell.size > last.size]:
        return f"{holds} and ends between {last.level} and {later[0].level}."
    return f"{holds}; where it ends above {last.level} was not found."
