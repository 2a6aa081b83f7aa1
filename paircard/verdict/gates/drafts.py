"""Gates on the candidate's drafts: that it makes them, and that their acceptance is sound and lasts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import linear_regression, pvariance

from msgspec import json
from msgspec.structs import replace

from paircard.evidence import Finding, Played, Status, finding_of
from paircard.figures import CellData, reported_counters, succeeded
from paircard.verdict.diagnosis import acceptance
from paircard.verdict.speed import Judge
from paircard_servers import LAUNCHED

# So many drafted tokens with none accepted is no chance.
_ENOUGH_DRAFTED = 100
_EVERY_STEP = 0.97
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
    elif data.scheduled_off and not (data.cell.rate and counters["draft_tokens"]):
        yield finding_of("note", "speculation_off")  # A batch that shrinks for a moment may still get drafts.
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


def lookup_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """No lookup finds something in every step, so one that always drafts counts its misses as drafts."""
    if data.evidence.plan.speculation_method in LAUNCHED.lookup_methods:
        seen = acceptance(data)
        if seen and (seen.drafting_share or 0) >= _EVERY_STEP:
            yield finding_of("note", "misses_counted")


def memory_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A method that remembers its answers has a perfect draft for a prompt that it meets again."""
    evidence, sent, again = data.evidence, set[tuple[int, bytes]](), set[int]()
    if not LAUNCHED.remembers(evidence.plan.speculation):
        return
    for played in (one for one in evidence.entries(Played) if one.place.arm == "candidate"):
        around = (replace(played.place, phase=phase) for phase in ("lead-in", played.place.phase, "tail"))
        for record in (record for place in around for record in evidence.records.get(place, [])):
            request = evidence.requests[record.request]
            if (key := (played.place.launch, json.encode([request.prompt, request.messages]))) in sent:
                again.add(record.request)
            sent.add(key)
    if repeated := sum(pair[0].request in again for pair in data.replies):
        fresh = data.paired(keep=lambda pair: pair[0].request not in again)
        status: Status = "inconclusive" if judge.wins(data.rounds) and not judge.wins(fresh) else "note"
        yield finding_of(status, "remembered", repeated=repeated, replies=len(data.replies))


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
