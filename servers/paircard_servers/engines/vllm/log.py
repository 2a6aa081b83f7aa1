"""What only vLLM's log tells: its runner, the size of its weights, late compilation, and why it died."""

import re

from paircard_servers.facts import StartupFacts

_PREFIX = re.compile(r"^(\([^)]*\) *)?((INFO|WARNING|ERROR|CRITICAL) [\d-]+ [\d:]+ \[[^\]]*\] ?)?")
COMPILATION = re.compile(r"during inference: <?(\w+)")
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception)\b|: error: |No module named")
# The API process ends with one of these, whatever killed its engine.
_WRAPPER = re.compile(r"Engine core initialization failed|EngineDeadError|See (root cause|stack trace) above")

# It follows from paircard's own share of the memory, and differs between the arms only in its figures.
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

# The first that matches wins, so the specific causes come first.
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


def startup_facts(log: str) -> StartupFacts:
    runner = None
    if "Using V2 Model Runner" in log:
        runner = "V2"
    elif re.search(r"using the V1 model runner|\[[gc]pu_model_runner\.py", log):
        runner = "V1"
    # One line for each worker that logs; the figure is for one GPU.
    weights = [float(size) for size in re.findall(r"Model loading took (\d{1,9}(?:\.\d*)?) ?GiB", log)]
    warnings = [
        _PREFIX.sub("", line).strip()
        for line in log.splitlines()
        if re.match(r"(\([^)]*\) *)?WARNING ", line) and not COMPILATION.search(line) and _CAPPED not in line
    ]
    return StartupFacts(runner, max(weights, default=None), list(dict.fromkeys(warnings)))


def compilations(log: str) -> list[str]:
    return COMPILATION.findall(log)


def stage(log: str) -> str:
    found = [(log.rfind(sign), name) for sign, name in _STAGES.items() if sign in log]
    return max(found)[1] if found else "loading vLLM"


def _validation(lines: list[str]) -> str:
    """It names its subject, perhaps a field, and then its reason, which ends where the input is repeated."""
    text = " ".join(lines[:12])
    return text.partition(" [type=")[0] if " [type=" in text else " ".join(lines[:3])


def cause_of_death(log: str) -> str | None:
    lines = [text for line in log.splitlines() if (text := _PREFIX.sub("", line).strip())]
    errors = [
        _validation(lines[at:]) if "validation error" in line else line
        for at, line in enumerate(lines)
        if _EXCEPTION.search(line) and not _WRAPPER.search(line)
    ]
    for pattern, cause, remedy in _CAUSES:
        for line in reversed(errors):
            if re.search(pattern, line):
                return f'{cause}: "{line[:600]}" {remedy}'
    return f'"{errors[-1][:600]}"' if errors else None
