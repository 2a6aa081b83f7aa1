"""Which GPUs, and how much of them, each launched arm gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from paircard.plan import Placement, Plan
from paircard_loadgen import InputError
from paircard_servers import LAUNCHED, Gpu, Serving

# Of the free memory; CUDA contexts and graphs live outside the engine's own budget.
_USABLE = 0.85
# What a server needs on each GPU beside its weights and its KV cache.
_HEADROOM_GIB = 3.0
# What a sleeper keeps of each GPU, and what the server that is awake takes before it counts its budget.
_SLEEPER_GIB, _CONTEXT_GIB = 3.0, 1.0
# The share that engines take by default, or less.
_USUAL_SHARE = 0.92
# In the host's memory: a sleeper's weights with their rounding, and a server's processes for each GPU.
_PINNED, _PROCESSES_GIB = 1.25, 4.0


class Footprint(NamedTuple):
    """The candidate's, over all its GPUs. No other arm's is larger."""

    weights_gib: float | None
    # The KV cache of one request of full length, without which a server does not start.
    request_gib: float = 0.0
    # A hybrid model also needs a state for every sequence, whose size is not known here.
    hybrid: bool = False

    @classmethod
    def of(cls, plan: Plan, serving: Serving) -> Self:
        target, needs = serving.checkpoints["target"], plan.needs
        draft, weights = serving.checkpoints.get("draft"), target.weights_gib()
        values = sum(model.cached_values_per_token() for model in (target, serving.drafter) if model)
        request = values * needs.cache_value_bytes * (needs.context_tokens or target.positions() or 0)
        drafting = (draft.weights_gib() if draft else None) or 0
        return cls(weights and weights + drafting, request / 2**30, target.is_hybrid())


@dataclass(frozen=True)
class Layout:
    placement: Placement
    gpus: dict[str, list[Gpu]]
    # Added to the end of every arm's arguments.
    args: list[str]
    # An engine sizes its cache by watching free memory, which a neighbour that is starting would disturb.
    start_together: bool


class _Room:
    """What the arms need, against the GPUs that they would share and the host's memory."""

    def __init__(self, plan: Plan, gpus: Sequence[Gpu], size: Footprint, host_gib: float) -> None:
        self._arms, self._needs, self._size, self._host_gib = len(plan.arms), plan.needs, size, host_gib
        memories = [memory for gpu in gpus if (memory := gpu.memory_gib())]
        self._total = min((total for _, total in memories), default=0.0)
        self._free_share = min((free / total for free, total in memories), default=1.0)

    @property
    def equal_share(self) -> float:
        return math.floor(100 * _USABLE * self._free_share / self._arms) / 100

    @property
    def share_in_turn(self) -> float:
        """It leaves room for the sleepers in every arm alike, so none is charged for another's memory."""
        kept = (_SLEEPER_GIB * (self._arms - 1) + _CONTEXT_GIB) / self._total if self._total else 0
        return min(
            self._needs.memory_share or _USUAL_SHARE, math.floor(100 * (self._free_share - kept)) / 100
        )

    def _holds(self, share: float, least_cache_gib: float) -> bool:
        needs, weights = self._needs, self._size.weights_gib
        cache = needs.cache_bytes / 2**30 if needs.cache_bytes else least_cache_gib / needs.gpus
        return bool(weights and weights / needs.gpus + _HEADROOM_GIB + cache <= share * self._total)

    def fits_together(self) -> bool:
        """Unless the plan says how much, each arm must keep as much again as its weights for its cache."""
        size = self._size
        if self._total and (given := self._needs.memory_share):
            return given * self._arms <= _USUAL_SHARE * self._free_share
        known = not size.hybrid or bool(self._needs.cache_bytes)
        return known and self._holds(self.equal_share, max(size.weights_gib or 0, size.request_gib))

    def fits_in_turn(self) -> bool:
        each = _PINNED * (self._size.weights_gib or 0) + _PROCESSES_GIB * self._needs.gpus
        return self._arms * each <= self._host_gib and self._holds(self.share_in_turn, self._size.request_gib)

    def require_turns(self) -> None:
        """Refuses only what cannot work."""
        if (asleep := self._arms * (self._size.weights_gib or 0)) > self._host_gib:
            raise InputError(
                f"engine.placement 'swap' keeps about {asleep:.0f} GiB of weights in the host's memory, and "
                f"{self._host_gib:.0f} GiB are free. Free more, or use 'alternate'."
            )
        if self.share_in_turn <= 0:
            raise InputError("engine.placement 'swap' finds no free memory on the GPU. Stop what holds it.")


def lay_out(plan: Plan, wanted: str, gpus: Sequence[Gpu], size: Footprint, host_gib: float) -> Layout:
    arms, each, given = plan.arms, plan.needs.gpus, plan.needs.memory_share
    if gpus and len(gpus) < each:
        raise InputError(
            f"engine.args asks for {each} GPUs, but {len(gpus)} are visible. Lower the parallel sizes."
        )
    enough_apart, room = len(gpus) >= each * len(arms), _Room(plan, gpus[:each], size, host_gib)
    if wanted == "separate" and not enough_apart:
        raise InputError(
            f"engine.placement 'separate' needs {each * len(arms)} GPUs, but {len(gpus)} are visible. "
            "Use 'auto'."
        )
    if wanted == "together" and gpus and given and given * len(arms) > 1:
        raise InputError(
            f"engine.args: {len(arms)} servers with {LAUNCHED.memory_share_flag} {given:g} cannot share "
            "a GPU. Lower it, or set engine.placement = 'auto'."
        )
    if wanted == "auto":
        possible = {
            "together": not gpus or room.fits_together(),
            "separate": enough_apart,
            "swap": room.fits_in_turn(),
        }
        wanted = next((name for name, works in possible.items() if works), "alternate")
    shared = {arm: list(gpus[:each]) for arm in arms}
    if wanted == "separate":
        return Layout(
            "separate", {arm: list(gpus[at * each :][:each]) for at, arm in enumerate(arms)}, [], True
        )
    if wanted == "alternate":
        return Layout("alternate", shared, [], False)
    if wanted == "swap":
        room.require_turns()
        share = [LAUNCHED.memory_share_flag, str(room.share_in_turn)] if room.share_in_turn != given else []
        return Layout("swap", shared, [*share, LAUNCHED.sleep_flag], False)
    share = [LAUNCHED.memory_share_flag, str(room.equal_share)] if gpus and not given else []
    return Layout("together", shared, share, bool(gpus and plan.needs.cache_bytes))
