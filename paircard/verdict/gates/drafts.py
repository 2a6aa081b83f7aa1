"""Gates on the candidate's drafts: that it makes them, and that their acceptance is sound and lasts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import linear_regression, pvariance

from paircard.evidence import Finding, Status, finding_of
from paircard.figures import CellData, reported_counters, succeeded
from paircard.verdict.speed import Judge

# So many drafted tokens with none accepted is no chance.
_ENOUGH_DRAFTED = 100
# A fall counts if it is by this share and these points, and this unlikely under a level acceptance.
_FALL_SHARE, _FALL_POINTS, _FALL_ALPHA = 1 / 3, 0.1, 0.002


def speculation_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    if not data.evidence.plan.speculates:
        return
    counters = data.counters("candidate")
    if counters is None and any((p.counter_rises or {}).get("draft_tokens") for p in data.plays("candidate")):
        yield finding_of("pass", "speculated")
        yield finding_of("note", "acceptance_untrusted")
    elif counters is None or not data.shows_drafts("candidate"):
        yield finding_of("inconclusive", "speculation_unobserved")
    elif counters["draft_tokens"]:
        yield finding_of("pass", "speculated")
    else:
        told = "drafts" not in counters and any(r.draft_tokens == 0 for r in data.records("candidate"))
        yield finding_of("reject", "speculation_inactive", case="replies" if told else "counters")


def acceptance_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A win is not one of speculation if nothing was accepted, and will not last if acceptance does not."""
    counters, rates = data.counters("candidate") or Counter(), _rates(data)
    if counters["draft_tokens"] >= _ENOUGH_DRAFTED and not counters["accepted"]:
        status: Status = "inconclusive" if judge.wins(data.rounds) else "note"
        yield finding_of(status, "acceptance_zero", drafted=counters["draft_tokens"])
    elif len(rates) >= 4 and _falls(rates):
        status = "inconclusive" if judge.wins(data.rounds) else "note"
        yield finding_of(status, "acceptance_decays", first=rates[0], last=rates[-1], rounds=len(rates))


def _rates(data: CellData) -> list[float]:
    """Of each round in turn."""
    trusted, rates = {load.place for load in data.trusted_loads("candidate") or []}, []
    for load in data.loads("candidate"):
        rises = load.played.counter_rises if load.played and load.place in trusted else None
        counted = rises if rises and "draft_tokens" in rises else reported_counters(succeeded(load.records))
        if counted and counted["draft_tokens"]:
            rates.append(counted.get("accepted", 0) / counted["draft_tokens"])
    return rates


def _falls(rates: Sequence[float]) -> bool:
    """Along a line, or in one step after which it stays low."""
    from scipy import special

    count = len(rates)
    steps = ([float(at >= step) for at in range(count)] for step in range(1, count - 1))
    for shape in (list(map(float, range(count))), *steps):
        slope, start = linear_regression(shape, rates)
        squares = math.fsum((rate - start - slope * x) ** 2 for x, rate in zip(shape, rates, strict=True))
        error = math.sqrt(squares / (count - 2) / (count * pvariance(shape)))
        large = -slope * shape[-1] > max(_FALL_SHARE * start, _FALL_POINTS)
        if large and slope < special.stdtrit(count - 2, _FALL_ALPHA / (count - 1)) * error:
            return True
    return False
