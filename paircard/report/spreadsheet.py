"""summary.csv: each arm's figures in each cell."""

import itertools

import msgspec

from paircard.figures import CellSummary, Spread, Summary
from paircard.report.document import to_csv

_COUNTS = "arm workload concurrency requests succeeded failed output_tokens"
_RATES = "output_tokens_per_s total_tokens_per_s requests_per_s"
_SPREADS = itertools.product(("ttft_ms", "latency_ms", "tpot_ms", "chunk_gap_ms"), Spread.__struct_fields__)
# Each column's path in a cell's summary. New columns go last, since programs may count them.
_COLUMNS = {
    **{name: name for name in f"{_COUNTS} {_RATES}".split()},
    **{f"{name}_{point}": f"{name}.{point}" for name, point in _SPREADS},
    "source": "source",
    "rate": "rate",
    "achieved_rate": "arrivals.achieved_per_s",
    "wait_ms_p99": "arrivals.wait_ms.p99",
    "steady_tokens_per_s": "steady_tokens_per_s",
    "goodput_share": "goodput.share",
    "goodput_requests_per_s": "goodput.requests_per_s",
    "client_bound": "client.bound",
    "valid": "valid",
}


def summary_csv(summary: Summary) -> str:
    """An unknown figure is an empty field."""

    def value(cell: CellSummary, path: str) -> object:
        found = msgspec.to_builtins(cell) | {"source": "SIMULATED" if summary.simulated else "measured"}
        for name in path.split("."):
            found = found and found[name]
        return round(found, 3) if isinstance(found, float) else found

    return to_csv(
        [list(_COLUMNS), *([value(cell, path) for path in _COLUMNS.values()] for cell in summary.cells)]
    )
