"""Which GPUs, and how much of them, each launched arm gets."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from paircard.plan import Placement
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
    """The memory that one arm needs, over all its GPUs."""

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

    @property
    def token_gib(self) -> float | None:
        """The KV cache of one token, if that is all that a request holds."""
        if self.hybrid or not self.target_token_bytes:
            return None
        return (self.target_token_bytes + self.draft_token_bytes) / 2**30


class Tenant(NamedTuple):
    """An arm, as far as its placement depends on it."""

    engine: LaunchableEngine
    needs: Needs
    size: Footprint
    # What its engine takes of a device unless told. None: only what it needs.
    default_share: float | None
    # The flag that fixes its KV cache, if it may then start beside another server.
    cache_bytes_flag: str | None = None
    # Whether the headroom holds the working memory of its heaviest load.
    has_light_load: bool = False

    @property
    def service_share(self) -> float | None:
        """The share of its GPUs that it has in service."""
        return self.default_share and (self.needs.memory_share or self.default_share)

    def withheld_share(self, share: float) -> float:
        """The share of its GPUs that it has for KV cache in service, and would not have with this one."""
        if self.needs.cache_bytes or self.service_share is None:
            return 0.0
        return max(0.0, self.service_share - share)

    def share_args(self, share: float) -> list[str]:
        return [] if share == self.needs.memory_share else self.engine.share_args(self.needs, share)


@dataclass(frozen=True)
class Layout:
    placement: Placement
    gpus: dict[str, list[Gpu]]
    # By arm: what is added to the end of its arguments.
    args: dict[str, list[str]] = field(default_factory=dict)
    # An engine sizes its cache by watching free memory, which a neighbour that is starting would disturb.
    start_together: bool = False
    # For the arms that get less KV cache than in service: about how much less. None: an unknown amount.
    withheld_kv_tokens: dict[str, int | None] = field(default_factory=dict)
    # The same placement with KV caches of a fixed size, so that the arms can start at once.
    overlapped: "Layout | None" = None
    # In such a one under `swap`: the free memory with which an arm can be woken beside the others.
    waking_gib: float = math.inf
    # And the free memory, once all have started, with which none has to sleep.
    spare_gib: float = math.inf

    @property
    def all_gpus(self) -> list[Gpu]:
        return list({gpu.label: gpu for gpus in self.gpus.values() for gpu in gpus}.values())


class _Room:
    """What the arms need, against the GPUs that they would share and the host's memory."""

    def __init__(self, arms: Mapping[str, Tenant], gpus: Sequence[Gpu], host_gib: float) -> None:
        self._arms = arms
        self._host_gib = host_gib
        memories = [memory for gpu in gpus if (memory := gpu.memory_gib())]
        self._total_gib = min((total for _, total in memories), default=0.0)
        self._free_share = min((free / total for free, total in memories), default=1.0)

    @property
    def shares_together(self) -> dict[str, float]:
        """An arm keeps the share that it states, or gets an equal one. One that needs no share has none."""
        equal = math.floor(100 * _USABLE * self._free_share / len(self._arms)) / 100
        return {
            name: arm.needs.memory_share or equal for name, arm in self._arms.items() if arm.default_share
        }

    @property
    def shares_in_turn(self) -> dict[str, float]:
        """They leave room for the sleepers in every arm alike, so none is charged for another's memory."""
        kept_gib = _SLEEPER_GIB * (len(self._arms) - 1) + _CONTEXT_GIB
        kept = kept_gib / self._total_gib if self._total_gib else 0
        most = math.floor(100 * (self._free_share - kept)) / 100
        return {name: min(arm.needs.memory_share or _USUAL_SHARE, most) for name, arm in self._arms.items()}

    def _holds(self, arm: Tenant, share: float, least_cache_gib: float) -> bool:
        needs = arm.needs
        weights = arm.size.weights_gib
        cache = needs.cache_bytes / 2**30 if needs.cache_bytes else least_cache_gib / needs.gpus
        return bool(weights and weights / needs.gpus + _HEADROOM_GIB + cache <= share * self._total_gib)

    def withheld_kv_tokens(self, shares: Mapping[str, float]) -> dict[str, int | None]:
        tokens: dict[str, int | None] = {}
        for name, share in shares.items():
            arm = self._arms[name]
            if withheld := arm.withheld_share(share):
                gib = withheld * self._total_gib * arm.needs.gpus
                tokens[name] = round(gib / arm.size.token_gib) if gib and arm.size.token_gib else None
        return tokens

    def _serves_as_in_service(self, arm: Tenant, share: float) -> bool:
        """Whether an arm starts with this share, and its load cannot feel what the share withholds."""
        size = arm.size
        cache_gib = size.request_gib
        if arm.withheld_share(share):
            if size.token_gib is None:
                return False
            cache_gib = max(cache_gib, _MARGIN * size.demand_tokens * size.token_gib)
        return self._holds(arm, share, cache_gib)

    def fits_together(self) -> bool:
        shares = self.shares_together
        for name, share in shares.items():
            arm = self._arms[name]
            # A server whose weights take most of its share may run out of memory under load.
            is_roomy = self._holds(arm, share, arm.size.weights_gib or 0)
            if not (arm.needs.memory_share or (is_roomy and self._serves_as_in_service(arm, share))):
                return False
        return sum(shares.values()) <= _USUAL_SHARE * self._free_share

    def fits_in_turn(self) -> bool:
        host_gib = sum(
            _PINNED_FACTOR * (arm.size.weights_gib or 0) + _PROCESSES_GIB * arm.needs.gpus
            for arm in self._arms.values()
        )
        return host_gib <= self._host_gib and all(
            self._serves_as_in_service(self._arms[name], share) for name, share in self.shares_in_turn.items()
        )

    def overlapped(self, layout: Layout) -> Layout | None:
        """None unless all arms fit at once, each with more KV cache than its load can feel."""
        arms = self._arms.values()
        if len({arm.needs.memory_share for arm in arms}) > 1:
            return None  # That difference is to be measured.
        weights = [arm.size.weights_gib or 0 for arm in arms]
        beside_weights_gib = self._free_share * self._total_gib - sum(weights)
        room_gib = beside_weights_gib / len(arms) - _HEADROOM_GIB - _CONTEXT_GIB
        needed_gib = 0.0
        for name, arm in self._arms.items():
            size = arm.size
            # On several GPUs, it is not known here how much of the cache each one holds.
            is_sizable = arm.needs.gpus == 1 and size.weights_gib and not arm.needs.cache_bytes
            if not (is_sizable and arm.cache_bytes_flag and size.token_gib and arm.service_share):
                return None
            share = self.shares_together[name] if layout.placement == "together" else arm.service_share
            room_gib = min(room_gib, self._cache_gib(arm, share))
            needed_gib = max(needed_gib, _MARGIN * max(size.request_gib, size.demand_tokens * size.token_gib))
        if needed_gib > room_gib:
            return None
        # The engine no longer measures what it needs beside the cache, so half of the room is left for that.
        cache_gib = max(needed_gib, room_gib / 2)
        # A server refuses to start unless its share is free, so it names no more than it will take.
        share = max(1, math.floor(100 * (min(weights) + cache_gib) / self._total_gib)) / 100
        args = {}
        withheld: dict[str, int | None] = {}
        for name, arm in self._arms.items():
            assert arm.cache_bytes_flag and arm.size.token_gib and arm.service_share
            args[name] = [*arm.share_args(share), arm.cache_bytes_flag, str(round(cache_gib * 2**30))]
            if layout.placement == "swap":
                args[name] += arm.engine.sleep_args
            withheld[name] = round((self._cache_gib(arm, arm.service_share) - cache_gib) / arm.size.token_gib)
        waking_gib = max(weights) + cache_gib + len(arms) * _HEADROOM_GIB
        spare_gib = sum(_HEADROOM_GIB if arm.has_light_load else math.inf for arm in arms)
        return Layout(
            layout.placement, layout.gpus, args, True, withheld, waking_gib=waking_gib, spare_gib=spare_gib
        )

    def _cache_gib(self, arm: Tenant, share: float) -> float:
        """About how much KV cache an arm on one GPU has with this share."""
        return share * self._total_gib - (arm.size.weights_gib or 0) - _HEADROOM_GIB

    def require_turns(self) -> None:
        """Refuses only what cannot work."""
        asleep_gib = sum(arm.size.weights_gib or 0 for arm in self._arms.values())
        if asleep_gib > self._host_gib:
            raise InputError(
                f"engine.placement 'swap' keeps about {asleep_gib:.0f} GiB of weights in the host's memory, "
                f"and {self._host_gib:.0f} GiB are free. Free more, or use 'alternate'."
            )
        if min(self.shares_in_turn.values()) <= 0:
            raise InputError("engine.placement 'swap' finds no free memory on the GPU. Stop what holds it.")

    def require_together(self) -> None:
        shares = self.shares_together
        if sum(shares.values()) > 1:
            flag = next(iter(self._arms.values())).engine.memory_share_flag
            raise InputError(
                f"engine.args: with this {flag}, {len(shares)} servers cannot share a GPU: they would take "
                f"{sum(shares.values()):.0%} of it. Lower it, or set engine.placement = 'auto'."
            )


def lay_out(arms: Mapping[str, Tenant], wanted: str, gpus: Sequence[Gpu], host_gib: float) -> Layout:
    """`gpus` are those that NVML shows. Without any, an engine may still run on a device of unknown size."""
    counts = {name: arm.needs.gpus for name, arm in arms.items()}
    largest = max(reversed(counts), key=counts.__getitem__)
    if gpus and len(gpus) < counts[largest]:
        raise InputError(
            f"The {largest}'s arguments ask for {counts[largest]} GPUs, but {len(gpus)} are visible. "
            "Lower the parallel sizes, or attach to servers that run on more."
        )
    room = _Room(arms, gpus[: counts[largest]], host_gib)
    enough_apart = len(gpus) >= sum(counts.values())
    if wanted == "auto":
        possible = {"together": room.fits_together(), "separate": enough_apart, "swap": room.fits_in_turn()}
        wanted = next((name for name, works in possible.items() if works), "alternate")
    if wanted == "separate":
        if not enough_apart:
            raise InputError(
                f"engine.placement 'separate' needs {sum(counts.values())} GPUs, but NVML shows {len(gpus)}. "
                "Use 'auto'."
            )
        unassigned = iter(gpus)
        apart = {name: list(itertools.islice(unassigned, count)) for name, count in counts.items()}
        return Layout("separate", apart, start_together=True)
    shared = {name: list(gpus[:count]) for name, count in counts.items()}
    if wanted == "alternate":
        return Layout("alternate", shared)
    if wanted == "swap":
        room.require_turns()
        shares = room.shares_in_turn
        args = {name: [*arm.share_args(shares[name]), *arm.engine.sleep_args] for name, arm in arms.items()}
        layout = Layout("swap", shared, args, withheld_kv_tokens=room.withheld_kv_tokens(shares))
        return replace(layout, overlapped=room.overlapped(layout))
    room.require_together()
    shares = room.shares_together
    args = {name: arms[name].share_args(share) for name, share in shares.items()}
    start_together = bool(gpus) and all(arm.needs.cache_bytes for arm in arms.values())
    layout = Layout("together", shared, args, start_together, room.withheld_kv_tokens(shares))
    return replace(layout, overlapped=room.overlapped(layout))
