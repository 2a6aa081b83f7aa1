"""The one place that knows older layouts. Their files stay as they are, and are upgraded as they are read."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.evidence.versions import FORMAT
from paircard.plan import ENDPOINT, PROMPT_SHAPE, Address, Arm, BenchStudy, BenchTraffic, Plan, criteria_from
from paircard_loadgen import Request
from paircard_servers import SCHEDULE, SCHEDULE_PLACEHOLDER, Config, EngineFacts, Pin

_Json = dict[str, Any]
# In format 1, every request had a seed and the run's temperature unless the plan said otherwise.
_OLD_SAMPLING = {"unseeded": False, "row_temperature": False}
_FIELDS_OF_DIALECT_3: _Json = {
    "cache_salt": "cache_salt",
    "token_ids": "return_token_ids",
    "logprobs_by_id": "return_tokens_as_token_ids",
    "ignore_eos": "ignore_eos",
    "empty_stop": True,
    "penalties": True,
}
# The methods whose drafts do not come from the target's own checkpoint.
_DRAFTS_ELSEWHERE = (
    "ngram", "ngram_gpu", "suffix", "custom_class", "draft_model", "eagle", "eagle3", "medusa",
    "mlp_speculator", "dflash",
)  # fmt: skip


def upgraded_header(header: _Json, written_plan: Callable[[], _Json]) -> _Json:
    """`written_plan` gives the tables of the folder's plan.toml."""
    if header["format"] == FORMAT:
        return header
    if header.get("bench"):
        return header | _upgraded_bench(header["bench"]) | {"format": FORMAT}
    return header | _upgraded_pair(header, written_plan()) | {"format": FORMAT}


def _upgraded_pair(header: _Json, written: _Json) -> _Json:
    """The study gets today's default for each criterion that its plan does not state."""
    plan = header["plan"]
    stated = header.get("stated_criteria", list(written.get("criteria", {})))
    has_ttft_limit = bool((plan.get("goodput") or {}).get("ttft_ms"))
    criteria = criteria_from({name: plan["criteria"][name] for name in stated}, has_ttft_limit)
    tables = plan | {"criteria": msgspec.to_builtins(criteria), "sampling": _OLD_SAMPLING | plan["sampling"]}
    tables |= {arm: plan.get(arm) or {} for arm in ("baseline", "candidate")}
    sampling_from = dict.fromkeys(written.get("sampling", {}), "plan")
    gaps = {
        "served_sampling": "temperature" not in sampling_from,
        "private_markers": plan["load"].get("private", False),
        "shared_gpu": header.get("placement") == "together",
        "steady_loads": header["method"] < 3,
    }
    return {
        "study": msgspec.convert(tables, Plan).study(),
        "stated_criteria": stated,
        "sampling_from": sampling_from,
        "not_recorded": [name for name, is_missing in gaps.items() if is_missing],
    }


def _upgraded_bench(bench: _Json) -> _Json:
    """Format 1 saved a bench's load flattened, among its facts. This gives the `study` and the `bench`."""
    settings = _upgraded_settings(bench["settings"])
    arm = Arm(settings["model"], address=Address(bench["url"], proxy=bench.get("proxy")))
    engine = format_1_engine(bench["engine_version"], None, arm, {})
    study = BenchStudy(_bench_traffic(bench, settings), {ENDPOINT: arm})
    return {"study": study, "bench": bench | {"settings": settings, "engine": engine}}


def _bench_traffic(bench: _Json, settings: _Json) -> BenchTraffic:
    load: _Json = {key: bench[key] for key in ("timeout", "arrival", "burstiness", "private") if key in bench}
    load |= {
        "concurrency": list(filter(None, dict.fromkeys(bench["concurrency"]))),
        "rate": list(dict.fromkeys(bench.get("rates", []))),
        "api": settings["api"],
        "body": settings.get("extra") or {},
        "steady": bench.get("steady") or None,
    }
    tables = {
        "sampling": settings["sampling"],
        "load": load,
        "workload": _bench_workloads(bench),
        "goodput": bench.get("goodput"),
        "duration": bench.get("duration_s"),
        "max_rate": bench.get("max_rate"),
        "warmup": bench["warmup"],
    }
    traffic = msgspec.convert(tables, BenchTraffic)
    usual = [traffic.requests(cell, kinds_cycle=bench.get("kinds_cycle", 1)) for cell in traffic.cells]
    if bench.get("workloads") or bench["requests"] == usual:
        return traffic
    # Each cell's count was saved, and not the number that was asked for. That is the largest of them.
    asked = max(filter(None, bench["requests"]), default=None)
    return replace(traffic, workload=[replace(traffic.workload[0], requests=asked)])


def _bench_workloads(bench: _Json) -> list[_Json]:
    if not bench.get("workloads"):  # A plain workload was flattened too, and its file's name was not saved.
        shape = {key: bench[key] for key in PROMPT_SHAPE if key in bench}
        file = "FILE" if bench.get("prompts_sha256") else None
        return [shape | {"name": bench["workload"], "max_tokens": bench["max_tokens"], "file": file}]
    for workload in bench["workloads"]:
        if not (workload.get("trace") or workload.get("max_tokens")):  # No output limit was drawn then.
            is_short = workload["name"] == "short" and not workload.get("file")
            workload["max_tokens"] = 48 if is_short else 256
    return list(bench["workloads"])


@functools.cache
def _format_1_engines() -> dict[str, EngineFacts]:
    saved = Path(__file__).with_name("format_1_engines.json").read_bytes()
    return msgspec.json.decode(saved, type=dict[str, EngineFacts])


def format_1_engine(
    version: str | None, config: Config | None, arm: Arm, pins: Mapping[str, Pin]
) -> EngineFacts:
    """Format 1 saved no facts of an engine. It knew two, and what holds for them is kept beside this file."""
    speculation = dict(arm.speculation)
    memory = [speculation.get(f"suffix_decoding_{size}") for size in ("max_cached_requests", "corpus_tokens")]
    remembers = arm.speculation_method == "suffix" and 0 not in memory
    if not version and config is None:
        return EngineFacts(remembers=remembers)
    if str(version).startswith("llama.cpp"):
        return _format_1_engines()["llama.cpp"]
    if not arm.speculates:
        return _format_1_engines()["vLLM"]
    if arm.launch and "draft" in pins and pins["draft"].revision:
        speculation["revision"] = pins["draft"].revision
    drafts_from_target = arm.speculation_method not in _DRAFTS_ELSEWHERE and "model" not in speculation
    if drafts_from_target and "target" in pins and pins["target"].revision:
        speculation.setdefault("revision", pins["target"].revision)
    scheduled = json.dumps(speculation | {SCHEDULE: SCHEDULE_PLACEHOLDER})
    return replace(
        _format_1_engines()["vLLM"],
        remembers=remembers,
        deploy_words=["--speculative-config", json.dumps(speculation)],
        scheduled_deploy_words=[
            "--speculative-config",
            scheduled.replace(json.dumps(SCHEDULE_PLACEHOLDER), SCHEDULE_PLACEHOLDER),
        ],
    )


def _upgraded_settings(settings: _Json) -> _Json:
    """Format 1 saved what a server takes as a `dialect` from 0 to 3, each of which added to the one below."""
    dialect = settings["dialect"]
    extra_fields = dict(_FIELDS_OF_DIALECT_3) if dialect == 3 else {}
    if dialect >= 2:
        extra_fields["running_usage"] = "continuous_usage_stats"
    capabilities = {
        "usage": dialect >= 1,
        "extra_fields": extra_fields,
        "limit_field": settings.get("limit_field", "max_tokens"),
        "omitted": settings.get("omitted", []),
    }
    return settings | {"sampling": _OLD_SAMPLING | settings["sampling"], "capabilities": capabilities}


def upgraded_journal_line(line: bytes) -> bytes:
    """Quotes within a JSON string are escaped, so these bytes can only be keys of format 1."""
    if b'"dialect":' in line:
        with contextlib.suppress(
            ValueError, LookupError, TypeError, RecursionError
        ):  # Its reader names damage.
            entry = msgspec.json.decode(line)
            return msgspec.json.encode(entry | {"settings": _upgraded_settings(entry["settings"])})
    return line.replace(b'{"is_vllm":', b'{"counts_drafts":')


def upgraded_request(request: Request, line: bytes) -> Request:
    """In format 1, a row's only own sampling was its temperature, under a key of its own."""
    if request.sampling or b'"temperature":' not in line:
        return request
    saved = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    if "temperature" not in saved:
        return request
    return replace(request, sampling={"temperature": float(bytes(saved["temperature"]))})


def upgraded_summary(summary: _Json, card: _Json) -> _Json:
    """`card` is the saved one, and empty for a bench."""
    if summary["format"] == FORMAT:
        return summary
    if summary["bench"]:
        summary |= _upgraded_bench(summary["bench"])
    for cell in summary["cells"]:
        _unknown(cell, "rate cached_prompts steady_s arrivals goodput")
        cell.setdefault("valid", True)
        if cell["succeeded"] and cell["output_tokens"]:
            cell.setdefault("mean_output_tokens", cell["output_tokens"] / cell["succeeded"])
        cell.setdefault("peak_in_flight", cell["concurrency"])
        if cell["client"]:
            _unknown(cell["client"], "late_mean_ms late_max_ms kernel_timestamps clock_error_ms reader")
            cell["client"] = {"workers": 1, "lost_workers": 0} | cell["client"]
    _unknown(summary, "label limits")
    gpus = len(card["hardware"]["gpus"]) if card else 0
    return {"hardware": card.get("hardware", {}), "capacity": [], "gpu_count": gpus or None} | summary


def upgraded_card(card: _Json) -> _Json:
    if card["format"] == FORMAT:
        return card
    for cell in card["cells"]:
        _unknown(cell, "rate cause missable_stall_share")
        cell.setdefault("latency_ms", {})
        cell.setdefault("ttft_ms", {})
        for kind in cell["kinds"]:
            _unknown(kind, "acceptance_rate")
    renamed = {"engine version": "engine.version", "model runner": "engine.model_runner"}
    for difference in card["differences"]:
        difference["setting"] = renamed.get(difference["setting"], difference["setting"])
    later = {
        "advice": card["headline"],
        "error_rate": 0.05,
        "rejudged_with": [],
        "criteria_declared_first": True,
        "measured_by_method": card["method"],
        "self_comparison": card["speculation"]["method"] == "none",
    }
    if not later["self_comparison"]:
        later["changes"] = [{"setting": "speculation", "baseline": None, "candidate": card["speculation"]}]
    # The saved command lacks the user's keys and TLS, so it is not shown again.
    return later | card | {"deploy_command": None, "sampling": _OLD_SAMPLING | card["sampling"]}


def upgraded_tuning(tuning: _Json, search_method: int) -> _Json:
    if "method" in tuning:
        return tuning
    return {"method": search_method, "by_load": []} | tuning | {"command": None}


def _unknown(saved: _Json, keys: str) -> None:
    for key in keys.split():
        saved.setdefault(key, None)
