"""What each arm took of the GPU, and the plan's limits on the draft's share."""

from collections.abc import Iterator
from statistics import fmean

import msgspec

from paircard.evidence import Evidence, Finding, Played, finding_of
from paircard.figures import ARMS, succeeded, tokens_seen, total_tokens


class ArmResources(msgspec.Struct, frozen=True):
    gpus: list[str] | None
    tensor_parallel: int | None
    draft_tensor_parallel: int | None
    # On one GPU.
    weights_gib: float | None
    kv_tokens: int | None
    # How many requests of the full context length, and of this run's longest, the KV cache holds.
    kv_full_requests: float | None
    kv_workload_requests: float | None
    peak_gpu_gib: float | None
    gpu_utilisation: float | None
    joules_per_token: float | None


def joules_per_token(evidence: Evidence, plays: list[Played]) -> float | None:
    joules = [played.gpu.joules for played in plays if played.gpu and played.gpu.joules is not None]
    loads = [evidence.load_at(played.place) for played in plays]
    tokens = total_tokens([record for load in loads for record in succeeded(load.records)])
    tokens = tokens and tokens + sum(tokens_seen(load.padding) for load in loads)
    return sum(joules) / tokens if tokens and len(joules) == len(plays) and sum(joules) > 0 else None


def arm_resources(evidence: Evidence) -> dict[str, ArmResources]:
    longest = max(
        ((r.prompt_tokens or 0) + (r.output_tokens or 0) for rs in evidence.records.values() for r in rs),
        default=0,
    )
    # Further arms play only the first rounds; energy is compared on loads that every arm played.
    timed = evidence.whole("timed")
    shared = set.intersection(
        *({p.place.round for p in timed if p.place.arm == a} for a in evidence.plan.arms)
    )
    found = {}
    for name in evidence.plan.arms:
        if not (launches := evidence.launches_of(name)):
            continue
        ready, config = launches[0].ready, launches[0].config or {}
        plays = [played for played in timed if played.place.arm == name]
        uses = [(played.gpu, played.timing.wall_s) for played in plays if played.gpu]
        busy = [(use.utilisation, wall) for use, wall in uses if use.utilisation is not None and wall > 0]
        kv_tokens = min((arm.ready.kv_tokens for arm in launches if arm.ready.kv_tokens), default=None)
        context = config.get("model.max_model_len")
        found[name] = ArmResources(
            gpus=ready.gpus,
            tensor_parallel=config.get("parallel.tensor_parallel_size"),
            draft_tensor_parallel=config.get("speculative.draft_tensor_parallel_size"),
            weights_gib=ready.log.weights_gib if ready.log else None,
            kv_tokens=kv_tokens,
            kv_full_requests=kv_tokens / context if kv_tokens and context else None,
            kv_workload_requests=kv_tokens / longest if kv_tokens and longest else None,
            peak_gpu_gib=max((use.peak_memory_gib for use, _ in uses if use.peak_memory_gib), default=None),
            gpu_utilisation=fmean([u for u, _ in busy], [wall for _, wall in busy]) if busy else None,
            joules_per_token=joules_per_token(evidence, [p for p in plays if p.place.round in shared]),
        )
    return found


def resource_gate(evidence: Evidence) -> Iterator[Finding]:
    arms, criteria = arm_resources(evidence), evidence.plan.criteria
    if not set(ARMS) <= arms.keys():
        return
    baseline, candidate = arms["baseline"], arms["candidate"]
    if (floor := criteria.min_kv_capacity_ratio) is not None:
        if baseline.kv_tokens and candidate.kv_tokens:
            ratio = candidate.kv_tokens / baseline.kv_tokens
            yield finding_of("pass" if ratio >= floor else "reject", "kv_capacity", ratio=ratio, limit=floor)
        else:
            yield finding_of("inconclusive", "resources_unobserved", case="kv_capacity")
    if (ceiling := criteria.max_extra_gpu_gib) is not None:
        # Under equal budgets the KV cache shrinks to make room, and then only the weights show the cost.
        peaks, weights = (
            (baseline.peak_gpu_gib, candidate.peak_gpu_gib),
            (baseline.weights_gib, candidate.weights_gib),
        )
        extra = max((b - a for a, b in (peaks, weights) if a is not None and b is not None), default=None)
        if extra is not None and (extra > ceiling or None not in peaks):
            yield finding_of(
                "pass" if extra <= ceiling else "reject", "gpu_memory", extra=extra, limit=ceiling
            )
        else:
            yield finding_of("inconclusive", "resources_unobserved", case="gpu_memory")
