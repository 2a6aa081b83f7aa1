"""Reading a stretch of a trace into compact arrays."""

import functools
import hashlib
import itertools
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.arrivals import EXPECTED_FIELDS, Arrival, read_arrivals
from paircard_workloads.files.formats.text import open_bytes
from paircard_workloads.files.notes import Notes, refusals_at
from paircard_workloads.files.trace_units import (
    MOONCAKE_BLOCK_TOKENS,
    SECONDS_PER_UNIT,
    infer_block_tokens,
    infer_time_unit,
)

# The unit and the block size are inferred from this many first rows, whichever stretch is played.
_SAMPLE_ROWS = 1000


@dataclass
class Trace:
    name: str
    block_tokens: int
    # The time of each arrival after the first one.
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    prompt_tokens: "array[int]" = field(default_factory=lambda: array("I"))
    output_tokens: "array[int]" = field(default_factory=lambda: array("I"))
    # The block ids of all rows stand in one array. Row i has those from offset i up to offset i + 1.
    _block_offsets: "array[int]" = field(default_factory=lambda: array("Q", [0]))
    _block_ids: "array[int]" = field(default_factory=lambda: array("I"))
    sha256: str = ""
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.seconds)

    def blocks(self, row: int) -> Sequence[int]:
        """The ids of the prefix-cache blocks of that row's prompt."""
        return self._block_ids[self._block_offsets[row] : self._block_offsets[row + 1]]

    def add(self, seconds: float, prompt: int, output: int, blocks: Sequence[int]) -> None:
        self.seconds.append(seconds)
        self.prompt_tokens.append(prompt)
        self.output_tokens.append(output)
        self._block_ids.extend(blocks)
        self._block_offsets.append(len(self._block_ids))

    def finish(self) -> None:
        """Makes the times count from the first arrival, and computes the hash."""
        first_s = self.seconds[0]
        self.seconds = array("d", (round(time_s - first_s, 6) for time_s in self.seconds))
        digest = hashlib.sha256()
        for column in (
            self.seconds,
            self.prompt_tokens,
            self.output_tokens,
            self._block_offsets,
            self._block_ids,
        ):
            digest.update(column)
        if self._block_ids and self.block_tokens != MOONCAKE_BLOCK_TOKENS:
            digest.update(str(self.block_tokens).encode())
        self.sha256 = digest.hexdigest()


def read_trace(
    path: Path,
    start_s: float,
    length_s: float | None,
    most_rows: int | None,
    unit: str | None = None,
    block: int | None = None,
) -> Trace:
    """Reads the stretch that begins `start_s` after the file's first row.

    The `unit` of the times and the tokens in a `block` are inferred from the rows unless they are given.
    """
    with refusals_at(path):
        # Opening the file refuses a path that cannot be read.
        with open_bytes(path):
            modified_ns = path.stat().st_mtime_ns
        end_s = start_s + (length_s or math.inf)
        return _read_stretch(path, modified_ns, start_s, end_s, most_rows, unit, block)


@functools.lru_cache(maxsize=4)
def _read_stretch(
    path: Path,
    modified_ns: int,
    start_s: float,
    end_s: float,
    most_rows: int | None,
    unit: str | None,
    block: int | None,
) -> Trace:
    """`modified_ns` serves only as a key of the cache, so that a changed file is read again."""
    notes = Notes()
    arrivals = read_arrivals(path, notes)
    sample = list(itertools.islice(arrivals, _SAMPLE_ROWS))
    if not sample:
        raise InputError(f"it has no rows. {EXPECTED_FIELDS}")
    first = sample[0]
    block = block or infer_block_tokens(sample)
    if first.is_date:
        unit = "s"
    elif not unit:
        unit = infer_time_unit(_with_a_gap(sample, path), block)

    trace = Trace(name=path.name, block_tokens=block or MOONCAKE_BLOCK_TOKENS)
    first_s = first.time * SECONDS_PER_UNIT[unit]
    elapsed_s = 0.0
    empty_rows = 0
    for arrival in itertools.chain(sample, arrivals):
        time_s = arrival.time * SECONDS_PER_UNIT[unit]
        elapsed_s = time_s - first_s
        if elapsed_s >= end_s or len(trace) == most_rows:
            break
        if elapsed_s < start_s:
            continue
        if arrival.prompt_tokens and arrival.output_tokens:
            trace.add(time_s, arrival.prompt_tokens, arrival.output_tokens, arrival.block_ids)
            limits.check(len(trace), limits.TRACE_ROWS, "rows in its stretch")
        else:
            empty_rows += 1
    if len(trace) < 2 or trace.seconds[0] == trace.seconds[-1]:
        raise InputError(
            f"the stretch has no two arrivals at different times. It was read up to {elapsed_s:g} s after "
            "its first row. Choose a longer one."
        )
    trace.finish()

    if empty_rows:
        trace.notes.append(f"{empty_rows:,} rows with no tokens were skipped.")
    trace.notes.extend(notes.sentences())
    if first.layout != "burstgpt" and not first.is_date:
        blocks_read = f", and its blocks as {block} tokens" if block else ""
        trace.notes.append(f"Its times were read as {unit}{blocks_read}.")
    return trace


def _with_a_gap(sample: list[Arrival], path: Path) -> list[Arrival]:
    """The unit shows only in a gap, so a sample whose rows all have one time gets the first later row."""
    if sample[0].time != sample[-1].time:
        return sample
    later = (arrival for arrival in read_arrivals(path, Notes()) if arrival.time > sample[0].time)
    return [*sample, *itertools.islice(later, 1)]
