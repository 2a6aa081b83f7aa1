"""summary.csv: each arm's figures in each cell."""

from collections.abc import Iterator

from paircard.figures import MEASURES, CellSummary, Spread, Summary
from paircard.report.document import to_csv

# Programs may count columns, so these keep their places. The columns of any other measure follow them.
_RELEASED_ORDER = """
    arm workload concurrency requests succeeded failed output_tokens
    output_tokens_per_s total_tokens_per_s requests_per_s
    ttft_ms_mean ttft_ms_p50 ttft_ms_p90 ttft_ms_p99
    latency_ms_mean latency_ms_p50 latency_ms_p90 latency_ms_p99
    tpot_ms_mean tpot_ms_p50 tpot_ms_p90 tpot_ms_p99
    chunk_gap_ms_mean chunk_gap_ms_p50 chunk_gap_ms_p90 chunk_gap_ms_p99
    source rate achieved_rate wait_ms_p99 steady_tokens_per_s goodput_share goodput_requests_per_s
    client_bound valid
"""
# Where a column's value is in a cell's summary, if that is not simply under the column's name.
_PATHS = {
    "achieved_rate": "arrivals.achieved_per_s",
    "wait_ms_p99": "arrivals.wait_ms.p99",
    "goodput_share": "goodput.share",
    "goodput_requests_per_s": "goodput.requests_per_s",
    "client_bound": "client.bound",
}


def _measure_paths() -> Iterator[str]:
    for measure in MEASURES.values():
        if measure.in_csv and measure.is_spread:
            yield from (f"{measure.key}.{statistic}" for statistic in Spread.__struct_fields__)
        elif measure.in_csv:
            yield measure.key


def _value(cell: CellSummary, path: str) -> object:
    value: object = cell
    for name in path.split("."):
        value = None if value is None else getattr(value, name)
    return round(value, 3) if isinstance(value, float) else value


def summary_csv(summary: Summary) -> str:
    """An unknown figure is an empty field."""
    paths = {name: _PATHS.get(name, name) for name in _RELEASED_ORDER.split()}
    paths |= {path.replace(".", "_"): path for path in _measure_paths()}
    source = "SIMULATED" if summary.simulated else "measured"
    rows = [
        [source if name == "source" else _value(cell, path) for name, path in paths.items()]
        for cell in summary.cells
    ]
    return to_csv([list(paths), *rows])
