"""When each call of a log came. One pass finds that, and keeps a few bytes of each."""

import functools
from array import array
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paircard_loadgen import InputError
from paircard_workloads.files import limits, numbers
from paircard_workloads.files.arrivals import parse_time
from paircard_workloads.files.fields import ReadContext, is_filled
from paircard_workloads.files.formats.text import open_bytes
from paircard_workloads.files.logs.call import Outcome
from paircard_workloads.files.logs.reading import LogFile, PlacedCall, no_requests, request_of
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.trace_units import SECONDS_PER_UNIT, epoch_unit, unit_by_gaps


@dataclass(frozen=True, eq=False)
class LogIndex:
    """Each array has a value for each call, in the order of their times."""

    log: LogFile
    # After the earliest call.
    seconds: NDArray[np.float64]
    outcomes: NDArray[np.uint8]
    # Where the call stands, as in a PlacedCall.
    rows: NDArray[np.uint32]
    within_rows: NDArray[np.uint32]
    # Whether a later call stands before it in the file.
    is_late: NDArray[np.bool_]
    notes: list[str]

    @functools.cached_property
    def answered(self) -> NDArray[np.intp]:
        """The indices of the calls that a model answered."""
        return np.flatnonzero(self.outcomes == Outcome.ANSWERED)

    def answered_before(self, time_s: float) -> int:
        return int(np.searchsorted(self.seconds[self.answered], time_s))

    def outcomes_between(self, start_s: float, last_s: float) -> Counter[Outcome]:
        within = self.outcomes[(self.seconds >= start_s) & (self.seconds <= last_s)]
        return Counter({outcome: int((within == outcome).sum()) for outcome in Outcome})


def read_index(log: LogFile, unit: str | None) -> LogIndex:
    # Opening the file refuses a path that cannot be read.
    with open_bytes(log.path):
        status = log.path.stat()
    return _index(log, unit, (log.path.resolve(), status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _index(log: LogFile, unit: str | None, version: object) -> LogIndex:
    """`version` serves only as a key of the cache, so that a changed file is read again."""
    notes = Notes()
    times = array("d")
    outcomes = array("B")
    rows = array("I")
    within_rows = array("I")
    clock = _Clock(unit)
    untimed: Counter[Outcome] = Counter()
    for placed in log.calls(notes):
        if not is_filled(placed.call.time):
            untimed[_outcome_without_time(placed)] += 1
            continue
        times.append(clock.read(placed))
        outcomes.append(placed.call.outcome)
        rows.append(placed.row)
        within_rows.append(placed.within_row)
        limits.check(len(times), limits.TRACE_ROWS, "rows")
    if Outcome.ANSWERED not in outcomes:
        raise no_requests(log, untimed + Counter(map(Outcome, outcomes)))
    if untimed:
        notes.say(f"{untimed.total():,} rows with neither a time nor an answered request were left out.")

    in_file_order = np.array(times)
    if not (clock.is_absolute or unit):
        unit = unit_by_gaps(min(times), max(times), len(times))
        in_file_order *= SECONDS_PER_UNIT[unit]
    if not clock.is_absolute:
        notes.say(f"Its times were read as {unit}.")
    order = np.argsort(in_file_order, kind="stable")
    return LogIndex(
        log=log,
        seconds=(in_file_order[order] - in_file_order.min()).round(6),
        outcomes=np.array(outcomes)[order],
        rows=np.array(rows)[order],
        within_rows=np.array(within_rows)[order],
        is_late=(in_file_order < np.maximum.accumulate(in_file_order))[order],
        notes=notes.sentences(),
    )


def _outcome_without_time(placed: PlacedCall) -> Outcome:
    """Only a row that would be left out anyway may have no time."""
    if placed.call.outcome or request_of(placed, 0, ReadContext()) is None:
        return placed.call.outcome or Outcome.NO_PROMPT
    raise InputError(
        f"{placed.place} has a request, and no time. If that has another name, map it as in --field "
        "timestamp=received or workload.fields. A log with no times can be a workload's file."
    )


class _Clock:
    """Reads dates and times since 1970 as seconds. So it does with other numbers, if their unit is given."""

    def __init__(self, unit: str | None) -> None:
        self._unit = unit
        self.is_absolute: bool | None = None

    def read(self, placed: PlacedCall) -> float:
        logged: Any = placed.call.time
        if isinstance(logged, str):
            logged = logged.strip('"')  # Langfuse's CSV has JSON in each cell.
        try:
            time = parse_time(logged)
        except (ValueError, TypeError, OverflowError):
            raise InputError(
                f"{placed.place}: its time is {quoted(logged)}. Write a number, or YYYY-MM-DD hh:mm:ss."
            ) from None
        own_unit = "s" if numbers.is_date(logged) else epoch_unit(time)
        is_absolute = own_unit is not None
        if self.is_absolute not in (None, is_absolute):
            raise InputError(
                f"{placed.place}: its time is {quoted(logged)}, and those before it are of another kind. "
                "Write all as dates or times since 1970, or else all from the log's start."
            )
        self.is_absolute = is_absolute
        return time * SECONDS_PER_UNIT[own_unit or self._unit or "s"]
