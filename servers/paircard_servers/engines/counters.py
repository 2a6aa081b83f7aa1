"""The engine's Prometheus counters, and the settings that its metrics show."""

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers.engines.known import ENGINES
from paircard_servers.engines.samples import is_plausible, samples_of
from paircard_servers.facts import Config, Snapshot

_NEUTRAL_NAMES = {name: neutral for engine in ENGINES for name, neutral in engine.counters.items()}
_PREFIXES = tuple(filter(None, (engine.metric_prefix for engine in ENGINES)))
_DRAFT_COUNTING_PREFIXES = tuple(filter(None, (each.metric_prefix for each in ENGINES if each.counts_drafts)))


def parse_snapshot(text: str) -> Snapshot:
    """The counters in the text of /metrics."""
    counters: dict[str, dict[str, float]] = {}
    has_absurd_value = False
    for name, labels, value in samples_of(text, _NEUTRAL_NAMES):
        if not is_plausible(value):
            has_absurd_value = True
            continue
        key = _NEUTRAL_NAMES[name]
        if "position" in labels:
            key += f"/{int(labels['position'])}"
        by_process = counters.setdefault(key, {})
        process = labels.get("engine", "0")
        by_process[process] = by_process.get(process, 0) + value
    if "checked" in counters:
        # Adaptive verification drops some drafted tokens unchecked. They were not rejected.
        counters["draft_tokens"] = counters.pop("checked")
    counts_drafts = any(line.startswith(_DRAFT_COUNTING_PREFIXES) for line in text.splitlines())
    kv_tokens = next(filter(None, (engine.kv_tokens(text) for engine in ENGINES)), None)
    return Snapshot(counts_drafts, counters, kv_tokens, has_absurd_value)


def metrics_text(endpoint: Endpoint, timeout_s: float = 10) -> str | None:
    try:
        status, body = endpoint.get("/metrics", timeout_s)
    except MeasureError:
        return None
    return body.decode(errors="replace") if status == 200 else None


def final_metrics(endpoint: Endpoint) -> str:
    """The engine's own lines of /metrics, without the histograms' buckets."""
    lines = (metrics_text(endpoint) or "").splitlines()
    engine_lines = (line for line in lines if line.startswith(_PREFIXES))
    return "".join(f"{line}\n" for line in engine_lines if "_bucket{" not in line)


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
