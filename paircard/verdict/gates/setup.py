"""Gates on how the arms were set up: as planned, alike in all else, and answering in the usual format."""

import itertools
from collections.abc import Iterator
from typing import Any

from paircard.evidence import ArmLaunch, Evidence, Finding, finding_of
from paircard.verdict.differences import unstated_differences
from paircard_servers import SCHEDULE, Config, Exchange, Pin, model_identity, same_model

# The facts of one fault among several in a finding.
_Fault = dict[str, Any]


def setup_gate(evidence: Evidence) -> list[Finding]:
    findings: list[Finding] = []
    for baseline, candidate in evidence.paired_launches():
        findings += _as_planned(evidence, baseline, candidate)
        findings += _alike(evidence, baseline, candidate)
        findings += _formats(baseline, candidate)
    return [finding for at, finding in enumerate(findings) if finding not in findings[:at]]


def hidden_baseline_gate(evidence: Evidence) -> Iterator[Finding]:
    if evidence.pair.attached and any(arm.config is None for arm in evidence.launches_of("baseline")):
        yield finding_of("note", "as_declared", case="baseline")


def engine_changes_gate(evidence: Evidence) -> Iterator[Finding]:
    """What an engine changes by itself when it is to speculate, with no more than a line in its log."""
    key, speculation = SCHEDULE, evidence.pair.candidate.speculation
    for baseline, candidate in itertools.islice(evidence.paired_launches(), 1):
        ours, theirs = ((arm.config or {}).get("model.max_model_len") for arm in (baseline, candidate))
        if isinstance(ours, int) and isinstance(theirs, int) and theirs < ours:
            yield finding_of("note", "context_reduced", baseline=ours, candidate=theirs)
        actual = (candidate.config or {}).get(f"speculative.{key}", speculation.get(key))
        if key in speculation and actual != speculation[key]:
            fault = {"case": "key", "key": key, "actual": actual, "planned": speculation[key]}
            yield finding_of("reject", "config_mismatch", faults=[fault])


def lone_warnings(evidence: Evidence) -> dict[str, list[str]]:
    """Start-up warnings that only one arm logged."""
    for baseline, candidate in evidence.paired_launches():
        if (ours := baseline.ready.log) and (theirs := candidate.ready.log):
            return {
                "baseline": [text for text in ours.warnings if text not in theirs.warnings],
                "candidate": [text for text in theirs.warnings if text not in ours.warnings],
            }
    return {}


def _model_faults(role: str, pin: Pin, planned: str | None, config: Config, prefix: str) -> Iterator[_Fault]:
    name, commit = model_identity(str(config.get(f"{prefix}.model")))
    revision = commit or config.get(f"{prefix}.revision")
    if not same_model(name, pin.model):
        yield {"case": "model", "role": role, "actual": name, "planned": pin.model}
    elif planned and revision and revision not in (planned, pin.revision):
        yield {"case": "revision", "role": role, "actual": revision, "planned": planned}


def _as_planned(evidence: Evidence, baseline: ArmLaunch, candidate: ArmLaunch) -> Iterator[Finding]:
    study, pins, config = evidence.pair, evidence.header.pins, candidate.config
    if baseline.config and (method := baseline.config.get("speculative.method")):
        yield finding_of("inconclusive", "baseline_speculated", case="configured", method=method)
    if config is None:
        yield (
            finding_of("note", "as_declared")
            if study.attached
            else finding_of("inconclusive", "config_unobserved")
        )
        return
    engine = candidate.engine
    if not engine.shows_speculation:
        yield finding_of("note", "as_declared", case="draft", model=config.get("model.model"))
        return
    faults: list[_Fault] = []
    wanted = {"method": study.candidate.speculation_method if study.candidate.speculates else None}
    wanted |= {
        key: study.candidate.speculation[key]
        for key in ("num_speculative_tokens",)
        if key in study.candidate.speculation
    }
    for key, value in wanted.items():
        actual = config.get(f"speculative.{key}")
        if actual != value and not (actual == "mtp" and str(value).endswith("_mtp")):
            faults.append({"case": "key", "key": key, "actual": actual, "planned": value})
    if (way := config.get("speculative.rejection_sample_method")) in engine.lossy_samplers:
        faults.append({"case": "lossy", "way": way})
    declared = {"target": study.candidate.revision, "draft": study.candidate.speculation.get("revision")}
    for role, prefix in (("target", "model"), ("draft", "speculative.draft")):
        if role in pins and f"{prefix}.model" in config:
            # What the hub calls main today says nothing about a server that someone else started.
            planned = declared[role] if study.attached else pins[role].revision
            faults += _model_faults(role, pins[role], planned, config, prefix)
    yield finding_of("reject", "config_mismatch", faults=faults) if faults else finding_of("pass", "config")


def _alike(evidence: Evidence, baseline: ArmLaunch, candidate: ArmLaunch) -> Iterator[Finding]:
    unstated = unstated_differences(evidence, baseline, candidate)
    if unstated:
        settings = [f"{each.setting} {each.baseline} / {each.candidate}" for each in unstated]
        case = "shown" if candidate.engine.shows_speculation else "hidden"
        yield finding_of("inconclusive", "arms_differ", case=case, settings=settings)


def _format_faults(exchange: Exchange) -> Iterator[_Fault]:
    if exchange.error:
        yield {"case": "failed", "error": exchange.error}
        return
    finishes = [choice["finish_reason"] for choice in exchange.choices() if choice.get("finish_reason")]
    usages = [reply["usage"] for reply in exchange.replies if isinstance(reply.get("usage"), dict)]
    tokens = usages[-1].get("completion_tokens") if usages else None
    stops = exchange.request.get("stop", [])
    if any(stop in exchange.text() for stop in stops):
        yield {"case": "past_stop"}
    if stops:
        return
    for name in ("id", "object", "model"):
        if not all(name in reply for reply in exchange.replies):
            yield {"case": "field", "field": name}
    if not exchange.text(("content", "reasoning", "reasoning_content")):
        yield {"case": "no_text"}
    if finishes not in (["stop"], ["length"]):
        yield {"case": "finishes", "finishes": finishes}
    if not isinstance(tokens, int):
        yield {"case": "no_usage"}
    elif tokens > (exchange.request.get("max_tokens") or exchange.request["max_completion_tokens"]):
        yield {"case": "past_max_tokens"}


def _formats(baseline: ArmLaunch, candidate: ArmLaunch) -> Iterator[Finding]:
    def faults(arm: ArmLaunch) -> list[_Fault]:
        named = ((name.removesuffix("_stop"), exchange) for name, exchange in arm.exchanges.items())
        return [fault | {"reply": name} for name, exchange in named for fault in _format_faults(exchange)]

    ours, theirs = faults(baseline), faults(candidate)
    if own := [fault for fault in theirs if fault not in ours]:
        yield finding_of("reject", "reply_format", faults=own)
    elif ours:
        # A quirk that both share is the engine's, and the timed replies are checked on their own.
        yield finding_of("note" if ours == theirs else "inconclusive", "reply_format", faults=ours)
    else:
        yield finding_of("pass", "reply_format")
