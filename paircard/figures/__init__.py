"""The one definition of each measure, for cards, benches, charts, comparisons and the API alike."""

from paircard.evidence import succeeded
from paircard.figures.capacity.of_arms import (
    Capacity,
    capacities,
    concurrency_probes,
    rate_capacity,
    rate_search_of,
)
from paircard.figures.capacity.of_arms import searched
from paircard.figures.capacity.rate_interval import DEVIATIONS
from paircard.figures.cell_data import ARMS, CellData, ReplyPair, prompts_keep_their_luck, reply_pairs
from paircard.figures.client import ClientLoad, client_load, client_was_bound
from paircard.figures.capacity.concurrency_search import Probe, next_concurrency
from paircard.figures.counters import counted_less, counted_more, reported_counters
from paircard.figures.drafts import Acceptance
from paircard.figures.flow import Output, first_output_s, output_of, peak_in_flight
from paircard.figures.goodput import kept_to, shares_kept
from paircard.figures.groups import GroupFigures
from paircard.figures.intervals import FEWEST_BLOCKS, blocks, judged_figures, judged_values, main_figures
from paircard.figures.measures import CACHED_SHARE, COMPARED, JUDGED, LATENCY, MEASURES, OUTPUT_LENGTH
from paircard.figures.measures import PROMPT_LENGTH, REQUEST_RATE, THROUGHPUT, TPOT, TTFT, WAITS, Measure
from paircard.figures.measures import ACCEPTANCE, STEADY_THROUGHPUT, TOKENS_PER_STEP, latency_of, ttft_of
from paircard.figures.measures import capitalised
from paircard.figures.rounds import Paired, PairFigure, Ratio, RoundFigures, latency_speedup, latency_tail
from paircard.figures.rounds import length_ratio, pooled, pooled_without_each, throughput_ratio, ttft_ratio
from paircard.figures.rounds import ttft_tail
from paircard.figures.sample import PerReply, Sample
from paircard.figures.capacity.sizing import Size, arm_sizes
from paircard.figures.spread import Spread
from paircard.figures.tokens import cached_share, throughput_of, tokens_seen, total_tokens
from paircard.figures.summary import CellSummary, Summary, make_summary
from paircard.figures.sweep import MOST_FAILED, Sweep, further_cells
from paircard.figures.timeline import Timeline

__all__ = [
    "ACCEPTANCE", "ARMS", "CACHED_SHARE", "COMPARED", "DEVIATIONS", "FEWEST_BLOCKS", "JUDGED", "LATENCY",
    "MEASURES", "MOST_FAILED", "OUTPUT_LENGTH", "PROMPT_LENGTH", "REQUEST_RATE", "STEADY_THROUGHPUT",
    "THROUGHPUT", "TOKENS_PER_STEP", "TPOT", "TTFT", "WAITS", "Acceptance", "Capacity", "CellData",
    "CellSummary", "ClientLoad", "GroupFigures", "Measure", "Output", "PairFigure", "Paired", "PerReply",
    "Probe", "Ratio", "ReplyPair", "RoundFigures", "Sample", "Size", "Spread", "Summary", "Sweep", "Timeline",
    "arm_sizes", "blocks", "cached_share", "capacities", "capitalised", "client_load", "client_was_bound",
    "concurrency_probes", "counted_less", "counted_more", "first_output_s", "further_cells", "judged_figures",
    "judged_values", "kept_to", "latency_of", "latency_speedup", "latency_tail", "length_ratio",
    "main_figures", "make_summary", "next_concurrency", "output_of", "peak_in_flight", "pooled",
    "pooled_without_each", "prompts_keep_their_luck", "rate_capacity", "rate_search_of", "reply_pairs",
    "reported_counters", "searched", "shares_kept", "succeeded", "throughput_of", "throughput_ratio",
    "tokens_seen", "total_tokens", "ttft_of", "ttft_ratio", "ttft_tail",
]  # fmt: skip
