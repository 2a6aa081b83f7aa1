"""The engine's Prometheus counters: a snapshot, and what happened between two."""

from typing import Self

import msgspec

from paircard_loadgen import Endpoint, MeasureError

# Matched whole: each has a `_created` twin whose value is a timestamp.
_COUNTERS = {
    "vllm:spec_decode_num_drafts_total": "drafts",
    "vllm:spec_decode_num_draft_tokens_total": "draft_tokens",
    "vllm:spec_decode_num_accepted_tokens_total": "accepted",
    "vllm:spec_decode_num_accepted_tokens_per_pos_total": "accepted_at",
    "vllm:prefix_cache_queries_total": "cache_queries",
    "vllm:prefix_cache_hits_total": "cache_hits",
    "vllm:num_preemptions_total": "preemptions",
    "vllm:generation_tokens_total": "generated",
    "llamacpp:tokens_predicted_total": "generated",
}
_CACHE_INFO = "vllm:cache_config_info"
# Beyond it a float no longer counts by ones.
_LARGEST = 2**53


class Snapshot(msgspec.Struct, frozen=True):
    is_vllm: bool
    # Counter, then engine. Kept apart so that one engine's reset cannot hide in a sum.
    counters: dict[str, dict[str, float]]
    kv_tokens: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        from prometheus_client.parser import text_string_to_metric_families

        lines = text.splitlines()
        wanted = "".join(f"{line}\n" for line in lines if line.startswith((*_COUNTERS, _CACHE_INFO)))
        counters: dict[str, dict[str, float]] = {}
        kv_tokens = 0
        for family in text_string_to_metric_families(wanted):
            for name, labels, value, *_ in family.samples:
                if name == _CACHE_INFO:
                    kv_tokens += _kv_tokens(labels)
                elif name in _COUNTERS and 0 <= value < _LARGEST:
                    key = _COUNTERS[name] + (f"/{int(labels['position'])}" if "position" in labels else "")
                    series, engine = counters.setdefault(key, {}), labels.get("engine", "0")
                    series[engine] = series.get(engine, 0) + value
        return cls(any(line.startswith("vllm:") for line in lines), counters, kv_tokens or None)

    def since(self, before: Self) -> dict[str, int] | None:
        """Each counter's rise, summed over engines. None if any fell or vanished, as after a restart."""
        for name, series in before.counters.items():
            if any(self.counters.get(name, {}).get(engine, -1) < value for engine, value in series.items()):
                return None
        return {
            name: round(sum(series.values()) - sum(before.counters.get(name, {}).values()))
            for name, series in self.counters.items()
        }


def _kv_tokens(labels: dict[str, str]) -> int:
    def number(name: str) -> int:
        return int(labels[name]) if labels.get(name, "").isdecimal() else 0

    return number("kv_cache_size_tokens") or number("num_gpu_blocks") * number("block_size")


def metrics_text(endpoint: Endpoint) -> str | None:
    try:
        status, body = endpoint.get("/metrics")
    except MeasureError:
        return None
    return body.decode(errors="replace") if status == 200 else None


def snapshot(endpoint: Endpoint) -> Snapshot | None:
    text = metrics_text(endpoint)
    try:
        return None if text is None else Snapshot.parse(text)
    except (ValueError, OverflowError):
        return None
