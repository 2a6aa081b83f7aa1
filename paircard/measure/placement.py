"""Which GPUs, and how much of them, each launched arm gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from paircard.plan import Placement, Plan
from paircard_loadgen import InputError
from paircard_servers import LAUNCHED, Gpu

# Of the free memory; CUDA contexts and graphs live outside the engine's own budget.
_USABLE = 0.85
# `auto` shares a GPU only if each arm keeps as much again as its weights, and this, for its KV cache.
_HEADROOM_GIB = 3.0


@dataclass(frozen=True)
class Layout:
    placement: Placement
    gpus: dict[str, list[Gpu]]
    # Added to every arm's command.
    args: list[str]
    # An engine sizes its cache by watching free memory, which a neighbour that is starting would disturb.
    start_together: bool


def lay_out(plan: Plan, wanted: str, gpus: Sequence[Gpu], weights_gib: float | None) -> Layout:
    arms, needs = plan.arms, plan.needs
    each, given, cache = needs.gpus, needs.memory_share, needs.cache_bytes
    if gpus and len(gpus) < each:
        raise InputError(
            f"engine.args asks for {each} GPUs, but {len(gpus)} are visible. Lower the parallel sizes."
        )
    enough_apart = len(gpus) >= each * len(arms)
    if wanted == "separate" and not enough_apart:
        raise InputError(
            f"engine.placement 'separate' needs {each * len(arms)} GPUs, but {len(gpus)} are visible. "
            "Use 'together' or 'alternate'."
        )
    shared = {arm: list(gpus[:each]) for arm in arms}
    memories = [memory for gpu in gpus[:each] if (memory := gpu.memory_gib())]
    if wanted == "together" and gpus and given and given * len(arms) > 1:
        raise InputError(
            f"engine.args: {len(arms)} servers with {LAUNCHED.memory_share_flag} {given:g} cannot share "
            "a GPU. Lower it, or set engine.placement = 'alternate'."
        )
    free_share = min((free / total for free, total in memories), default=1.0)
    budget = math.floor(100 * _USABLE * free_share / len(arms)) / 100
    if wanted == "auto":
        fits = not gpus
        if memories and given:
            fits = given * len(arms) <= 0.92 * free_share
        elif memories and weights_gib:
            need = weights_gib / each + _HEADROOM_GIB + (cache / 2**30 if cache else weights_gib / each)
            fits = need <= budget * min(total for _, total in memories)
        wanted = "together" if fits else "separate" if enough_apart else "alternate"
    if wanted == "separate":
        return Layout(
            "separate", {arm: list(gpus[at * each :][:each]) for at, arm in enumerate(arms)}, [], True
        )
    if wanted == "alternate":
        return Layout("alternate", shared, [], False)
    return Layout(
        "together",
        shared,
        [LAUNCHED.memory_share_flag, str(budget)] if gpus and not given else [],
        bool(gpus and cache),
    )
