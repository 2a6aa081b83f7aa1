"""What only vLLM's log tells: its runner, the size of its weights, late compilation, and why it died."""

import re

from paircard_servers.facts import StartupFacts

_PREFIX = re.compile(r"^(\([^)]*\) *)?((INFO|WARNING|ERROR|CRITICAL) [\d-]+ [\d:]+ \[[^\]]*\] ?)?")
COMPILATION = re.compile(r"during inference: <?(\w+)")
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception)\b|: error: |No module named")
# The API process ends with one of these, whatever killed its engine.
_WRAPPER = re.compile(r"Engine core initialization failed|EngineDeadError|See (root cause|stack trace) above")
_LONGEST_QUOTE = 600
# This warning follows from the share of memory that paircard sets. Between arms only its figures differ.
_CAPPED = "caps this instance at"
# What the log says when each stage of a start begins.
_STAGES = {
    "Resolved architecture": "starting its engine",
    "Loading model from scratch": "loading weights",
    "Starting to load model": "loading weights",
    "Model loading took": "compiling",
    "Available KV cache memory": "warming up kernels",
    "Capturing CUDA graphs": "capturing graphs",
    "JIT kernel warmup finished": "capturing graphs",
    "init engine (profile": "opening its port",
}

# Each has a pattern, a cause and a remedy. The first that matches wins, so the specific causes come first.
_CAUSES = (
    (
        r"out of memory|OutOfMemory|less than desired (GPU|CPU) memory|No available memory for the cache"
        r"|larger than the available KV cache|Cannot allocate memory",
        "out of memory",
        'Free the GPU, lower --max-model-len, or set engine.placement = "swap" or "alternate".',
    ),
    (
        r"RepositoryNotFound|RevisionNotFound|LocalEntryNotFound|GatedRepo|is not a local folder"
        r"|Invalid repository ID|Cannot find any model weights|Repo id must",
        "missing model",
        "Check the model's name and revision, and set HF_TOKEN if it is gated.",
    ),
    (r"Address already in use", "its port was taken", "Run again: another free port will be chosen."),
    (
        r"No module named|ImportError|Failed to infer device type",
        "broken installation",
        "Check that vLLM runs on this machine, or set engine.python to an interpreter where it does.",
    ),
    (
        r": error: |[Vv]alidation ?[Ee]rror|ValueError|NotImplementedError",
        "bad configuration",
        "Correct engine.args or [speculation] in the plan.",
    ),
)


def _without_prefix(line: str) -> str:
    return _PREFIX.sub("", line).strip()


def startup_facts(log: str) -> StartupFacts:
    runner = None
    if "Using V2 Model Runner" in log:
        runner = "V2"
    elif re.search(r"using the V1 model runner|\[[gc]pu_model_runner\.py", log):
        runner = "V1"
    # Each worker that logs has one such line, whose figure is for one GPU.
    weights = [float(size) for size in re.findall(r"Model loading took (\d{1,9}(?:\.\d*)?) ?GiB", log)]
    warnings = [
        _without_prefix(line)
        for line in log.splitlines()
        if re.match(r"(\([^)]*\) *)?WARNING ", line) and not COMPILATION.search(line) and _CAPPED not in line
    ]
    return StartupFacts(runner, max(weights, default=None), list(dict.fromkeys(warnings)))


def compilations(log: str) -> list[str]:
    return COMPILATION.findall(log)


def stage(log: str) -> str:
    """The stage that began last."""
    beginnings = [(log.rfind(sign), name) for sign, name in _STAGES.items() if sign in log]
    return max(beginnings)[1] if beginnings else "loading vLLM"


def _validation_error(lines: list[str]) -> str:
    """Pydantic names a subject, perhaps a field, and a reason. Then it repeats the input, which is cut."""
    text = " ".join(lines[:12])
    return text.partition(" [type=")[0] if " [type=" in text else " ".join(lines[:3])


def cause_of_death(log: str) -> str | None:
    lines = list(filter(None, map(_without_prefix, log.splitlines())))
    errors = [
        _validation_error(lines[index:]) if "validation error" in line else line
        for index, line in enumerate(lines)
        if _EXCEPTION.search(line) and not _WRAPPER.search(line)
    ]
    for pattern, cause, remedy in _CAUSES:
        for line in reversed(errors):
            if re.search(pattern, line):
                return f'{cause}: "{line[:_LONGEST_QUOTE]}" {remedy}'
    return f'"{errors[-1][:_LONGEST_QUOTE]}"' if errors else None
