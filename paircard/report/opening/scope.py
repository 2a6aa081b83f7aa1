"""What every first screen says of its result: the machine, the sampling, a simulator or a stand-in."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePosixPath

from paircard.evidence import Finding
from paircard.figures import Summary
from paircard.report.document import Paragraph
from paircard.report.phrases import counted
from paircard.verdict import NotRecorded, RequestsChanged, TraceTextSupplied
from paircard_loadgen import NEUTRAL_SAMPLING, Sampling

SIMULATED = "SIMULATED: these figures come from paircard's simulator and say nothing about any real engine."
# A server shows nothing else of a model that benchmarks/stand_in.py has padded.
_STAND_IN_PREFIX = "stand-in"
_SAMPLING_SOURCES = {
    "command": "the serving command",
    "engine": "the engine's default",
    "model": "the model's generation config",
    "plan": "the plan",
    "server": "the server's configuration",
}


def titled(outcome: str, decision: str, simulated: bool) -> str:
    """Such as "Accept: turn speculation on". The outcome is what the exit code tells."""
    lead = f"SIMULATED {outcome}" if simulated else outcome.capitalize()
    return f"{lead}: {decision[:1].lower()}{decision[1:]}"


def simulated_warning(simulated: bool) -> Iterator[Paragraph]:
    if simulated:
        yield Paragraph(SIMULATED, strong=True)


def stand_in_sentences(model: str) -> Iterator[str]:
    if PurePosixPath(model).name.startswith(_STAND_IN_PREFIX):
        yield (
            "The model is a stand-in: it has a large model's cost, and a small model's answers and draft "
            "acceptance."
        )


def traffic_sentences(checks: Iterable[Finding]) -> Iterator[str]:
    """How the requests that were sent differ from the user's own."""
    yield from (check.message for check in checks if TraceTextSupplied.of(check) or RequestsChanged.of(check))


def machine(summary: Summary) -> str:
    """The servers' hardware: what the user declared, and what was observed."""
    gpus = summary.hardware.gpus
    observed = None
    if gpus:
        observed = f"{'' if summary.gpu_count else 'a machine with '}{len(gpus)} x {gpus[0]}"
    elif summary.hardware.cpu:
        observed = f"CPU ({summary.hardware.cpu})"
    count = (
        counted(summary.gpu_count, "GPU") if summary.gpu_count and summary.gpu_count != len(gpus) else None
    )
    declared = ", ".join(filter(None, [summary.label, count]))
    if declared and observed:
        return f"{declared} (as declared; observed: {observed})"
    return f"{declared} (as declared)" if declared else observed or "hardware that was not observed"


def how_it_sampled(sampling: Sampling, sampling_from: Mapping[str, str], findings: Iterable[Finding]) -> str:
    """An older method may not have looked up the service's sampling, which a finding then says."""
    for finding in findings:
        if NotRecorded.of(finding) == NotRecorded("served_sampling"):
            return finding.message
    return sampling_sentence(sampling, sampling_from)


def sampling_sentence(sampling: Sampling, sampling_from: Mapping[str, str]) -> str:
    """How the requests sample, and what says so."""
    if sampling_from.get("rows") == "all":
        others = {name: value for name, value in sampling.fields().items() if name != "temperature"}
        defaults = {name: value for name, value in others.items() if value not in (0, NEUTRAL_SAMPLING[name])}
        if not defaults:
            return "Each request samples as its row states."
        return (
            f"Each request samples as its row states. Where that is silent, it has {_listed(defaults)}, as "
            f"set by {_set_by(defaults, sampling_from)}."
        )
    subject = "Requests"
    if "rows" in sampling_from:
        subject = "Rows that state their own sampling keep it. Any other requests"
    if not sampling.temperature and "temperature" not in sampling_from:
        return (
            f"{subject} are greedy, since nothing shows how the service samples. If it does, it gains less: "
            "state sampling.temperature."
        )
    in_effect = {
        name: value for name, value in sampling.fields().items() if _has_effect(sampling, name, value)
    }
    set_by = _set_by(in_effect, sampling_from)
    if not sampling.temperature:
        return f"{subject} are greedy, as set by {set_by}."
    return f"{subject} sample at {_listed(in_effect)}, as set by {set_by}."


def _listed(fields: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in fields.items())


def _set_by(names: Iterable[str], sampling_from: Mapping[str, str]) -> str:
    sources = dict.fromkeys(sampling_from[name] for name in names if name in sampling_from)
    return " and ".join(_SAMPLING_SOURCES[source] for source in sources or ["plan"])


def _has_effect(sampling: Sampling, name: str, value: float) -> bool:
    """Under greedy decoding only the penalties change which token is chosen."""
    if name == "temperature":
        return True
    return value not in (0, NEUTRAL_SAMPLING[name]) and bool(
        sampling.temperature or name.endswith("_penalty")
    )
