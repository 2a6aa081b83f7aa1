"""The one definition of each measure, for cards, benches, charts, comparisons and the API alike."""

from paircard.evidence import succeeded
from paircard.figures.capacity import Capacity, Probe, capacities, next_level
from paircard.figures.cell_data import ARMS, CellData, ReplyPair, reply_pairs
from paircard.figures.client import ClientLoad, client_load, client_was_bound
from paircard.figures.counters import counted_less, counted_more, reported_counters
from paircard.figures.flow import output_of, peak_in_flight
from paircard.figures.groups import GroupFigures
from paircard.figures.intervals import FEWEST_BLOCKS, MainFigures, blocks
from paircard.figures.measures import Spread, cached_share, kept_to, latency_of, throughput_of, tokens_seen
from paircard.figures.measures import total_tokens, ttft_of
from paircard.figures.rounds import Paired, Ratio, RoundFigures, latency_speedup, length_ratio, pooled
from paircard.figures.rounds import pooled_without_each, throughput_ratio, ttft_ratio
from paircard.figures.summary import CellSummary, Summary, make_summary
from paircard.figures.timeline import Timeline

__all__ = [
    "ARMS", "FEWEST_BLOCKS", "Capacity", "CellData", "CellSummary", "ClientLoad", "GroupFigures",
    "MainFigures", "Paired", "Probe", "Ratio", "ReplyPair", "RoundFigures", "Spread", "Summary", "Timeline",
    "blocks", "cached_share", "capacities", "client_load", "client_was_bound", "counted_less", "counted_more",
    "kept_to", "latency_of", "latency_speedup", "length_ratio", "make_summary", "next_level", "output_of",
    "peak_in_flight", "pooled", "pooled_without_each", "reply_pairs", "reported_counters", "succeeded",
    "throughput_of", "throughput_ratio", "tokens_seen", "total_tokens", "ttft_of", "ttft_ratio",
]  # fmt: skip
