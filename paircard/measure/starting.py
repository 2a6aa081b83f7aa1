"""Waiting for servers to start, and saying what they are doing meanwhile."""

import time
from collections.abc import Callable, Sequence

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers import LAUNCHED, ServerProcess

# A stage that lasts is said again this often, with the log's last line.
_REPEAT_S, _POLL_S = 30, 0.2


def wait_until_ready(servers: Sequence[ServerProcess], timeout_s: float, say: Callable[[str], None]) -> None:
    began, waiting = time.monotonic(), list(servers)
    # What was said last of each server, and when.
    said: dict[str, tuple[str, float]] = {server.name: (LAUNCHED.stage(""), 0.0) for server in servers}
    for server in servers:
        say(f"Starting the {server.name}. Its log: {server.log_path}")
    while waiting:
        time.sleep(_POLL_S)
        # Every one is asked each time, so that a death is reported while its neighbour still starts.
        for server in servers:
            ready, elapsed = server.is_ready(timeout_s), time.monotonic() - began
            if server not in waiting:
                continue
            stage, (last, at) = LAUNCHED.stage(log := server.log()), said[server.name]
            if ready:
                _require_closed(server)
                waiting.remove(server)
                say(f"  {server.name}, {elapsed:.0f} s: ready.")
            elif stage != last or elapsed > at + _REPEAT_S:
                lines = log.strip().splitlines() if stage == last else []
                more = f' Its log ends with "{lines[-1].strip()[:160]}"' if lines else ""
                say(f"  {server.name}, {elapsed:.0f} s: {stage}.{more}")
                said[server.name] = stage, elapsed


def _require_closed(server: ServerProcess) -> None:
    if route := LAUNCHED.open_route(Endpoint(server.endpoint.url)):
        raise MeasureError(
            f"The {server.name} server does not refuse {route} to a caller without this run's secret, so "
            f"any local user could drive it. Use a {LAUNCHED.name} that runs middleware, or start the "
            f"servers yourself and attach to them. Full log: {server.log_path}"
        )
