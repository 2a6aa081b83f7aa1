"""Waiting for servers to start, and saying what they are doing meanwhile."""

import time
from collections.abc import Iterator, Sequence

from paircard.measure.launching.running import Running
from paircard.progress import Progress, events
from paircard_loadgen import Endpoint, MeasureError

# A stage that lasts is reported again this often, with the log's last line.
_REPEAT_S = 30
_POLL_S = 0.2


def as_they_are_ready(servers: Sequence[Running], timeout_s: float, progress: Progress) -> Iterator[Running]:
    waiting = {server.process.name for server in servers}
    # The stage that was last reported for each server, and when.
    reported = {server.process.name: (server.engine.stage(""), 0.0) for server in servers}
    for server in servers:
        progress(events.ServerStarting(server.process.name, server.process.log_path))
    while waiting:
        time.sleep(_POLL_S)
        # Every one is asked each time, so that a death is reported while its neighbour still starts.
        for server in servers:
            name = server.process.name
            if name not in waiting:
                server.process.check_alive("did not start")
                continue
            is_ready = server.process.is_ready(timeout_s)
            elapsed_s = server.process.age_s
            log = server.process.log()
            stage = server.engine.stage(log)
            last_stage, reported_at_s = reported[name]
            if is_ready:
                _require_closed(server)
                waiting.remove(name)
                server.start_s = round(elapsed_s, 1)
                progress(events.ServerReady(name, elapsed_s))
                yield server
            elif stage != last_stage or elapsed_s > reported_at_s + _REPEAT_S:
                lines = log.strip().splitlines() if stage == last_stage else []
                last_line = lines[-1].strip()[:160] if lines else None
                progress(events.ServerStage(name, elapsed_s, stage, last_line))
                reported[name] = stage, elapsed_s


def _require_closed(server: Running) -> None:
    if route := server.engine.open_route(Endpoint(server.process.endpoint.url)):
        raise MeasureError(
            f"The {server.process.name} server does not refuse {route} to a caller without this run's "
            f"secret, so any local user could drive it. Use a {server.engine.name} that runs middleware, or "
            f"start the servers yourself and attach to them. Full log: {server.process.log_path}"
        )
