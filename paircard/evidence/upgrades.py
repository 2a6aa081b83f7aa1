"""The one place that knows older layouts. Their files stay as they are, and are upgraded as they are read."""

from collections.abc import Callable
from typing import Any

import msgspec

from paircard.plan import criteria_from
from paircard_loadgen import Request

# The number of the method by which results are judged.
METHOD = 4
# The last release that recomputes and resumes the results of each older method.
LAST_RELEASES = dict.fromkeys((1, 2, 3), "paircard 0.1.0 (commit 31cc758)")
_Json = dict[str, Any]
# Before method 4, every request had a seed and the run's temperature unless the plan said otherwise.
_OLD_SAMPLING = {"unseeded": False, "row_temperature": False}


def upgraded_header(header: _Json, written_plan: Callable[[], _Json]) -> _Json:
    """Its plan gets today's default for each criterion that its file does not state."""
    if header["method"] == METHOD or "shared_from" in header:  # `share` saves it upgraded.
        return header
    if bench := header.get("bench"):
        _upgrade_bench(bench)
    if plan := header.get("plan"):
        written = written_plan()
        stated = header.setdefault("stated_criteria", list(written.get("criteria", {})))
        has_ttft_limit = bool((plan.get("goodput") or {}).get("ttft_ms"))
        criteria = criteria_from({name: plan["criteria"][name] for name in stated}, has_ttft_limit)
        plan["criteria"] = msgspec.to_builtins(criteria)
        plan["sampling"] = _OLD_SAMPLING | plan["sampling"]
        header["sampling_from"] = dict.fromkeys(written.get("sampling", {}), "plan")
        header["not_recorded"] = ["served_sampling"] * ("temperature" not in header["sampling_from"])
        header["not_recorded"] += ["private_markers"] * plan["load"].get("private", False)
        header["not_recorded"] += ["shared_gpu"] * (header.get("placement") == "together")
        header["not_recorded"] += ["steady_loads"] * (header["method"] < 3)
    return header


def _upgrade_bench(bench: _Json) -> None:
    bench["settings"]["sampling"] = _OLD_SAMPLING | bench["settings"]["sampling"]
    for workload in bench.get("workloads", []):  # No output limit was drawn then.
        is_short = workload["name"] == "short" and not workload.get("file")
        if not workload.get("trace"):
            workload["max_tokens"] = workload.get("max_tokens") or (48 if is_short else 256)


def upgraded_request(request: Request, line: bytes) -> Request:
    """Before method 4, a row's only own sampling was its temperature, under a key of its own."""
    if request.sampling or b'"temperature":' not in line:
        return request
    saved = msgspec.json.decode(line, type=dict[str, msgspec.Raw])
    if "temperature" not in saved:
        return request
    return msgspec.structs.replace(request, sampling={"temperature": float(bytes(saved["temperature"]))})


def upgraded_summary(summary: _Json, card: _Json) -> _Json:
    """`card` is the saved one, and empty for a bench."""
    if summary["method"] == METHOD:
        return summary
    if summary["bench"]:
        _upgrade_bench(summary["bench"])
    for cell in summary["cells"]:
        _unknown(cell, "rate mean_prompt_tokens cached_prompts steady_tokens_per_s steady_s arrivals goodput")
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
    if card["method"] == METHOD:
        return card
    for cell in card["cells"]:
        _unknown(cell, "rate cause missable_stall_share")
        cell.setdefault("latency_ms", {})
        cell.setdefault("ttft_ms", {})
        for kind in cell["kinds"]:
            _unknown(kind, "acceptance_rate")
    later = {"advice": card["headline"], "error_rate": 0.05, "rejudged_with": [], "capacity": []}
    later |= {"criteria_declared_first": True, "measured_by_method": card["method"]}
    # The saved command lacks the user's keys and TLS, so it is not shown again.
    return later | card | {"deploy_command": None, "sampling": _OLD_SAMPLING | card["sampling"]}


def upgraded_tuning(tuning: _Json, search_method: int) -> _Json:
    if "method" in tuning:
        return tuning
    return {"method": search_method, "by_load": []} | tuning | {"command": None}


def _unknown(saved: _Json, keys: str) -> None:
    for key in keys.split():
        saved.setdefault(key, None)
