"""Gates on the servers' prompt caches, which can make one arm look faster than it is."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import json

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import ARMS, CellData, cached_share, succeeded
from paircard.verdict.checks import TooFewPrompts
from paircard.verdict.phrases import RUN_AGAIN
from paircard.verdict.speed import Judge

# Fresh prompts and a salt give both arms the same hits, give or take a block for each request.
_HIT_RATE_GAP = 0.05
_CACHES_OFF = "Turn both servers' prompt caches off."


class HitsAlike(Facts):
    code = "prefix_cache"

    def wording(self, status: Status) -> Wording:
        return Wording("Both arms hit the prefix cache alike.")


class HitsUnobserved(Facts):
    code = "prefix_cache"
    case: Literal["unobserved"] = "unobserved"

    def wording(self, status: Status) -> Wording:
        return Wording("Prefix-cache hits were not observed.")


class HitsUnequal(Facts):
    code = "prefix_cache"
    baseline: float
    candidate: float
    case: Literal["unequal"] = "unequal"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Prefix-cache hits were {self.baseline:.0%} in the baseline and {self.candidate:.0%} in the "
            "candidate.",
            "Unless that comes from the change itself, give both the same cache settings and restart them.",
        )


def prefix_cache_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    rates = [
        counters["cache_hits"] / max(1, counters["cache_queries"])
        for counters in map(data.counters, ARMS)
        if counters and "cache_queries" in counters
    ]
    if len(rates) < 2:
        yield HitsUnobserved().finding("note")
        return
    baseline, candidate = rates
    if abs(candidate - baseline) <= _HIT_RATE_GAP:
        yield HitsAlike().finding("pass")
    else:
        study = data.evidence.pair
        # Another engine, or other flags, may really cache more. That is then a part of the gain.
        caches_alike = study.changes_only_speculation or not (study.changes or study.differs)
        flatters_a_win = caches_alike and candidate > baseline and judge.wins(data.rounds)
        yield HitsUnequal(baseline, candidate).finding("inconclusive" if flatters_a_win else "note")


class WholePromptsCached(Facts):
    code = "stale_cache"
    arm: str
    cached: int
    replies: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The {self.arm} had {self.cached} of {self.replies} whole prompts in its cache from earlier.",
            _CACHES_OFF,
        )


class BaselineWonByCache(Facts):
    code = "stale_cache"
    baseline: float
    candidate: float
    case: Literal["won"] = "won"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The baseline won with {self.baseline:.0%} of its prompts cached, against {self.candidate:.0%}.",
            _CACHES_OFF,
        )


def _repeated_by_a_log(data: CellData, arm: str) -> set[int]:
    """The requests whose prompt the same load had sent before. The service found those in its cache too."""
    repeats: set[int] = set()
    if not data.evidence.pair.traffic.workload_named(data.cell.workload).log_requests:
        return repeats
    for load in data.loads(arm):
        sent = set()
        for record in sorted(load.all_records, key=lambda record: record.sent_s):
            request = data.evidence.requests[record.request]
            prompt = json.encode([request.prompt, request.messages, request.extra, request.cache])
            if prompt in sent:
                repeats.add(request.id)
            sent.add(prompt)
    return repeats


def stale_cache_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Judges a cache that no salt empties, by what each reply says that it took from it."""
    for arm in ARMS:
        replies = succeeded(data.records(arm))
        repeats = _repeated_by_a_log(data, arm)
        cached = sum(reply.prompt_was_cached and reply.request not in repeats for reply in replies)
        # This blocks even if both arms are alike, since it hides what the draft costs in reading prompts.
        if cached > _HIT_RATE_GAP * len(replies):
            yield WholePromptsCached(arm, cached, len(replies)).finding("inconclusive")
            return
    if data.evidence.pair.traffic.shares_prefixes(data.cell.workload):
        return  # Its hits are the service's own, and to lose them is a real cost.
    baseline = _reported_hit_rate(data, "baseline")
    candidate = _reported_hit_rate(data, "candidate")
    if baseline - candidate > _HIT_RATE_GAP and judge.verdict(data.rounds) == "reject":
        yield BaselineWonByCache(baseline, candidate).finding("inconclusive")


class PromptsRepeatedInOneCache(Facts):
    code = "stale_cache"
    requests: int
    prompts: int
    case: Literal["repeats"] = "repeats"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"A load sent {self.requests} requests from {self.prompts} prompts into one prefix cache, "
            "so reading the prompts was not measured.",
            RUN_AGAIN,
        )


def repeats_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """If one cache salt has more requests than the file has rows, some found themselves in the cache."""
    workload = data.evidence.pair.traffic.workload_named(data.cell.workload)
    file = Path(workload.file or "").name
    rows = [check.prompts for check in TooFewPrompts.among(data.evidence.header.checks) if check.file == file]
    if not rows or workload.has_sessions:
        return
    for load in data.loads("baseline"):
        by_salt = Counter(data.evidence.requests[record.request].cache for record in load.all_records)
        most_requests = max(by_salt.values(), default=0)
        if most_requests > rows[0]:
            yield PromptsRepeatedInOneCache(requests=most_requests, prompts=rows[0]).finding("inconclusive")
            return


class CacheHitsLost(Facts):
    code = "cache_hits_lost"
    worth_knowing = True
    baseline: float
    candidate: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate took {self.candidate:.0%} of prompt tokens from its prefix cache, and the "
            f"baseline {self.baseline:.0%}.",
            "Give its cache more memory, or try a method that needs less of it.",
        )


def lost_hits_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A draft takes room in the cache, and some methods cannot use all of a cached prefix."""
    rates = [
        counters["cache_hits"] / counters["cache_queries"]
        for counters in map(data.counters, ARMS)
        if counters and counters["cache_queries"]
    ]
    if len(rates) < 2:
        if all(record.cached_tokens is None for record in data.records("candidate")):
            return
        rates = [_reported_hit_rate(data, arm) for arm in ARMS]
    baseline, candidate = rates
    if baseline - candidate > _HIT_RATE_GAP:
        yield CacheHitsLost(baseline, candidate).finding("note")


def _reported_hit_rate(data: CellData, arm: str) -> float:
    """The share of prompt tokens that the arm's replies say they took from the cache."""
    replies = succeeded(data.records(arm))
    return cached_share(replies, sum(reply.prompt_tokens or 0 for reply in replies)) or 0.0
