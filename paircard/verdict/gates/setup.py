"""Gates on how the arms were set up: as planned, alike in all else, and answering in the usual format."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import msgspec

from paircard.evidence import Arm, Evidence, Finding, Status
from paircard.plan import NO_SPECULATION
from paircard_servers import ENGINE as LLAMA
from paircard_servers import LOSSY_SAMPLERS, Config, Exchange, Pin, model_identity

# With any of these unequal, a gain cannot be laid to speculation.
_MUST_AGREE = (
    "engine version",
    "model.model",
    "model.revision",
    "model.dtype",
    "model.quantization",
    "model.enforce_eager",
    "cache.cache_dtype",
    "parallel.tensor_parallel_size",
    "parallel.pipeline_parallel_size",
    "parallel.data_parallel_size",
    "scheduler.max_num_seqs",
    "system.gpus",
    # llama.cpp's.
    "model.parameters",
    "model.weights_bytes",
    "sampling.defaults",
)


class Difference(msgspec.Struct, frozen=True):
    setting: str
    baseline: Any
    candidate: Any


def _by_launch(evidence: Evidence) -> Iterator[tuple[Arm, Arm]]:
    candidates = {arm.ready.launch: arm for arm in evidence.launches_of("candidate")}
    for baseline in evidence.launches_of("baseline"):
        if candidate := candidates.get(baseline.ready.launch):
            yield baseline, candidate


def setup_gates(evidence: Evidence) -> list[Finding]:
    findings: list[Finding] = []
    for baseline, candidate in _by_launch(evidence):
        findings += _as_planned(evidence, baseline, candidate)
        findings += _alike(evidence, baseline, candidate)
        findings += _formats(evidence, baseline, candidate)
    return list(dict.fromkeys(findings))


def differences(evidence: Evidence) -> list[Difference]:
    """Everything but the speculation itself, in any launch."""
    found: dict[str, Difference] = {}
    for baseline, candidate in _by_launch(evidence):
        for difference in _differences(baseline, candidate):
            found.setdefault(difference.setting, difference)
    return list(found.values())


def _differences(baseline: Arm, candidate: Arm) -> Iterator[Difference]:
    def settings(arm: Arm) -> Config:
        shown: Config = {"engine version": arm.ready.engine_version}
        if arm.ready.log:
            shown["model runner"] = arm.ready.log.runner
        if baseline.config and candidate.config and arm.config:
            shown |= {key: value for key, value in arm.config.items() if not key.startswith("speculative.")}
        return shown

    ours, theirs = settings(baseline), settings(candidate)
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            yield Difference(key, ours.get(key), theirs.get(key))


def lone_warnings(evidence: Evidence) -> dict[str, list[str]]:
    """Start-up warnings that only one arm logged."""
    for baseline, candidate in _by_launch(evidence):
        if (ours := baseline.ready.log) and (theirs := candidate.ready.log):
            return {
                "baseline": [text for text in ours.warnings if text not in theirs.warnings],
                "candidate": [text for text in theirs.warnings if text not in ours.warnings],
            }
    return {}


def _last_part(name: Any) -> str:
    """A model's name wherever it lies: an id, a snapshot and a folder of the same model all end alike."""
    return PurePosixPath(model_identity(str(name))[0]).name.lower()


def _model_faults(role: str, pin: Pin, planned: str | None, config: Config, prefix: str) -> Iterator[str]:
    name, commit = model_identity(str(config.get(f"{prefix}.model")))
    revision = commit or config.get(f"{prefix}.revision")
    if _last_part(name) != _last_part(pin.model):
        yield f"the {role} is {name}, not {pin.model}"
    elif planned and revision and revision not in (planned, pin.revision):
        yield f"the {role}'s revision is {revision}, not {planned}"


def _as_planned(evidence: Evidence, baseline: Arm, candidate: Arm) -> Iterator[Finding]:
    plan, pins, config = evidence.plan, evidence.header.pins, candidate.config
    if baseline.config and (method := baseline.config.get("speculative.method")):
        message = f"The baseline is configured to speculate, with {method}."
        yield Finding(
            "inconclusive", "baseline_speculated", message, "Start the baseline without speculation."
        )
    if config is None:
        message = "The candidate does not show its configuration"
        if plan.attached:
            yield Finding(
                "note", "as_declared", f"{message}: model, method and draft length are as declared."
            )
        else:
            yield Finding(
                "inconclusive", "config_unobserved", f"{message}.", "Use a vLLM that has /server_info."
            )
        return
    if config.get("engine") == LLAMA:
        message = f"The candidate serves {config.get('model.model')}. Which model that is, and the draft, "
        yield Finding("note", "as_declared", f"{message}method and draft length, are as declared.")
        return
    faults = []
    wanted = {"method": None if plan.method == NO_SPECULATION else plan.method}
    wanted |= {key: plan.speculation[key] for key in ("num_speculative_tokens",) if key in plan.speculation}
    for key, value in wanted.items():
        actual = config.get(f"speculative.{key}")
        if actual != value and not (actual == "mtp" and str(value).endswith("_mtp")):
            faults.append(f"{key} is {actual}, not {value}")
    if (way := config.get("speculative.rejection_sample_method")) in LOSSY_SAMPLERS:
        faults.append(f"rejection_sample_method '{way}' does not preserve the target's output")
    declared = {"target": plan.target.revision, "draft": plan.speculation.get("revision")}
    for role, prefix in (("target", "model"), ("draft", "speculative.draft")):
        if role in pins and f"{prefix}.model" in config:
            # What the hub calls main today says nothing about a server that someone else started.
            planned = declared[role] if plan.attached else pins[role].revision
            faults += _model_faults(role, pins[role], planned, config, prefix)
    if faults:
        message = f"The candidate does not run what was planned: {'; '.join(faults)}."
        yield Finding("reject", "config_mismatch", message, "Correct the plan or the server.")
    else:
        yield Finding("pass", "config", "The candidate's models, method and draft length are those planned.")


def _alike(evidence: Evidence, baseline: Arm, candidate: Arm) -> Iterator[Finding]:
    """Launched arms get one command, so what differs is the engine's own reaction to speculation."""
    unequal = [
        f"{d.setting} {d.baseline} / {d.candidate}"
        for d in _differences(baseline, candidate)
        if d.setting in _MUST_AGREE
        and not (d.setting == "model.model" and _last_part(d.baseline) == _last_part(d.candidate))
        and not (
            d.setting in ("engine version", "model.revision", "system.gpus")
            and not (d.baseline and d.candidate)
        )
    ]
    if unequal and evidence.plan.attached:
        message = f"The servers differ in more than speculation (baseline / candidate): {'; '.join(unequal)}."
        flags = "the draft" if (candidate.config or {}).get("engine") == LLAMA else "--speculative-config"
        yield Finding("inconclusive", "arms_differ", message, f"Start both alike but for {flags}.")


def _format_faults(exchange: Exchange) -> Iterator[str]:
    if exchange.error:
        yield f"failed ({exchange.error})"
        return
    finishes = [choice["finish_reason"] for choice in exchange.choices() if choice.get("finish_reason")]
    usages = [reply["usage"] for reply in exchange.replies if isinstance(reply.get("usage"), dict)]
    tokens = usages[-1].get("completion_tokens") if usages else None
    stops = exchange.request.get("stop", [])
    if any(stop in exchange.text() for stop in stops):
        yield "ran past its stop string"
    if stops:
        return
    for field in ("id", "object", "model"):
        if not all(field in reply for reply in exchange.replies):
            yield f"lacks the field '{field}'"
    if not exchange.text(("content", "reasoning", "reasoning_content")):
        yield "has no text"
    if finishes not in (["stop"], ["length"]):
        yield f"has finish reasons {finishes}"
    if not isinstance(tokens, int):
        yield "has no usage"
    elif tokens > (exchange.request.get("max_tokens") or exchange.request["max_completion_tokens"]):
        yield "ran past max_tokens"


def _formats(evidence: Evidence, baseline: Arm, candidate: Arm) -> Iterator[Finding]:
    ours, theirs = (
        [
            f"the {name.replace('_stop', '')} reply {fault}"
            for name, exchange in arm.exchanges.items()
            for fault in _format_faults(exchange)
        ]
        for arm in (baseline, candidate)
    )
    remedy = "See minimal.json under evidence/."
    if own := [fault for fault in theirs if fault not in ours]:
        yield Finding("reject", "reply_format", f"In the candidate only, {'; '.join(own)}.", remedy)
    elif ours:
        # A quirk that both share is the engine's, and the timed replies are checked on their own.
        status: Status = "note" if ours == theirs else "inconclusive"
        where = "both arms" if ours == theirs else "the baseline"
        yield Finding(status, "reply_format", f"In {where}, {'; '.join(ours)}.", remedy)
    else:
        message = (
            "Whole and streamed replies have the expected fields, finish reasons and usage in both arms."
        )
        yield Finding("pass", "reply_format", message)
