"""The command that starts one vLLM server, and the same server as a plan for vLLM to judge."""

import dataclasses
import json
import os
from collections.abc import Mapping

from paircard_servers.engines.interface import Installation, Serving
from paircard_servers.engines.vllm import access
from paircard_servers.engines.vllm.asking import ServerPlan
from paircard_servers.engines.vllm.drafts import SEPARATE, WEIGHTLESS
from paircard_servers.engines.vllm.flags import (
    ACCEPTANCE_PER_REQUEST,
    full_name,
    grouped,
    missing_files,
    option,
    without_speculation,
)
from paircard_servers.engines.vllm.profile import Profile, recorded_profile
from paircard_servers.host import usable_cores
from paircard_servers.process import Command
from paircard_servers.speculation import Speculation

ENVIRONMENT = {
    "VLLM_SERVER_DEV_MODE": "1",  # It opens /server_info and /sleep.
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_COLOR": "0",
    "VLLM_LOGGING_LEVEL": "INFO",
    **access.ENVIRONMENT,
}
_COUNT_CACHED_TOKENS = "--enable-prompt-tokens-details"
# Each sizes the KV cache in its own way, or moves it or the weights to other memory.
_ABOUT_MEMORY = ("extensible-kv", "gpu-blocks", "offload", "kv-transfer", "load-format", "lora")
# vLLM compiles a drafter's Triton kernels in so many threads unless told, and each takes some memory.
_USUAL_THREADS = 4
_MOST_THREADS = 16


def launch_command(serving: Serving, installation: Installation, profile: Profile | None) -> Command:
    """`profile` is the installation's own. Without one, the command holds only what every version takes."""
    args = list(serving.args)
    if not serving.speculation:
        args = without_speculation(args)
    elif profile and ACCEPTANCE_PER_REQUEST in profile.flags and option(args, ACCEPTANCE_PER_REQUEST) is None:
        args += [ACCEPTANCE_PER_REQUEST, "summary"]
    is_decided = any(_COUNT_CACHED_TOKENS.lstrip("-") in word.replace("_", "-") for word in args)
    if serving.counts_cached and not is_decided:  # The plan may have the flag, or its negation.
        args.append(_COUNT_CACHED_TOKENS)
    args += access.ARGUMENTS  # The last middleware is the first to see a request.
    plan = _pinned_plan(serving._replace(args=args))
    argv = [installation.python, "-m", *_entry_point(installation), plan.model, *plan.args]
    if plan.speculation:
        argv += speculation_words(plan.speculation)
    return Command(argv, ENVIRONMENT, access.lock(access.saves_api_key(installation, profile)))


def likely_command(serving: Serving, installation: Installation) -> Command | None:
    """The recorded version's. A flag that it lacks might do anything, so that waits for the check."""
    profile = recorded_profile()
    if any(full_name(group[0]) not in profile.flags for group in grouped(serving.args)):
        return None
    lock = access.lock(access.saves_api_key(installation, profile=None))
    return dataclasses.replace(launch_command(serving, installation, profile), lock=lock)


def cache_bytes_flag(serving: Serving) -> str | None:
    """With this flag vLLM skips its memory profile, and leaves its graphs and batch limits as they are."""
    flags = [full_name(group[0]) for group in grouped(serving.args)]
    if any(words in flag for words in _ABOUT_MEMORY for flag in flags):
        return None
    # Adaptive verification times its steps while it starts.
    is_timed = (serving.speculation or {}).get("enable_adaptive_verification")
    return None if is_timed else "--kv-cache-memory-bytes"


def quick_start_env(env: Mapping[str, str]) -> dict[str, str]:
    # vLLM keeps Triton's kernels apart for each configuration, and so would compile its sampler's for each.
    cache_root = env.get("VLLM_CACHE_ROOT") or os.path.join(env.get("XDG_CACHE_HOME") or "~/.cache", "vllm")
    quick = {"TRITON_CACHE_DIR": os.path.abspath(os.path.expanduser(os.path.join(cache_root, "triton")))}
    if (threads := min(usable_cores(), _MOST_THREADS)) > _USUAL_THREADS:
        quick["VLLM_TRITON_JIT_WARMUP_NUM_THREADS"] = str(threads)
    return quick


def _entry_point(installation: Installation) -> list[str]:
    """The module, and the word before the model. A third party's build may lack a working `vllm serve`."""
    if installation.official and (installation.package / "entrypoints/cli/main.py").exists():
        return ["vllm.entrypoints.cli.main", "serve"]
    return ["vllm.entrypoints.openai.api_server", "--model"]


def plan_to_judge(serving: Serving, installation: Installation) -> ServerPlan:
    # A file that is missing is named by paircard, which knows where it was looked for.
    groups = [group for group in grouped(serving.args) if not any(missing_files(group, installation))]
    table = serving.speculation
    head = serving.checkpoints.get("head")
    if table and head and "subfolder" in table:  # vLLM would fetch the head's weights to find it.
        table = {key: value for key, value in table.items() if key != "subfolder"}
        table |= {"model": str(head.folder)}
    return _pinned_plan(
        serving._replace(args=[word for group in groups for word in group], speculation=table)
    )


def _pinned_plan(serving: Serving) -> ServerPlan:
    """The server, with each checkpoint held to its commit."""
    target = serving.checkpoints["target"]
    tokenizer = serving.checkpoints.get("tokenizer")
    args = ["--served-model-name", serving.name, *serving.args]
    if target.pin.revision:
        args = ["--revision", target.pin.revision, *args]
    if tokenizer:
        args += ["--tokenizer", tokenizer.source]
    if tokenizer_revision := (tokenizer or target).pin.revision:
        args += ["--tokenizer-revision", tokenizer_revision]
    if not serving.speculation:
        return ServerPlan(target.source, args, None)
    speculation = dict(serving.speculation)
    if draft := serving.checkpoints.get("draft"):
        speculation["model"] = draft.source
        if draft.pin.revision:
            speculation["revision"] = draft.pin.revision
    return ServerPlan(target.source, args, with_target_revision(speculation, target.pin.revision))


def with_target_revision(speculation: Speculation, revision: str | None) -> Speculation:
    """vLLM would load a drafter that lies in the target's checkpoint from the main branch."""
    lies_in_target = speculation["method"] not in (*WEIGHTLESS, *SEPARATE) and "model" not in speculation
    if revision and lies_in_target and "revision" not in speculation:
        return {**speculation, "revision": revision}
    return speculation


def speculation_words(speculation: Speculation) -> list[str]:
    return ["--speculative-config", json.dumps(speculation)]
