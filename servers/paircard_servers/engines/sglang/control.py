"""The routes that make a running SGLang finish its work, forget, and sleep."""

import time

import msgspec

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers.engines.interface import get_object

# Beside the server's own wait, for the request to reach it and the reply to come back.
_REPLY_S = 30
# SGLang gives up a request two seconds after its client has hung up, if it has not noticed that before.
_GIVES_UP_S = 3.0
_POLL_S = 0.03


class _Load(msgspec.Struct):
    num_running_reqs: int = 0
    num_waiting_reqs: int = 0


def wait_until_idle(endpoint: Endpoint) -> None:
    """Its gauges lag, but this route shows at once that it has become idle."""
    deadline = time.monotonic() + _GIVES_UP_S
    while _is_busy(endpoint) and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def _is_busy(endpoint: Endpoint) -> bool:
    try:
        loads = msgspec.convert(get_object(endpoint, "/v1/loads?include=core").get("loads"), list[_Load])
    except msgspec.ValidationError:
        return False
    return any(load.num_running_reqs or load.num_waiting_reqs for load in loads)


def flush(endpoint: Endpoint, timeout_s: float) -> None:
    """Waits until the server is idle, and then empties its prefix cache and its n-gram corpus."""
    _command(endpoint, f"/flush_cache?timeout={timeout_s:.0f}", timeout_s + _REPLY_S)


def set_asleep(endpoint: Endpoint, asleep: bool, timeout_s: float) -> None:
    if asleep:
        flush(endpoint, timeout_s)  # A server that is told to sleep before it is idle dies.
    _command(endpoint, "/release_memory_occupation" if asleep else "/resume_memory_occupation", timeout_s)


def _command(endpoint: Endpoint, route: str, timeout_s: float) -> None:
    status, body = endpoint.post(route, {}, timeout_s)
    if status != 200:
        words = endpoint.redact(body[:300].decode(errors="replace")).strip()
        raise MeasureError(f"{route.partition('?')[0]} answered {status}: {words.rstrip('.')}.")
