"""The requests of a log that a study plays. Only these are kept in memory."""

import dataclasses
import functools
import hashlib
import itertools
import math
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from paircard_loadgen import InputError, Request
from paircard_workloads.files import limits
from paircard_workloads.files.fields import ReadContext
from paircard_workloads.files.logs.call import Outcome, unplayable
from paircard_workloads.files.logs.index import LogIndex
from paircard_workloads.files.logs.reading import Repeats, left_out_sentence, no_requests, request_of
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.reader import PromptFile, collect

# So many requests around the stretches are kept for warm-ups, lead-ins and the comparison of answers.
_SPARE_REQUESTS = 256
# A load that sends nothing for longer than this may seem to hang.
_LONG_PAUSE_S = 60


class Excerpt(NamedTuple):
    """Requests in the order of their times: those of the stretches, with spare ones around them."""

    content: PromptFile
    # Of each row, after the log's earliest.
    seconds: Sequence[float]
    # The rows of the stretches.
    played: range


class _Logged(NamedTuple):
    # Its place in the LogIndex.
    call_index: int
    place: str
    request: Request


@functools.lru_cache(maxsize=2)
def read_excerpt(log_index: LogIndex, start_s: float, count: int, row_sampling: bool) -> Excerpt:
    """The first `count` requests from that time on, or as many as there are."""
    limits.check(count, limits.ROWS, "requests in its stretches")
    context = ReadContext(row_sampling=row_sampling)
    first = log_index.answered_before(start_s)
    earlier = min(first, _SPARE_REQUESTS)
    wanted = count + _SPARE_REQUESTS - earlier
    reader = _Reader(log_index, context)
    end = first + wanted
    reader.read(first - earlier, end)
    # That a call has no prompt shows only now, so further ones are read in its place.
    further = _SPARE_REQUESTS
    while end < len(log_index.answered) and (missing := count - reader.count_from(start_s)) > 0:
        further = 2 * max(further, missing)
        reader.read(end, end + further)
        end += further
    begin = len(reader.requests) - reader.count_from(start_s)
    kept = reader.requests[: begin + wanted]
    played = range(begin, min(begin + count, len(kept)))

    # The rows after the last request count only if the stretches reach the log's end.
    reaches_end = played.stop == len(reader.requests) and end >= len(log_index.answered)
    last_s = math.inf if reaches_end else log_index.seconds[kept[played[-1]].call_index]
    counts = log_index.outcomes_between(start_s, last_s)
    counts.update(outcome for time_s, outcome in reader.dropped if start_s <= time_s <= last_s)
    if not played:
        raise no_requests(log_index.log, counts)
    seconds = array("d", (log_index.seconds[logged.call_index] for logged in kept))
    late = sum(bool(log_index.is_late[kept[row].call_index]) for row in played)
    notes = context.notes
    notes.without_prompt = unplayable(counts)
    for sentence in (*log_index.notes, *_sentences(counts, late, seconds[played.start : played.stop])):
        notes.say(sentence)
    content = collect(((logged.place, logged.request) for logged in kept), notes, is_log=True, played=played)
    times = array("d", (round(time_s - seconds[0], 6) for time_s in seconds))
    sha256 = hashlib.sha256(content.sha256.encode() + times.tobytes()).hexdigest()
    return Excerpt(dataclasses.replace(content, sha256=sha256), seconds, played)


def _sentences(counts: Counter[Outcome], late: int, seconds: Sequence[float]) -> list[str]:
    sentences = [
        f"{len(seconds):,} requests were taken, from {seconds[0]:,.1f} to {seconds[-1]:,.1f} s after its "
        "earliest row.",
        left_out_sentence(counts),
    ]
    if late:
        sentences.append(f"{late:,} of them stood out of order, and are sent at their own times.")
    pause_s = max((later - earlier for earlier, later in itertools.pairwise(seconds)), default=0)
    if pause_s > _LONG_PAUSE_S:
        sentences.append(
            f"The longest pause between them is {pause_s:,.0f} s. A stretch waits its pauses out."
        )
    if len(set(seconds)) < len(seconds) and all(time_s.is_integer() for time_s in seconds):
        sentences.append("Its times are whole seconds, so the requests of one second are sent at once.")
    return sentences


class _Reader:
    def __init__(self, log_index: LogIndex, context: ReadContext) -> None:
        self._index = log_index
        self._context = context
        self._repeats = Repeats()
        self._characters = 0
        self.requests: list[_Logged] = []
        # The time of each answered call that is not played, and the reason.
        self.dropped: list[tuple[float, Outcome]] = []

    def count_from(self, start_s: float) -> int:
        return sum(bool(self._index.seconds[logged.call_index] >= start_s) for logged in self.requests)

    def read(self, first: int, end: int) -> None:
        """Reads those of the answered calls, in one pass through the file."""
        log_index = self._index
        indices = log_index.answered[first:end]
        positions = zip(
            log_index.rows[indices].tolist(), log_index.within_rows[indices].tolist(), strict=True
        )
        unread = dict(zip(positions, indices.tolist(), strict=True))
        found: dict[int, tuple[str, Any, Request | None]] = {}
        for placed in log_index.log.calls(Notes(), only_rows={row for row, _ in unread}):
            if (index := unread.pop((placed.row, placed.within_row), None)) is not None:
                request = request_of(placed, 0, self._context)
                found[index] = (placed.place, placed.call.id, request)
                self._characters += len(request.plain_text) if request else 0
                limits.check(self._characters, limits.FILE_BYTES, "characters in its stretches")
            if not unread:
                break
        if unread:
            raise InputError("it has changed while it was being read. Play a copy of it.")
        for index, (place, call_id, request) in sorted(found.items()):
            if request is None:
                self.dropped.append((log_index.seconds[index], Outcome.NO_PROMPT))
            elif self._repeats.has_seen(call_id, request):
                self.dropped.append((log_index.seconds[index], Outcome.REPEATED))
            else:
                self.requests.append(_Logged(index, place, request))
