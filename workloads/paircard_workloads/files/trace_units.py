"""What a trace does not state: the unit of its times, and the tokens in one of its blocks.

Mooncake and AIPerf write `timestamp` in ms, while Qwen's Bailian traces, GuideLLM and `vllm bench` write
seconds, all beside the same `input_length` and `output_length`. Their blocks have 512, 16 or 64 tokens.
"""

import math
from collections.abc import Sequence

from paircard_loadgen import InputError
from paircard_workloads.files.arrivals import Arrival

SECONDS_PER_UNIT = {"days": 86400.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
MOONCAKE_BLOCK_TOKENS = 512
_BAILIAN_BLOCK_TOKENS = 16
_BLOCK_SIZES = [1 << power for power in range(15)]
# A size must fit this share of the rows. A few may have been cut after their blocks were hashed.
_FITTING_SHARE = 0.9
# These are the years 2014 and 2049, in seconds since 1970.
_EARLIEST_EPOCH_S = 1.4e9
_LATEST_EPOCH_S = 2.5e9
# These are the same years as a spreadsheet keeps a date, in days since 1900.
_EARLIEST_SPREADSHEET_DAY = 41_700
_LATEST_SPREADSHEET_DAY = 54_500
# Nobody traces one service at under a request a minute, or at over 10,000 a second.
_LONGEST_GAP_S = 60
_SHORTEST_GAP_S = 1e-4
# With the whole numbers and the blocks of Mooncake's own traces, a shorter gap rules out seconds.
_LONGEST_MOONCAKE_GAP_S = 10


def infer_block_tokens(sample: Sequence[Arrival]) -> int | None:
    """The size at which the rows have as many ids as blocks, with or without the last, partial block."""
    counts = [
        (row.prompt_tokens, len(row.block_ids)) for row in sample if row.block_ids and row.prompt_tokens
    ]
    if not counts:
        return None

    def fitting_rows(size: int) -> int:
        return sum(abs(ids - tokens / size) < 1 for tokens, ids in counts)

    def preference(size: int) -> tuple[int, bool, int]:
        """A tie goes to Mooncake's size, and then to the size at which partial blocks have ids."""
        rows_with_partial_block = sum(ids == math.ceil(tokens / size) for tokens, ids in counts)
        return fitting_rows(size), size == MOONCAKE_BLOCK_TOKENS, rows_with_partial_block

    best = max(_BLOCK_SIZES, key=preference)
    if fitting_rows(best) >= _FITTING_SHARE * len(counts):
        return best
    if sample[0].layout == "bailian":
        return _BAILIAN_BLOCK_TOKENS
    tokens_per_id = sum(tokens for tokens, _ in counts) / sum(ids for _, ids in counts)
    raise InputError(
        f"its hash_ids do not tell how many tokens a block has: its first rows have {tokens_per_id:,.0f} for "
        "each id, and no usual size fits them. Set workload.trace_block or --trace-block; Mooncake's is 512."
    )


def epoch_unit(time: float) -> str | None:
    """The unit in which that is a time since 1970, if there is one."""
    for unit in ("s", "ms", "µs", "ns"):
        if _EARLIEST_EPOCH_S < time * SECONDS_PER_UNIT[unit] < _LATEST_EPOCH_S:
            return unit
    return None


def infer_time_unit(sample: Sequence[Arrival], block_tokens: int | None) -> str:
    """Returns a key of SECONDS_PER_UNIT for times that are numbers. docs/logs.md has these rules."""
    first = sample[0]
    if first.time < sample[-1].time and (unit := epoch_unit(first.time)):
        return unit
    return unit_by_gaps(
        first.time,
        sample[-1].time,
        len(sample),
        usually_seconds=first.layout in ("bailian", "burstgpt"),
        like_mooncake=block_tokens == MOONCAKE_BLOCK_TOKENS and all(row.time.is_integer() for row in sample),
    )


def unit_by_gaps(
    first: float, last: float, rows: int, usually_seconds: bool = False, like_mooncake: bool = False
) -> str:
    """For times that do not count from 1970."""
    if first == last:
        return "s"
    mean_gap = (last - first) / (rows - 1)
    may_be_a_day = _EARLIEST_SPREADSHEET_DAY < first < _LATEST_SPREADSHEET_DAY
    if may_be_a_day and mean_gap * SECONDS_PER_UNIT["days"] < _LONGEST_GAP_S:
        return "days"
    if usually_seconds or mean_gap * SECONDS_PER_UNIT["ms"] < _SHORTEST_GAP_S:
        return "s"
    if mean_gap > (_LONGEST_MOONCAKE_GAP_S if like_mooncake else _LONGEST_GAP_S):
        return "ms"
    raise InputError(
        f"its timestamps may be seconds, which gives {1 / mean_gap:,.4g} requests a second, or ms, which "
        f"gives {1e3 / mean_gap:,.0f}. Set workload.trace_unit or --trace-unit to s or ms."
    )
