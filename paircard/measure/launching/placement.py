"""Which GPUs, and how much of them, each launched arm gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from paircard.figures import ARMS
from paircard.plan import PairStudy, Placement
from paircard_loadgen import InputError
from paircard_servers import Gpu
from paircard_servers.engines import LaunchableEngine, Needs, Serving

# The share of the free memory that servers get. CUDA contexts and graphs lie outside their own budget.
_USABLE = 0.85
# What a server needs on each GPU beside its weights and its KV cache.
_HEADROOM_GIB = 3.0
# What a sleeper keeps of each GPU, and what the server that is awake takes before it counts its budget.
_SLEEPER_GIB = 3.0
_CONTEXT_GIB = 1.0
# The most that servers get of a GPU that they share, unless the plan says more.
_USUAL_SHARE = 0.92
# A sleeper's weights take this multiple of their size in the host's memory, since they are rounded up.
_PINNED_FACTOR = 1.25
# What a server's processes take of the host's memory, for each GPU.
_PROCESSES_GIB = 4.0
# A cache is roomy if it holds this multiple of the load's demand. Both sizes are estimates.
_MARGIN = 1.25


class Footprint(NamedTuple):
    """The memory that the candidate needs, over all its GPUs. No other arm needs more."""

    weights_gib: float | None
    # The KV cache of one request of full length, without which a server does not start.
    request_gib: float = 0.0
    # A hybrid model also needs a state for every sequence, whose size is not known here.
    hybrid: bool = False
    # The KV cache of one token, in the target and in what drafts. 0 if the config does not tell.
    target_token_bytes: int = 0
    draft_token_bytes: int = 0
    # The most tokens of KV cache that the plan's loads can put to use.
    demand_tokens: float = 0.0

    @classmethod
    def of(cls, serving: Serving, needs: Needs, demand_tokens: float) -> Self:
        target = serving.checkpoints["target"]
        drafter = serving.drafter
        weights = target.weights_gib()
        draft_weights = (drafter.weights_gib() if drafter else None) or 0
        target_bytes = needs.cache_value_bytes * target.cached_values_per_token()
        draft_bytes = needs.cache_value_bytes * drafter.cached_values_per_token() if drafter else 0
        context = needs.context_tokens or target.positions() or 0
        return cls(
            weights_gib=weights and weights + draft_weights,
            request_gib=(target_bytes + draft_bytes) * context / 2**30,
            hybrid=target.is_hybrid(),
            target_token_bytes=target_bytes,
            draft_token_bytes=draft_bytes,
            demand_tokens=demand_tokens,
        )

    def token_gib(self, arm: str) -> float | None:
        """The KV cache of one token in that arm, if that is all that its requests hold."""
        if self.hybrid or not self.target_token_bytes:
            return None
        return (self.target_token_bytes + (self.draft_token_bytes if arm == "candidate" else 0)) / 2**30


@dataclass(frozen=True)
class Layout:
    placement: Placement
    gpus: dict[str, list[Gpu]]
    # Added to the end of every arm's arguments.
    args: list[str]
    # An engine sizes its cache by watching free memory, which a neighbour that is starting would disturb.
    start_together: bool
    # For the arms that get less KV cache than in service: about how much less. None: an unknown amount.
    withheld_kv_tokens: dict[str, int | None] = field(default_factory=dict)


class _Room:
    """What the arms need, against the GPUs that they would share and the host's memory."""

    def __init__(
        self,
        arms: int,
        needs: Needs,
        gpus: Sequence[Gpu],
        size: Footprint,
        host_gib: float,
        service_share: float | None,
    ) -> None:
        self._arms = arms
        self._needs = needs
        self._size = size
        self._host_gib = host_gib
        self._service_share = service_share
        memories = [memory for gpu in gpus if (memory := gpu.memory_gib())]
        self._total_gib = min((total for _, total in memories), default=0.0)
        self._free_share = min((free / total for free, total in memories), default=1.0)

    @property
    def equal_share(self) -> float:
        return math.floor(100 * _USABLE * self._free_share / self._arms) / 100

    @property
    def share_in_turn(self) -> float:
        """It leaves room for the sleepers in every arm alike, so none is charged for another's memory."""
        kept = (_SLEEPER_GIB * (self._arms - 1) + _CONTEXT_GIB) / self._total_gib if self._total_gib else 0
        return min(
            self._needs.memory_share or _USUAL_SHARE, math.floor(100 * (self._free_share - kept)) / 100
        )

    def _holds(self, share: float, least_cache_gib: float) -> bool:
        needs = self._needs
        weights = self._size.weights_gib
        cache = needs.cache_bytes / 2**30 if needs.cache_bytes else least_cache_gib / needs.gpus
        return bool(weights and weights / needs.gpus + _HEADROOM_GIB + cache <= share * self._total_gib)

    def _withheld_share(self, share: float) -> float:
        """The share of its GPUs that an arm has for KV cache in service, and would not have here."""
        if self._needs.cache_bytes or self._service_share is None:
            return 0.0
        return max(0.0, self._service_share - share)

    def withheld_kv_tokens(self, share: float) -> dict[str, int | None]:
        if not (withheld := self._withheld_share(share)):
            return {}
        gib = withheld * self._total_gib * self._needs.gpus
        token_gib = {arm: self._size.token_gib(arm) for arm in ARMS}
        return {arm: round(gib / each) if gib and each else None for arm, each in token_gib.items()}

    def _serves_as_in_service(self, share: float) -> bool:
        """Whether an arm starts with this share, and its load cannot feel what the share withholds."""
        cache_gib = self._size.request_gib
        if self._withheld_share(share):
            token_gib = self._size.token_gib("candidate")
            if token_gib is None:
                return False
            cache_gib = max(cache_gib, _MARGIN * self._size.demand_tokens * token_gib)
        return self._holds(share, cache_gib)

    def fits_together(self) -> bool:
        if self._service_share is None:
            return True
        if given := self._needs.memory_share:
            return given * self._arms <= _USUAL_SHARE * self._free_share
        # A server whose weights take most of its share may run out of memory under load.
        roomy = self._holds(self.equal_share, self._size.weights_gib or 0)
        return roomy and self._serves_as_in_service(self.equal_share)

    def fits_in_turn(self) -> bool:
        server_gib = _PINNED_FACTOR * (self._size.weights_gib or 0) + _PROCESSES_GIB * self._needs.gpus
        return self._arms * server_gib <= self._host_gib and self._serves_as_in_service(self.share_in_turn)

    def require_turns(self) -> None:
        """Refuses only what cannot work."""
        if (asleep := self._arms * (self._size.weights_gib or 0)) > self._host_gib:
            raise InputError(
                f"engine.placement 'swap' keeps about {asleep:.0f} GiB of weights in the host's memory, and "
                f"{self._host_gib:.0f} GiB are free. Free more, or use 'alternate'."
            )
        if self.share_in_turn <= 0:
            raise InputError("engine.placement 'swap' finds no free memory on the GPU. Stop what holds it.")


def lay_out(
    study: PairStudy,
    engine: LaunchableEngine,
    wanted: str,
    gpus: Sequence[Gpu],
    size: Footprint,
    host_gib: float,
    default_share: float | None,
) -> Layout:
    """`default_share` is what the engine takes of its device unless told. None: only what it needs.

    `gpus` are those that NVML shows. Without any, the engine may still run on a device of unknown size.
    """
    needs = engine.needs(study.candidate.args)
    arms = list(study.arms)
    gpus_per_arm = needs.gpus
    stated_share = needs.memory_share
    if gpus and len(gpus) < gpus_per_arm:
        raise InputError(
            f"engine.args asks for {gpus_per_arm} GPUs, but {len(gpus)} are visible. "
            "Lower the parallel sizes, or attach to servers that run on more."
        )
    enough_apart = len(gpus) >= gpus_per_arm * len(arms)
    room = _Room(
        len(arms),
        needs,
        gpus[:gpus_per_arm],
        size,
        host_gib,
        default_share and (stated_share or default_share),
    )
    if wanted == "separate" and not enough_apart:
        raise InputError(
            f"engine.placement 'separate' needs {gpus_per_arm * len(arms)} GPUs, "
            f"but NVML shows {len(gpus)}. Use 'auto'."
        )
    if wanted == "together" and default_share and stated_share and stated_share * len(arms) > 1:
        raise InputError(
            f"engine.args: {len(arms)} servers with {engine.memory_share_flag} {stated_share:g} cannot share "
            "a GPU. Lower it, or set engine.placement = 'auto'."
        )
    if wanted == "auto":
        possible = {
            "together": room.fits_together(),
            "separate": enough_apart,
            "swap": room.fits_in_turn(),
        }
        wanted = next((name for name, works in possible.items() if works), "alternate")
    shared = {arm: list(gpus[:gpus_per_arm]) for arm in arms}
    if wanted == "separate":
        apart = {
            arm: list(gpus[index * gpus_per_arm : (index + 1) * gpus_per_arm])
            for index, arm in enumerate(arms)
        }
        return Layout("separate", apart, args=[], start_together=True)
    if wanted == "alternate":
        return Layout("alternate", shared, args=[], start_together=False)
    if wanted == "swap":
        room.require_turns()
        share = (
            [engine.memory_share_flag, str(room.share_in_turn)] if room.share_in_turn != stated_share else []
        )
        withheld = room.withheld_kv_tokens(room.share_in_turn)
        return Layout(
            "swap", shared, [*share, engine.sleep_flag], start_together=False, withheld_kv_tokens=withheld
        )
    start_together = bool(gpus and needs.cache_bytes)
    if stated_share or default_share is None:
        return Layout("together", shared, [], start_together)
    share = [engine.memory_share_flag, str(room.equal_share)]
    return Layout("together", shared, share, start_together, room.withheld_kv_tokens(room.equal_share))
