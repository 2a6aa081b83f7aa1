"""What each arm took of the GPU, whether its placement left it enough, and the plan's limits on that."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean

import msgspec

from paircard.evidence import ArmLaunch, CountedLoad, Evidence, Finding, Played, finding_of
from paircard.figures import ARMS, CellData, succeeded, tokens_seen, total_tokens
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# A file's rows are taken to share text if this much of them is found in the prefix cache.
_SHARING_HIT_RATE = 0.1


class ArmResources(msgspec.Struct, frozen=True):
    gpus: list[str] | None
    tensor_parallel: int | None
    draft_tensor_parallel: int | None
    # On one GPU.
    weights_gib: float | None
    kv_tokens: int | None
    # How many requests of the full context length, and of this run's longest, the KV cache holds in service.
    kv_full_requests: float | None
    kv_workload_requests: float | None
    peak_gpu_gib: float | None
    gpu_utilisation: float | None
    joules_per_token: float | None
    # As kv_tokens, plus an estimate of what the placement withheld. The arms are compared by this.
    kv_tokens_in_service: int | None = None


def joules_per_token(evidence: Evidence, plays: list[Played]) -> float | None:
    joules = [played.gpu.joules for played in plays if played.gpu and played.gpu.joules is not None]
    loads = [evidence.load_at(played.place) for played in plays]
    tokens = total_tokens([record for load in loads for record in succeeded(load.records)])
    tokens = tokens and tokens + sum(tokens_seen(load.padding) for load in loads)
    return sum(joules) / tokens if tokens and len(joules) == len(plays) and sum(joules) > 0 else None


def _withheld_kv_tokens(arm: ArmLaunch) -> int | None:
    return arm.ready.log.withheld_kv_tokens if arm.ready.log else 0


def arm_resources(evidence: Evidence) -> dict[str, ArmResources]:
    longest = max(
        ((r.prompt_tokens or 0) + (r.output_tokens or 0) for rs in evidence.records.values() for r in rs),
        default=0,
    )
    # Further arms play only the first rounds; energy is compared on loads that every arm played.
    timed = evidence.completed_loads("timed")
    shared = set.intersection(
        *({p.place.round for p in timed if p.place.arm == a} for a in evidence.pair.arms)
    )
    found = {}
    for name in evidence.pair.arms:
        if not (launches := evidence.launches_of(name)):
            continue
        ready, config = launches[0].ready, launches[0].config or {}
        plays = [played for played in timed if played.place.arm == name]
        uses = [(played.gpu, played.timing.wall_s) for played in plays if played.gpu]
        busy = [(use.utilisation, wall) for use, wall in uses if use.utilisation is not None and wall > 0]
        kv_tokens = min((arm.ready.kv_tokens for arm in launches if arm.ready.kv_tokens), default=None)
        withheld = _withheld_kv_tokens(launches[0])
        in_service = kv_tokens + withheld if kv_tokens and withheld is not None else None
        context = config.get("model.max_model_len")
        found[name] = ArmResources(
            gpus=ready.gpus,
            tensor_parallel=config.get("parallel.tensor_parallel_size"),
            draft_tensor_parallel=config.get("speculative.draft_tensor_parallel_size"),
            weights_gib=ready.log.weights_gib if ready.log else None,
            kv_tokens=kv_tokens,
            kv_full_requests=in_service / context if in_service and context else None,
            kv_workload_requests=in_service / longest if in_service and longest else None,
            peak_gpu_gib=max((use.peak_memory_gib for use, _ in uses if use.peak_memory_gib), default=None),
            gpu_utilisation=fmean([u for u, _ in busy], [wall for _, wall in busy]) if busy else None,
            joules_per_token=joules_per_token(evidence, [p for p in plays if p.place.round in shared]),
            kv_tokens_in_service=in_service,
        )
    return found


def resource_gate(evidence: Evidence) -> Iterator[Finding]:
    arms, criteria = arm_resources(evidence), evidence.pair.criteria
    if not set(ARMS) <= arms.keys():
        return
    baseline, candidate = arms["baseline"], arms["candidate"]
    if (floor := criteria.min_kv_capacity_ratio) is not None:
        if baseline.kv_tokens_in_service and candidate.kv_tokens_in_service:
            ratio = candidate.kv_tokens_in_service / baseline.kv_tokens_in_service
            yield finding_of("pass" if ratio >= floor else "reject", "kv_capacity", ratio=ratio, limit=floor)
        elif baseline.kv_tokens and candidate.kv_tokens:
            yield finding_of(
                "inconclusive", "kv_withheld", case="capacity", placement=evidence.header.placement
            )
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


def withheld_cache_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A load that ran short of a KV cache that the placement made smaller does not show the service."""
    evidence = data.evidence
    searches = [
        played for played in evidence.completed_loads("search") if played.place.workload == data.cell.workload
    ]
    for name in ARMS:
        reduced = {
            arm.ready.launch: arm for arm in evidence.launches_of(name) if _withheld_kv_tokens(arm) != 0
        }
        loads = [evidence.load_at(played.place, played) for played in searches if played.place.arm == name]
        for load in (*data.loads(name), *loads):
            if (arm := reduced.get(load.place.launch)) and _ran_short(evidence, arm, load):
                yield finding_of("inconclusive", "kv_withheld", arm=name, placement=evidence.header.placement)
                return


def _ran_short(evidence: Evidence, arm: ArmLaunch, load: CountedLoad) -> bool:
    """Requests were preempted, or waited for room, or pushed text that they share out of the prefix cache."""
    rises = (load.played and load.played.counter_rises) or {}
    if rises.get("preemptions"):
        return True
    if not (capacity := arm.ready.kv_tokens):
        return False
    records = load.all_records
    held = _peak_tokens(records)
    if running := (arm.config or {}).get("scheduler.max_num_seqs"):  # The others wait, and hold no cache.
        replicas = (arm.config or {}).get("parallel.data_parallel_size") or 1
        held = min(held, sum(sorted(map(_tokens, records), reverse=True)[: running * replicas]))
    written = sum(map(_tokens, records)) - rises.get("cache_hits", 0)
    return held > capacity or (written > capacity and _shares_text(evidence, load.place.workload, rises))


def _shares_text(evidence: Evidence, workload: str, rises: dict[str, int]) -> bool:
    study = evidence.pair
    own = study.traffic.workload_named(workload)
    parts = study.traffic.mixed if own.weight else [own]
    if study.traffic.shares_prefixes(workload) or any(part.prefix_tokens for part in parts):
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
