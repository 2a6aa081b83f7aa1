"""What each arm took of the GPU, whether its placement left it enough, and the plan's limits on that."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Literal

import msgspec

from paircard.evidence import ArmLaunch, CountedLoad, Evidence, Facts, Finding, Played, Status, Wording
from paircard.figures import ARMS, CellData, succeeded, tokens_seen, total_tokens
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# A file's rows are taken to share text if this much of them is found in the prefix cache.
_SHARING_HIT_RATE = 0.1
_TAKE_LESS = "Let the candidate take less memory, as with a smaller draft, or relax the limit."
_ALTERNATE = 'Run again with engine.placement = "alternate".'


class ArmResources(msgspec.Struct, frozen=True):
    gpus: list[str] | None
    tensor_parallel: int | None
    draft_tensor_parallel: int | None
    # The weights on one GPU.
    weights_gib: float | None
    kv_tokens: int | None
    # How many requests of the full context length, and of this run's longest, the KV cache holds in service.
    kv_full_requests: float | None
    kv_workload_requests: float | None
    peak_gpu_gib: float | None
    gpu_utilisation: float | None
    joules_per_token: float | None
    # The KV cache plus an estimate of what the placement withheld. The arms are compared by this.
    kv_tokens_in_service: int | None = None
    gpu_count: int | None = None


def joules_per_token(evidence: Evidence, plays: list[Played]) -> float | None:
    """None unless the energy of every load is known."""
    joules = [played.gpu.joules for played in plays if played.gpu and played.gpu.joules is not None]
    loads = [evidence.load_at(played.place) for played in plays]
    judged_tokens = total_tokens([record for load in loads for record in succeeded(load.records)])
    if not judged_tokens or len(joules) < len(plays) or sum(joules) <= 0:
        return None
    return sum(joules) / (judged_tokens + sum(tokens_seen(load.padding) for load in loads))


def _withheld_kv_tokens(arm: ArmLaunch) -> int | None:
    return arm.ready.log.withheld_kv_tokens if arm.ready.log else 0


def arm_resources(evidence: Evidence) -> dict[str, ArmResources]:
    names = evidence.pair.arms
    records = (record for records in evidence.records.values() for record in records)
    longest_request = max(map(_tokens, records), default=0)
    timed = evidence.completed_loads("timed")
    # Further arms play only the first rounds. Energy is compared on the rounds that every arm played.
    rounds_by_arm = [{played.place.round for played in timed if played.place.arm == name} for name in names]
    shared_rounds = set.intersection(*rounds_by_arm)
    return {
        name: _resources_of(evidence, name, longest_request, shared_rounds)
        for name in names
        if evidence.launches_of(name)
    }


def _resources_of(
    evidence: Evidence, name: str, longest_request: int, shared_rounds: set[int]
) -> ArmResources:
    launches = evidence.launches_of(name)
    ready = launches[0].ready
    config = launches[0].config or {}
    plays = [played for played in evidence.completed_loads("timed") if played.place.arm == name]
    kv_tokens = min(filter(None, (launch.ready.kv_tokens for launch in launches)), default=None)
    withheld = _withheld_kv_tokens(launches[0])
    in_service = kv_tokens + withheld if kv_tokens and withheld is not None else None
    context = config.get("model.max_model_len")
    peaks = (played.gpu.peak_memory_gib for played in plays if played.gpu)
    shared_plays = [played for played in plays if played.place.round in shared_rounds]
    return ArmResources(
        gpus=ready.gpus,
        tensor_parallel=config.get("parallel.tensor_parallel_size"),
        draft_tensor_parallel=config.get("speculative.draft_tensor_parallel_size"),
        weights_gib=ready.log.weights_gib if ready.log else None,
        kv_tokens=kv_tokens,
        kv_full_requests=in_service / context if in_service and context else None,
        kv_workload_requests=in_service / longest_request if in_service and longest_request else None,
        peak_gpu_gib=max(filter(None, peaks), default=None),
        gpu_utilisation=_mean_utilisation(plays),
        joules_per_token=joules_per_token(evidence, shared_plays),
        kv_tokens_in_service=in_service,
        gpu_count=evidence.gpus_of(name),
    )


def _mean_utilisation(plays: Sequence[Played]) -> float | None:
    """Each load counts by its duration."""
    utilisations = []
    seconds = []
    for played in plays:
        if played.gpu and played.gpu.utilisation is not None and played.timing.wall_s > 0:
            utilisations.append(played.gpu.utilisation)
            seconds.append(played.timing.wall_s)
    return fmean(utilisations, weights=seconds) if utilisations else None


class KvCapacityJudged(Facts):
    code = "kv_capacity"
    ratio: float
    limit: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate keeps {self.ratio:.1%} of the KV capacity; the plan asks for {self.limit:.1%}.",
            _TAKE_LESS if status == "reject" else None,
        )


class KvCapacityWithheld(Facts):
    code = "kv_withheld"
    placement: str | None
    case: Literal["capacity"] = "capacity"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The placement '{self.placement}' left the arms less KV cache than they have in service, and "
            "criteria.min_kv_capacity_ratio depends on that.",
            _ALTERNATE,
        )


class GpuMemoryJudged(Facts):
    code = "gpu_memory"
    extra: float
    limit: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate takes {self.extra:.2f} GiB more GPU memory; the plan allows {self.limit:g}.",
            _TAKE_LESS if status == "reject" else None,
        )


class ResourceUnobserved(Facts):
    code = "resources_unobserved"
    case: Literal["kv_capacity", "gpu_memory"]

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "kv_capacity":
                message = "KV capacity was not observed, and criteria.min_kv_capacity_ratio depends on it."
            case "gpu_memory":
                message = "Peak GPU memory was not observed, and criteria.max_extra_gpu_gib depends on it."
        return Wording(message, "Launch the servers, or drop the limit.")


def resource_gate(evidence: Evidence) -> Iterator[Finding]:
    arms = arm_resources(evidence)
    if not set(ARMS) <= arms.keys():
        return
    baseline = arms["baseline"]
    candidate = arms["candidate"]
    criteria = evidence.pair.criteria
    if criteria.min_kv_capacity_ratio is not None:
        yield _judge_kv_capacity(
            baseline, candidate, criteria.min_kv_capacity_ratio, evidence.header.placement
        )
    if criteria.max_extra_gpu_gib is not None:
        yield _judge_gpu_memory(baseline, candidate, criteria.max_extra_gpu_gib)


def _judge_kv_capacity(
    baseline: ArmResources, candidate: ArmResources, floor: float, placement: str | None
) -> Finding:
    if baseline.kv_tokens_in_service and candidate.kv_tokens_in_service:
        ratio = candidate.kv_tokens_in_service / baseline.kv_tokens_in_service
        return KvCapacityJudged(ratio, limit=floor).finding("pass" if ratio >= floor else "reject")
    if baseline.kv_tokens and candidate.kv_tokens:
        return KvCapacityWithheld(placement).finding("inconclusive")
    return ResourceUnobserved("kv_capacity").finding("inconclusive")


def _judge_gpu_memory(baseline: ArmResources, candidate: ArmResources, ceiling: float) -> Finding:
    # Under equal budgets the KV cache shrinks to make room, and then only the weights show the cost.
    peaks = (baseline.peak_gpu_gib, candidate.peak_gpu_gib)
    weights = (baseline.weights_gib, candidate.weights_gib)
    rises = [after - before for before, after in (peaks, weights) if before is not None and after is not None]
    if rises and max(rises) > ceiling:
        return GpuMemoryJudged(extra=max(rises), limit=ceiling).finding("reject")
    if None in peaks:
        return ResourceUnobserved("gpu_memory").finding("inconclusive")
    return GpuMemoryJudged(extra=max(rises), limit=ceiling).finding("pass")


class RanShortOfWithheldKv(Facts):
    code = "kv_withheld"
    arm: str
    placement: str | None

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The {self.arm} ran short of KV cache, of which the placement '{self.placement}' left it less "
            "than it has in service.",
            _ALTERNATE,
        )


def withheld_cache_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A load that ran short of a KV cache that the placement made smaller does not show the service."""
    evidence = data.evidence
    for name in ARMS:
        launches = evidence.launches_of(name)
        reduced = {launch.ready.launch: launch for launch in launches if _withheld_kv_tokens(launch) != 0}
        searches = [
            evidence.load_at(played.place, played)
            for played in evidence.completed_loads("search")
            if played.place.arm == name and played.place.workload == data.cell.workload
        ]
        for load in (*data.loads(name), *searches):
            if load.place.launch in reduced and _ran_short(evidence, reduced[load.place.launch], load):
                yield RanShortOfWithheldKv(name, evidence.header.placement).finding("inconclusive")
                return


def _ran_short(evidence: Evidence, arm: ArmLaunch, load: CountedLoad) -> bool:
    """Requests were preempted, or waited for room, or pushed text that they share out of the prefix cache."""
    rises = (load.played and load.played.counter_rises) or {}
    if rises.get("preemptions"):
        return True
    capacity = arm.ready.kv_tokens
    if not capacity:
        return False
    records = load.all_records
    held = _peak_tokens(records)
    if running := (arm.config or {}).get("scheduler.max_num_seqs"):  # The others wait, and hold no cache.
        replicas = (arm.config or {}).get("parallel.data_parallel_size") or 1
        held = min(held, sum(sorted(map(_tokens, records), reverse=True)[: running * replicas]))
    written = sum(map(_tokens, records)) - rises.get("cache_hits", 0)
    return held > capacity or (written > capacity and _shares_text(evidence, load.place.workload, rises))


def _shares_text(evidence: Evidence, workload: str, rises: dict[str, int]) -> bool:
    traffic = evidence.pair.traffic
    named = traffic.workload_named(workload)
    parts = traffic.mixed if named.weight else [named]
    if traffic.shares_prefixes(workload) or any(part.prefix_tokens for part in parts):
        return True
    has_hits = rises.get("cache_hits", 0) > _SHARING_HIT_RATE * rises.get("cache_queries", 0)
    return has_hits and any(part.file for part in parts)


def _tokens(record: Record) -> int:
    return (record.prompt_tokens or 0) + (record.output_tokens or 0)


def _peak_tokens(records: Sequence[Record]) -> int:
    """The most that the requests in flight at one time came to, each at its full length."""
    changes = [(record.sent_s, _tokens(record)) for record in records]
    changes += [(record.ended_s, -_tokens(record)) for record in records]
    return max(accumulate(change for _, change in sorted(changes)), default=0)
