"""What a trace does not state: the unit of its times, and the tokens in one of its blocks.

Mooncake and AIPerf write `timestamp` in ms, while Qwen's Bailian traces, GuideLLM and `vllm bench` write
seconds, all beside the same `input_length` and `output_length`. Their blocks have 512, 16 or 64 tokens.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from paircard_loadgen import InputError

Layout = Literal["mooncake", "bailian", "azure", "burstgpt"]
# The seconds in each unit.
UNITS = {"days": 86400.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
MOONCAKE_BLOCK, _BAILIAN_BLOCK = 512, 16
_BLOCK_SIZES = [1 << power for power in range(15)]
# A few rows may have been cut after their blocks were hashed.
_FITTING_SHARE = 0.9
# The years 2014 to 2049, in seconds since 1970.
_EPOCH_FROM, _EPOCH_TO = 1.4e9, 2.5e9
# The same years as a spreadsheet keeps a date, in days since 1900.
_SPREADSHEET_FROM, _SPREADSHEET_TO = 41_700, 54_500
# Nobody traces one service at under a request a minute, or at over 10,000 a second.
_LONGEST_GAP_S, _SHORTEST_GAP_S = 60, 1e-4
# With the whole numbers and the blocks of Mooncake's own traces, less is needed to rule out seconds.
_LONGEST_MOONCAKE_GAP_S = 10


class Arrival(NamedTuple):
    # In the file's unit, or for a date, in seconds.
    time: float
    is_date: bool
    prompt_tokens: int
    output_tokens: int
    blocks: list[int]
    layout: Layout


def block_tokens(sample: Sequence[Arrival]) -> int | None:
    """The size at which the rows have as many ids as blocks, with or without the last, partial one."""
    rows = [(row.prompt_tokens, len(row.blocks)) for row in sample if row.blocks and row.prompt_tokens]
    if not rows:
        return None

    def fit(size: int) -> tuple[int, bool, int]:
        fitting = sum(abs(ids - tokens / size) < 1 for tokens, ids in rows)
        with_last_block = sum(ids == math.ceil(tokens / size) for tokens, ids in rows)
        return fitting, size == MOONCAKE_BLOCK, with_last_block

    best = max(_BLOCK_SIZES, key=fit)
    if fit(best)[0] >= _FITTING_SHARE * len(rows):
        return best
    if sample[0].layout == "bailian":
        return _BAILIAN_BLOCK
    tokens, ids = map(sum, zip(*rows, strict=True))
    raise InputError(
        f"its hash_ids do not tell how many tokens a block has: its first rows have {tokens / ids:,.0f} for "
        "each id, and no usual size fits them. Set workload.trace_block or --trace-block; Mooncake's is 512."
    )


def time_unit(sample: Sequence[Arrival], block: int | None) -> str:
    """A key of UNITS, from the first rows."""
    first, span = sample[0], sample[-1].time - sample[0].time
    if first.is_date or not span:
        return "s"
    for unit in ("s", "ms", "µs", "ns"):
        if _EPOCH_FROM < first.time * UNITS[unit] < _EPOCH_TO:
            return unit
    gap = span / (len(sample) - 1)
    if _SPREADSHEET_FROM < first.time < _SPREADSHEET_TO and gap * UNITS["days"] < _LONGEST_GAP_S:
        return "days"
    if first.layout in ("bailian", "burstgpt") or gap * UNITS["ms"] < _SHORTEST_GAP_S:
        return "s"
    like_mooncakes = block == MOONCAKE_BLOCK and all(row.time.is_integer() for row in sample)
    if gap > (_LONGEST_MOONCAKE_GAP_S if like_mooncakes else _LONGEST_GAP_S):
        return "ms"
    raise InputError(
        f"its timestamps may be seconds, which gives {1 / gap:,.4g} requests a second, or ms, which gives "
        f"{1e3 / gap:,.0f}. Set workload.trace_unit or --trace-unit to s or ms."
    )
