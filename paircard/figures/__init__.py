"""The one definition of each measure, for cards, benches, charts, comparisons and the API alike."""

from paircard.figures.capacity import Capacity, Probe, capacities, next_level
from paircard.figures.cell_data import ARMS, CellData, Paired, Ratio, ReplyPair, RoundFigures, latency_speedup
from paircard.figures.cell_data import length_ratio, reply_pairs, throughput_ratio, ttft_ratio
from paircard.figures.client import ClientLoad, client_load
from paircard.figures.flow import peak_in_flight
from paircard.figures.measures import Spread, latency_of, succeeded, throughput_of, total_tokens, ttft_of
from paircard.figures.summary import CellSummary, Summary, make_summary

__all__ = [
    "ARMS", "Capacity", "CellData", "CellSummary", "ClientLoad", "Paired", "Probe", "Ratio", "ReplyPair",
    "RoundFigures", "Spread", "Summary", "capacities", "client_load", "latency_of", "latency_speedup",
    "length_ratio", "make_summary", "next_level", "peak_in_flight", "reply_pairs", "succeeded",
    "throughput_of", "throughput_ratio", "total_tokens", "ttft_of", "ttft_ratio",
]  # fmt: skip
