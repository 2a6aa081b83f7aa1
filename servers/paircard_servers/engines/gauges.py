"""A server's queue, KV use and preemptions, read from its /metrics while a load runs."""

import threading
import time
from statistics import fmean
from typing import Self

from paircard_loadgen import Endpoint
from paircard_servers.engines.counters import metrics_text
from paircard_servers.engines.known import ENGINES
from paircard_servers.engines.samples import is_plausible, samples_of
from paircard_servers.facts import ServerState

_NEUTRAL_NAMES = {name: neutral for engine in ENGINES for name, neutral in engine.gauges.items()}
_GAUGES_OF_HIDDEN_ZEROS = {name for each in ENGINES if each.hides_zero_preemptions for name in each.gauges}
# A reading costs the server time too. So the period grows by its first length after so many readings.
_PERIOD_S = 1.0
_READINGS_PER_PERIOD = 300
_TIMEOUT_S = 2.0


def parse_state(text: str, at_s: float) -> ServerState | None:
    """The gauges in the text of /metrics, or None if it shows none of them."""
    readings: dict[str, list[float]] = {}
    try:
        for name, _, value in samples_of(text, _NEUTRAL_NAMES):
            if is_plausible(value):
                readings.setdefault(_NEUTRAL_NAMES[name], []).append(value)
                if name in _GAUGES_OF_HIDDEN_ZEROS:
                    readings.setdefault("preemptions", [])
    except (ValueError, OverflowError):
        return None
    figures = {
        name: fmean(values) if name == "kv_share" else sum(values) for name, values in readings.items()
    }
    return ServerState(at_s, **figures) if figures else None


class ServerWatch:
    """Reads a server's gauges in a thread, if its first reading shows any. Times are monotonic."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.states: list[ServerState] = []
        self._endpoint = endpoint
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._read()
        if self.states:
            self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stopped.set()
        if self._thread.ident and not failure:
            self._thread.join()
            self._read()

    def _watch(self) -> None:
        while not self._stopped.wait(_PERIOD_S * (1 + len(self.states) // _READINGS_PER_PERIOD)):
            self._read()

    def _read(self) -> None:
        text = metrics_text(self._endpoint, _TIMEOUT_S)
        state = parse_state(text, time.monotonic()) if text else None
        if state:
            self.states.append(state)
