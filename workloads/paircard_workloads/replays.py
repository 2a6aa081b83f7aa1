"""A log's own requests at its own times: how it is cut into stretches, and which of them a load plays."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

from msgspec.structs import replace

from paircard_loadgen import Api, Arrivals, InputError, Recorded, Request, Requests
from paircard_workloads.draws import MOST_PADDING, Draw
from paircard_workloads.files.arrivals import has_lengths
from paircard_workloads.files.logs.index import LogIndex, read_index
from paircard_workloads.files.logs.reading import LogFile
from paircard_workloads.files.logs.stretches import Excerpt, read_excerpt
from paircard_workloads.files.notes import refusals_at
from paircard_workloads.files.reader import PromptFile
from paircard_workloads.sources import FileSource, sent_by

# By default a pair's stretch takes this long to play, within these numbers of requests.
_USUAL_STRETCH_S = 30
_FEWEST_REQUESTS = 8
_MOST_REQUESTS = 1000
# It is shorter if the log would otherwise not last for this many rounds.
_USUAL_ROUNDS = 6
# With fewer spare requests than this, the untimed loads use those of the stretches too.
_FEWEST_SPARE = 32


class Stretches(NamedTuple):
    """How a log is cut. Each stretch has as many requests as the first, and follows the one before."""

    size: int
    # The requests of all of them.
    total: int


@dataclass(frozen=True)
class RequestLog:
    """A log, and the settings by which it is read."""

    file: LogFile
    start_s: float
    unit: str | None
    row_sampling: bool

    def has_requests(self, may_be_filled: bool) -> bool:
        """Whether it is a log at all. If text `may_be_filled` in, a file with lengths is a trace of those."""
        if may_be_filled and any(map(has_lengths, self.file.first_rows())):
            return False
        return self.file.has_known_layout(or_any_prompt=True)

    def source(
        self, stretches: Stretches, speed: float, api: Api, most_output_tokens: int | None
    ) -> "LogSource":
        content, seconds, played = self._excerpt(stretches.total)
        if len(played) < stretches.total:
            raise InputError(f"{self.file.path} has fewer requests than when this run began. Restore it.")
        content = sent_by(api, content, self.file.path)
        return LogSource(
            name=self.file.path.name,
            content=_capped(content, most_output_tokens) if most_output_tokens else content,
            shuffled=False,
            seconds=seconds,
            played=played,
            stretch_size=stretches.size,
            speed=speed,
        )

    def _excerpt(self, count: int) -> Excerpt:
        with refusals_at(self.file.path):
            return read_excerpt(self._index(), self.start_s, count, self.row_sampling)

    def _index(self) -> LogIndex:
        log_index = read_index(self.file, self.unit)
        last_s = log_index.seconds[log_index.answered[-1]]
        if self.start_s > last_s:
            raise InputError(
                f"its last request comes {last_s:g} s after its earliest row, and so before the stretch. "
                "Begin earlier."
            )
        return log_index

    def cut(
        self, seconds: float | None, requests: int | None, speed: float, rounds: int, skip: int
    ) -> Stretches:
        """Into as many stretches as there are `rounds`, after those that hold the `skip` first requests.

        The first ends after `seconds` or `requests`. With neither, a single round has the whole log.
        """
        with refusals_at(self.file.path):
            log_index = self._index()
        end_s = self.start_s + (seconds or math.inf)
        first = log_index.answered_before(self.start_s)
        available = len(log_index.answered) - first
        size = min(log_index.answered_before(end_s) - first, requests or available)
        if rounds > 1 and not (seconds or requests):
            span_s = log_index.seconds[log_index.answered[-1]] - log_index.seconds[log_index.answered[first]]
            usual = math.ceil(available * _USUAL_STRETCH_S * speed / max(span_s, 1e-6))
            fitting = min(usual, available // min(rounds, _USUAL_ROUNDS), _MOST_REQUESTS)
            size = min(available, max(_FEWEST_REQUESTS, fitting))

        def in_whole_stretches(size: int, most: int) -> int:
            return size * min(rounds + math.ceil(skip / size), most // size)

        # Some calls may turn out to have no prompt, so the sizes are settled by the requests themselves.
        excerpt = self._excerpt(in_whole_stretches(max(size, 1), available))
        times = [excerpt.seconds[row] for row in excerpt.played[:size] if excerpt.seconds[row] < end_s]
        if len(set(times)) < 2:
            raise InputError(
                f"{self.file.path}: the stretch has no two requests at different times. Choose a longer one."
            )
        return Stretches(len(times), in_whole_stretches(len(times), len(excerpt.played)))


def _capped(content: PromptFile, limit: int) -> PromptFile:
    over = sum(content.rows[row].max_tokens > limit for row in content.played)
    changes = (
        {f"with an output limit of {limit:,} (max_tokens) in place of a higher one": over} if over else {}
    )
    rows = [replace(row, max_tokens=min(row.max_tokens, limit)) for row in content.rows]
    return dataclasses.replace(content, rows=rows, changes=content.changes | changes)


@dataclass(frozen=True, kw_only=True)
class LogSource(FileSource):
    """Request 0 is the first of the stretches. Those with negative indices came before it."""

    seconds: Sequence[float]
    played: range
    stretch_size: int
    speed: float

    def stretches(self, skip: int) -> range:
        """The index at which each begins. Those with skipped requests are left out, unless all have some."""
        starts = range(0, len(self.played), self.stretch_size)
        return starts[math.ceil(skip / self.stretch_size) :] or starts

    @property
    def kinds_cycle(self) -> int:
        return 1

    def request(self, seed: int, index: int) -> Request:
        """Past either end it goes round, with another prefix cache: a later turn holds the earlier ones."""
        lap, row = divmod(self.played.start + index, self.distinct)
        request = self.content.rows[row]
        return replace(request, cache=f"r{lap}") if lap else request

    def first_of_stretch(self, rounds_done: int, skip: int) -> int:
        """The index at which that round's stretch begins. After the last, they begin again."""
        starts = self.stretches(skip)
        return starts[rounds_done % len(starts)]

    def times(self, first: int) -> list[float]:
        """Those of the stretch that begins at that index, in the log's own seconds from its start."""
        rows = self.played[first : first + self.stretch_size]
        return [round(self.seconds[row] - self.seconds[rows[0]], 6) for row in rows]

    def mean_rate(self, rounds: int, skip: int) -> float:
        """Requests a second in so many rounds."""
        spans_s = [self.times(self.first_of_stretch(done, skip))[-1] for done in range(rounds)]
        # A stretch may be one burst, but the first is not.
        mean_span_s = fmean(spans_s) or self.times(0)[-1]
        return (self.stretch_size - 1) / mean_span_s * self.speed


@dataclass(frozen=True)
class Replay(Draw):
    """A timed load plays a stretch. Any other takes spare requests, and so leaves the stretches fresh."""

    # The source's index of the stretch's first request. It is None for an untimed load.
    stretch: int | None = None

    @classmethod
    def of(cls, draw: Draw, source: LogSource, rounds_done: int | None) -> Self:
        fields = {field.name: getattr(draw, field.name) for field in dataclasses.fields(Draw)}
        is_timed = rounds_done is not None
        return cls(
            **fields,
            stretch=source.first_of_stretch(rounds_done or 0, draw.prompts.skip) if is_timed else None,
        )

    @property
    def source(self) -> LogSource:
        assert isinstance(self.prompts.source, LogSource)
        return self.prompts.source

    def __getitem__(self, position: int) -> Request:
        if self.backwards:
            position = self.count - 1 - position
        if self.stretch is None:
            request = self._spare(position, self.first_id + position)
        else:
            request = self._request(self.stretch + position, self.first_id + position)
        return request if self.seed is None else replace(request, seed=self.seed + position)

    def arrivals(self, concurrency: int | None, usual_rate: float, seed: int) -> Arrivals:
        """A stretch keeps its times, and its lead-in has its rate. An untimed load has the `usual_rate`."""
        if self.stretch is None:
            return Arrivals(concurrency, usual_rate, seed=seed)
        seconds = self.source.times(self.stretch)
        speed = self.source.speed
        rate = (len(seconds) - 1) / seconds[-1] * speed if seconds[-1] else usual_rate
        return Recorded(concurrency, rate, seed=seed, seconds=seconds, speed=speed)

    def padding(self) -> Requests:
        return _ReplayPadding(self)

    def padding_request(self, position: int) -> Request:
        """A stretch is led in by the requests before it, which leave in the cache what it met there."""
        request_id = self.padding_id(position)
        if self.stretch is None:
            return self._spare(self.count + position, request_id)
        return self._request(self.stretch - 1 - position, request_id)

    def _request(self, index: int, request_id: int) -> Request:
        # What is skipped is skipped in whole stretches.
        return self.prompts.request(index - self.prompts.skip, request_id)

    def _spare(self, position: int, request_id: int) -> Request:
        source = self.source
        spare = source.distinct - len(source.played)
        if spare < _FEWEST_SPARE:
            spare = source.distinct
        request = self._request(
            len(source.played) - source.distinct + (self.first_index + position) % spare, request_id
        )
        return replace(request, cache=f"r{position // spare}" if position >= spare else None)


@dataclass(frozen=True)
class _ReplayPadding:
    replay: Replay

    def __len__(self) -> int:
        return MOST_PADDING

    def __getitem__(self, position: int) -> Request:
        return self.replay.padding_request(position)
