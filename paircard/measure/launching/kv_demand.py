"""How much KV cache a plan's heaviest load can put to use. The estimate errs on the high side."""

import heapq
import math
from collections.abc import Mapping
from statistics import fmean

from paircard.plan import HIGHEST_SWEPT, Cell, PairStudy
from paircard_workloads import Prompts, PromptSize

# Prose has about four bytes a token, and code about three. A chat template adds some tokens of its own.
_BYTES_PER_TOKEN = 3
_TEMPLATE_TOKENS = 64
# A server that is slower than this, to the first token and for each further one, is taken to be overloaded.
_SLOW_START_S = 10
_SLOW_TOKEN_S = 0.1
# Beside its judged requests a steady load has a lead-in and a tail, of about so many for each slot.
_PADDING_PER_SLOT = 3


def kv_demand(study: PairStudy, prompts: Mapping[str, Prompts], most_running: int) -> float:
    """In tokens. With at least so many, an arm behaves as it would with any more.

    `most_running` is the number of requests that the server works on at once.
    """
    if study.criteria.min_kv_capacity_ratio is not None:
        return math.inf  # The capacity itself is judged.
    return max(_workload_demand(study, workload, most_running) for workload in prompts.values())


def _workload_demand(study: PairStudy, workload: Prompts, most_running: int) -> float:
    loads = [
        (cell, study.traffic.requests_per_round(cell))
        for cell in study.traffic.cells
        if cell.workload == workload.name
    ]
    if study.traffic.load.sweep:  # It ends at the latest where the server takes no more at once.
        highest = Cell(workload.name, min(most_running, HIGHEST_SWEPT))
        loads.append((highest, study.traffic.usual_requests(highest)))
    if search := study.traffic.search_limits:
        highest = Cell(workload.name, math.floor(search.search_max))
        if search.search == "rate":
            highest = Cell(workload.name, None, search.search_max)
        loads.append((highest, study.traffic.usual_requests(highest, searching=True)))
    lengths_by_part = [_request_tokens(part) for part in workload.parts]
    longest_answer = max(part.longest_answer for part in workload.parts)
    demand = 0.0
    for cell, requests in loads:
        # Little's law: the requests in flight are the rate times the latency.
        slow_latency_s = _SLOW_START_S + _SLOW_TOKEN_S * longest_answer
        in_flight = cell.concurrency or math.ceil((cell.rate or 0) * slow_latency_s)
        running = min(in_flight, most_running)
        for lengths in lengths_by_part:
            demand = max(demand, running * fmean(heapq.nlargest(running, lengths)))
            if study.traffic.shares_prefixes(workload.name) or any(map(_may_share, workload.parts)):
                # Each load begins with an empty prefix cache, and may come back to anything that it sent.
                demand = max(demand, (requests + _PADDING_PER_SLOT * in_flight) * fmean(lengths))
    return demand


def _may_share(part: Prompts) -> bool:
    return bool(part.prefix_tokens or part.file)


def _request_tokens(part: Prompts) -> list[float]:
    """Prompt and answer: of each row of a file, or else of the longest request."""
    if tokens := part.context_tokens:
        return [tokens + (part.images.guessed_tokens if part.images else 0)]
    lengths = []
    for _, row in part.longest_rows():
        size = PromptSize.of(row)
        lengths.append(
            size.text_bytes / _BYTES_PER_TOKEN + size.image_tokens + _TEMPLATE_TOKENS + row.max_tokens
        )
    return lengths or [math.inf]
