"""What only SGLang's log tells: how far it has started, its weights, late compilation, and why it died."""

import re

from paircard_servers.facts import StartupFacts

# A time, and the ranks of the process that logs.
_PREFIX = re.compile(r"^\[\d{4}-[\d-]+ [\d:.]+[^\]]*\] ?")
COMPILATION = re.compile(r"Triton kernel '(\w+)' took [\d.]+ s to compile after serving started")
_WEIGHTS = re.compile(r"^\[[\d :.-]+([^\]]*)\] Load weight end\..*mem usage=(\d{1,9}\.\d+) GB", re.MULTILINE)
# Its lines have no level. These are the ones in which it overrules a setting.
_OVERRULED = re.compile(
    r"is reset to|is adjusted to|was reduced from|is capped to|[Ff]alling back to|[Oo]verriding "
    r"|chunked prefill is disabled|is larger than the profiled"
)
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception)\b|: error: |^[^ ]*python[\d.]*: No module named")
# The front end ends with one of these, whatever killed its scheduler.
_WRAPPER = re.compile(r"^EOFError|scheduler (is dead|died)|Initialization failed\. Please see")
_LONGEST_QUOTE = 600
# What the log says when each stage of a start begins.
_STAGES = {
    "server_args=": "starting its engine",
    "Load weight begin": "loading weights",
    "Load weight end": "allocating its KV cache",
    "Memory pool end": "warming up kernels",
    "CUDA graph begin": "capturing graphs",
    "max_total_num_tokens=": "opening its port",
    "Application startup complete": "answering its first request",
}

# Each has a pattern, a cause and a remedy. The first that matches wins, so the specific causes come first.
_CAUSES = (
    (
        r"leave no GPU memory for the KV cache|Not enough memory|too small to serve",
        "no room for its KV cache",
        'Free the GPU, raise --mem-fraction-static, or set engine.placement = "swap" or "alternate".',
    ),
    (
        r"out of memory|OutOfMemory|Cannot allocate memory|memory capacity is unbalanced",
        "out of memory",
        "Free the GPU, lower --mem-fraction-static or --max-running-requests, or set engine.placement = "
        '"swap" or "alternate".',
    ),
    (
        r"RepositoryNotFound|RevisionNotFound|LocalEntryNotFound|GatedRepo|is not a local folder"
        r"|Cannot find any model weights|Repo id must|couldn't connect to",
        "missing model",
        "Check the model's name and revision, and set HF_TOKEN if it is gated.",
    ),
    (r"(?i)address already in use", "its port was taken", "Run again: another free port will be chosen."),
    (
        r"torch_memory_saver",
        "it cannot sleep",
        'Install torch-memory-saver beside SGLang, or set engine.placement = "alternate".',
    ),
    (
        r"No module named|ImportError|No accelerator",
        "broken installation",
        "Check that SGLang runs on this machine, or set engine.python to an interpreter where it does.",
    ),
    (
        r": error: |ValueError|AssertionError|NotImplementedError",
        "bad configuration",
        "Correct engine.args or [speculation] in the plan.",
    ),
)


def _lines(log: str) -> list[str]:
    """The line with all its arguments is left out, since anything may stand in it."""
    lines = (_PREFIX.sub("", line).strip() for line in log.splitlines())
    return [line for line in lines if not line.startswith("server_args=")]


def startup_facts(log: str) -> StartupFacts:
    # Each GPU's process logs the target, and then the draft.
    weights_by_rank: dict[str, float] = {}
    for rank, size in _WEIGHTS.findall(log):
        weights_by_rank[rank] = round(weights_by_rank.get(rank, 0) + float(size), 2)
    warnings = [line for line in _lines(log) if _OVERRULED.search(line)]
    return StartupFacts(None, max(weights_by_rank.values(), default=None), list(dict.fromkeys(warnings)))


def compilations(log: str) -> list[str]:
    return COMPILATION.findall(log)


def stage(log: str) -> str:
    """The stage that began last."""
    beginnings = [(log.rfind(sign), name) for sign, name in _STAGES.items() if sign in log]
    return max(beginnings)[1] if beginnings else "loading SGLang"


def cause_of_death(log: str) -> str | None:
    lines = list(filter(None, _lines(log)))
    errors = [
        f"{line} {following}" if line.endswith(":") else line
        for line, following in zip(lines, [*lines[1:], ""], strict=False)
        # Uvicorn tells of a taken port without an exception.
        if (_EXCEPTION.search(line) or "attempting to bind" in line) and not _WRAPPER.search(line)
    ]
    for pattern, cause, remedy in _CAUSES:
        for line in reversed(errors):
            if re.search(pattern, line):
                return f'{cause}: "{line[:_LONGEST_QUOTE]}" {remedy}'
    return f'"{errors[-1][:_LONGEST_QUOTE]}"' if errors else None
