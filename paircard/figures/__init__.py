"""The one definition of each measure, for cards, benches, charts, comparisons and the API alike."""

from paircard.figures.capacity import Capacity, Probe, capacities, next_level, probe_cell, probe_requests
from paircard.figures.cell_data import (
    CellData,
    Paired,
    Ratio,
    ReplyPair,
    RoundFigures,
    latency_speedup,
    length_ratio,
    reply_pairs,
    succeeded,
    throughput_ratio,
    total_tokens,
    ttft_ratio,
)
from paircard.figures.client import ClientLoad, client_load
from paircard.figures.flow import peak_in_flight
from paircard.figures.summary import CellSummary, Spread, Summary, bench_cells, pair_cells

__all__ = [
    "Capacity", "CellData", "CellSummary", "ClientLoad", "Paired", "Probe", "Ratio", "ReplyPair",
    "RoundFigures", "Spread", "Summary", "bench_cells", "capacities", "client_load", "latency_speedup",
    "length_ratio", "next_level", "pair_cells", "peak_in_flight", "probe_cell", "probe_requests",
    "reply_pairs", "succeeded", "throughput_ratio", "total_tokens", "ttft_ratio",
]  # fmt: skip
