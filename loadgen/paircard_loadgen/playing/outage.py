"""Noticing during a load that the server is gone, and that sending more would measure nothing."""

from paircard_loadgen.errors import MeasureError
from paircard_loadgen.record import Record

# The server is gone once all that was sent for this long has failed, and at least this many requests.
_SILENCE_S = 3.0
_FEWEST_FAILURES = 3


class Outage:
    """A full server also refuses requests, but it still works on older ones. A dead one holds none."""

    def __init__(self, url: str, private: bool) -> None:
        self._url = url
        self._private = private
        # When each request in flight was sent, oldest first.
        self._sent_s: dict[int, float] = {}
        # These count the failures since the last sign of life, and keep the first and the last of them.
        self._failures = 0
        self._first = self._last = Record(request=0, sent_s=0.0, ended_s=0.0)

    def sent(self, request: int, now_s: float) -> None:
        self._sent_s[request] = now_s

    def ended(self, record: Record) -> None:
        self._sent_s.pop(record.request, None)
        if not record.server_failed:
            self._failures = 0
            return
        if not self._failures:
            self._first = record
        self._failures += 1
        self._last = record

    def require_server(self) -> None:
        if self._failures < _FEWEST_FAILURES:
            return
        oldest_in_flight_s = next(iter(self._sent_s.values()), self._last.ended_s)
        failing_until_s = min(self._last.ended_s, oldest_in_flight_s)
        if failing_until_s - self._first.ended_s >= _SILENCE_S:
            raise MeasureError(
                f"{self._url} stopped serving: every request failed for {_SILENCE_S:g} s "
                f"({self._last.failure(self._private)}). See the server's log, and start it again."
            )
