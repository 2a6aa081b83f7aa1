"""Gates on the candidate's drafts: that it makes them, and that their acceptance is sound and lasts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import linear_regression, pvariance
from typing import Literal

from paircard.evidence import Finding, Status, finding_of
from paircard.figures import CellData, reported_counters, succeeded
from paircard.verdict.diagnosis import acceptance
from paircard.verdict.speed import Judge
from paircard_servers import LOOKUP_METHODS

# So many drafted tokens with none accepted is no chance.
_ENOUGH_DRAFTED = 100
_EVERY_STEP = 0.97
# A fall counts if it is by this share and these points, and this unlikely under a level acceptance.
_FALL_SHARE, _FALL_POINTS, _FALL_ALPHA = 0.3, 0.1, 0.001
# Single replies can make a fall sure. With more than a few rounds, these must hint at it too, since one
# lucky round is no fall.
_FEW_ROUNDS, _HINT_ALPHA = 5, 0.02


def speculation_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    if not data.evidence.pair.candidate.speculates:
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
    elif shown_by := _decay_shown_by(data, rates):
        status = "inconclusive" if judge.wins(data.rounds) else "note"
        facts = {"first": rates[0], "last": rates[-1], "rounds": len(rates)}
        # The replies of a round may share its luck, so only further rounds can confirm what they show.
        yield finding_of(status, "acceptance_decays", **facts, curable=shown_by == "replies")


def lookup_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """No lookup finds something in every step, so one that always drafts counts its misses as drafts."""
    if data.evidence.pair.candidate.speculation_method in LOOKUP_METHODS:
        seen = acceptance(data)
        if seen and (seen.drafting_share or 0) >= _EVERY_STEP:
            yield finding_of("note", "misses_counted")


def memory_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A method that remembers has a perfect draft for a prompt that it meets again, so those do not count."""
    if repeated := sum(pair[0].request in data.remembered for pair in data.replies):
        status: Status = "inconclusive" if 2 * repeated > len(data.replies) else "note"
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


def _decay_shown_by(data: CellData, rates: Sequence[float]) -> Literal["rounds", "replies"] | None:
    """The counters must show a large fall, and either their rounds or the single replies a sure one."""
    count = len(rates)
    if count < 3:
        return None
    # It may fall along a line, or in one step after which it stays low.
    shapes = [list(range(count)), *([int(at >= step) for at in range(count)] for step in range(1, count - 1))]
    alpha = _FALL_ALPHA / len(shapes)
    falling = [shape for shape in shapes if _is_large_fall(shape, rates)]
    if any(_slopes_down(list(zip(shape, rates, strict=True)), alpha) for shape in falling):
        return "rounds"
    loads = data.loads("candidate")
    for shape in falling if count == len(loads) else []:
        is_hinted = _slopes_down(list(zip(shape, rates, strict=True)), _HINT_ALPHA / len(shapes))
        if count > _FEW_ROUNDS and not is_hinted:
            continue
        tokens_a_chunk = [
            (x, tokens / record.later_chunks)
            for x, load in zip(shape, loads, strict=True)
            for record in succeeded(load.records)
            if record.later_chunks and (tokens := record.tokens_after_first_chunk)
        ]
        if _slopes_down(tokens_a_chunk, alpha):
            return "replies"
    return None


def _is_large_fall(shape: Sequence[int], rates: Sequence[float]) -> bool:
    slope, start = linear_regression(shape, rates)
    return -slope * shape[-1] > max(_FALL_SHARE * start, _FALL_POINTS)


def _slopes_down(points: Sequence[tuple[int, float]], alpha: float) -> bool:
    """A one-sided t test on the slope of the least-squares line."""
    from scipy import special

    xs, ys = [x for x, _ in points], [y for _, y in points]
    if len(points) < 4 or len(set(xs)) < 2:
        return False
    slope, start = linear_regression(xs, ys)
    squares = math.fsum((y - start - slope * x) ** 2 for x, y in points)
    error = math.sqrt(squares / (len(points) - 2) / (len(points) * pvariance(xs)))
    return bool(slope < special.stdtrit(len(points) - 2, alpha) * error - 1e-9)
