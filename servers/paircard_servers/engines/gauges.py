"""A server's queue, KV use and preemptions, read from its /metrics while a load runs."""

import threading
import time
from statistics import fmean
from typing import Self

from paircard_loadgen import Endpoint
from paircard_servers.engines.counters import metrics_text
from paircard_servers.engines.known import ENGINES
from paircard_servers.facts import ServerState

_NAMES = {name: neutral for engine in ENGINES for name, neutral in engine.gauges.items()}
# A reading costs the server time too. So they are rare, and get rarer as a load goes on.
_PERIOD_S, _READINGS_A_PERIOD, _TIMEOUT_S = 1.0, 300, 2.0


def parse_state(text: str, at_s: float) -> ServerState | None:
    """From the text of /metrics. None if it shows none of the gauges."""
    from prometheus_client.parser import text_string_to_metric_families

    wanted = "".join(f"{line}\n" for line in text.splitlines() if line.startswith(tuple(_NAMES)))
    readings: dict[str, list[float]] = {}
    try:
        for family in text_string_to_metric_families(wanted):
            for name, _, value, *_ in family.samples:
                if name in _NAMES and 0 <= value < 2**53:
                    readings.setdefault(_NAMES[name], []).append(value)
    except (ValueError, OverflowError):
        return None
    figures = {name: (fmean if name == "kv_share" else sum)(values) for name, values in readings.items()}
    return ServerState(at_s, **figures) if figures else None


class ServerWatch:
    """Reads in a thread, and only if the server shows any of these at first. Times are monotonic."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.states: list[ServerState] = []
        self._endpoint, self._over = endpoint, threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._read()
        if self.states:
            self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._over.set()
        if self._thread.ident and not failure:
            self._thread.join()
            self._read()

    def _watch(self) -> None:
        while not self._over.wait(_PERIOD_S * (1 + len(self.states) // _READINGS_A_PERIOD)):
            self._read()

    def _read(self) -> None:
        text = metrics_text(self._endpoint, _TIMEOUT_S)
        if text and (state := parse_state(text, time.monotonic())):
            self.states.append(state)
