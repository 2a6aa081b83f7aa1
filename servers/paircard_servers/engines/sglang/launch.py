"""The command that starts one SGLang server, and its share of a GPU."""

from paircard_servers.engines.interface import Installation, Needs, Serving
from paircard_servers.engines.sglang import access
from paircard_servers.engines.sglang.flags import number, option
from paircard_servers.engines.sglang.speculation import speculation_flags
from paircard_servers.process import Command

MEMORY_FLAG = "--mem-fraction-static"
# That flag covers only the weights and the KV cache. By default SGLang gives those about this much of what
# it takes in all, and keeps the rest for activations and graphs.
STATIC_PART = 0.85
# However little its neighbours have left free, it needs some of that for those.
_LARGEST_FRACTION = 0.95
RUNNING_FLAG = "--max-running-requests"
# Unless that flag is given, it runs this many requests at once under speculation.
RUNNING_UNDER_SPECULATION = 48
# Without speculation it runs from this many to twice as many, by the size of its KV cache.
RUNNING_WITHOUT_SPECULATION = 2048
ENVIRONMENT = {
    # Otherwise /health generates a token, which takes a second, and kills a server that is asleep.
    "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0",
    **access.ENVIRONMENT,
}
_FOR_MEASURING = ("--enable-metrics", "--enable-cache-report")


def launch_command(serving: Serving, installation: Installation) -> Command:
    target = serving.checkpoints["target"]
    argv = [installation.python, "-m", access.ENTRY_MODULE, "--model-path", target.source]
    argv += server_args(serving)
    argv += [word for group in pinned_speculation_flags(serving) for word in group]
    return Command(argv, ENVIRONMENT, access.LOCK)


def server_args(serving: Serving) -> list[str]:
    """All but the model and the speculation. Each checkpoint is held to its commit."""
    args = ["--served-model-name", serving.name, *serving.args, *restoring_args(serving)]
    if revision := serving.checkpoints["target"].pin.revision:
        args += ["--revision", revision]
    if tokenizer := serving.checkpoints.get("tokenizer"):
        # SGLang would look for the target's commit in the tokenizer's repository.
        args += ["--tokenizer-path", str(tokenizer.folder)]
    fraction = number(serving.args, MEMORY_FLAG)
    if fraction and serving.free_share < 1 and not number(serving.args, "--max-total-tokens"):
        # It is a fraction of the memory that is free as the server starts, and not of the whole GPU.
        rescaled = min(fraction / serving.free_share, max(fraction, _LARGEST_FRACTION))
        args += [MEMORY_FLAG, f"{rescaled:.3f}"]
    return args + [flag for flag in _FOR_MEASURING if option(args, flag) is None]


def pinned_speculation_flags(serving: Serving) -> list[list[str]]:
    if not serving.speculation:
        return []
    table = dict(serving.speculation)
    if draft := serving.checkpoints.get("draft"):
        table |= {"model": draft.source, "revision": draft.pin.revision}
    return speculation_flags(table, serving.checkpoints["target"].pin.revision)


def restoring_args(serving: Serving) -> list[str]:
    """The flags that keep the limit on running requests which the baseline has."""
    if serving.begins_to_speculate and option(serving.args, RUNNING_FLAG) is None:
        return [RUNNING_FLAG, str(RUNNING_WITHOUT_SPECULATION)]
    return []


def share_args(needs: Needs, share: float) -> list[str]:
    """A server whose KV cache has a stated number of tokens takes no more than that."""
    return [] if needs.cache_tokens else [MEMORY_FLAG, f"{STATIC_PART * share:.3f}"]
