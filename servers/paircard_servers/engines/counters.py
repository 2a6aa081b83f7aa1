"""The engine's Prometheus counters, and the settings that its metrics show."""

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers.engines.known import ENGINES
from paircard_servers.facts import Config, Snapshot

_NAMES = {name: neutral for engine in ENGINES for name, neutral in engine.counters.items()}
_COUNTING = tuple(filter(None, (engine.draft_counting_prefix for engine in ENGINES)))
# Beyond it a float no longer counts by ones.
_LARGEST = 2**53


def parse_snapshot(text: str) -> Snapshot:
    """From the text of /metrics."""
    from prometheus_client.parser import text_string_to_metric_families

    lines = text.splitlines()
    counters: dict[str, dict[str, float]] = {}
    absurd = False
    wanted = "".join(f"{line}\n" for line in lines if line.startswith(tuple(_NAMES)))
    for family in text_string_to_metric_families(wanted):
        for name, labels, value, *_ in family.samples:
            if name in _NAMES and not 0 <= value < _LARGEST:
                absurd = True
            elif name in _NAMES:
                key = _NAMES[name] + (f"/{int(labels['position'])}" if "position" in labels else "")
                series = counters.setdefault(key, {})
                process = labels.get("engine", "0")
                series[process] = series.get(process, 0) + value
    if "checked" in counters:
        # Adaptive verification drops some drafted tokens unchecked. They were not rejected.
        counters["draft_tokens"] = counters.pop("checked")
    kv_tokens = next(filter(None, (engine.kv_tokens(text) for engine in ENGINES)), None)
    return Snapshot(any(line.startswith(_COUNTING) for line in lines), counters, kv_tokens, absurd)


def metrics_text(endpoint: Endpoint, timeout_s: float = 10) -> str | None:
    try:
        status, body = endpoint.get("/metrics", timeout_s)
    except MeasureError:
        return None
    return body.decode(errors="replace") if status == 200 else None


def final_metrics(endpoint: Endpoint) -> str:
    """The engine's own lines of /metrics, without the histograms' buckets."""
    lines = (metrics_text(endpoint) or "").splitlines()
    return "".join(f"{line}\n" for line in lines if line.startswith(_COUNTING) and "_bucket{" not in line)


def settings_in_metrics(endpoint: Endpoint) -> Config:
    """A server that hides its configuration may still show some of it here."""
    text = metrics_text(endpoint) or ""
    return {name: value for engine in ENGINES for name, value in engine.settings_in_metrics(text).items()}


def snapshot(endpoint: Endpoint) -> Snapshot | None:
    text = metrics_text(endpoint)
    try:
        return None if text is None else parse_snapshot(text)
    except (ValueError, OverflowError):
        return None
