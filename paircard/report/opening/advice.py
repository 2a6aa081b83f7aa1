"""A card's advice: what to do and at which loads, the gain, and its price."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import Finding
from paircard.plan import Cell
from paircard.report.change import switches_speculation_on
from paircard.report.diagnosis import cause_in_words
from paircard.report.opening.brevity import MOST_WORDS, Point, briefly, quoted, word_count
from paircard.report.opening.grounds import (
    decided,
    gaining_cells,
    least_gaining_sizes,
    served_cells,
    sound_cells,
    speedup_of,
)
from paircard.report.opening.places import listed, load_in_words, names, where
from paircard.report.opening.prices import is_free, prices
from paircard.report.sizing.saving import brief_savings
from paircard.verdict import (
    CacheHitsLost,
    CapacityJudged,
    Card,
    CellResult,
    FleetLarger,
    LatencyJudged,
    ScheduledLikeBaseline,
    is_about_speed,
)
from paircard_servers import SCHEDULE

# The ranks of what an advice says, where it has no room for all.
_GROUND, _CONDITION, _PRICE, _SAVING, _DETAIL, _ASIDE = range(6)
_DO_NOT_DEPLOY = "Do not deploy it"
_NOT_YET = "Do not switch yet"


class Advice(NamedTuple):
    # It is the card's title, and follows from the verdict, as the exit code does.
    decision: str
    grounds: str


class _Words(NamedTuple):
    """How the advice speaks of one kind of change."""

    switch: str
    keep: str
    # It follows "Do not", "can" and "So".
    verb: str
    passes: str
    fails: str


def _words(card: Card) -> _Words:
    if card.criteria.tolerance:
        passes = f"It stays within the tolerance of {card.criteria.tolerance * 100:g}%"
        return _Words("Go ahead", "Keep what you have", "switch", passes, "It is worse than the plan allows")
    if switches_speculation_on(card):
        return _Words(
            "Turn speculation on", "Leave speculation off", "turn it on", "It pays", "It does not pay"
        )
    return _Words("Switch", "Keep what you have", "switch", "It pays", "It does not pay")


def advised(card: Card) -> Card:
    advice = advice_on(card)
    return replace(card, advice=f"{advice.decision}. {advice.grounds}")


def advice_on(card: Card) -> Advice:
    decision, points = _decision(card)
    return Advice(decision, briefly(points, MOST_WORDS - word_count(decision)))


def _decision(card: Card) -> tuple[str, list[Point]]:
    ending = next((ending for ending in card.endings if ending.blocks), None)
    if card.verdict == "inconclusive" and ending:
        points = [quoted(_GROUND, ending.message), Point(_CONDITION, ending.remedy or "")]
        return "Do not decide on this run", points
    if card.verdict == "reject" and (fault := _fault(card)):
        if not card.cells:
            return "Fix the plan", [Point(_GROUND, "This pair cannot run."), *_reason_and_remedy(fault)]
        return _DO_NOT_DEPLOY, list(_reason_and_remedy(fault))
    if card.self_comparison and not card.criteria.tolerance:
        return "There is nothing to switch", [Point(_GROUND, "This measures the baseline against itself.")]
    if card.criteria.goal == "capacity" or card.reasons[0].code == CapacityJudged.code:
        return _by_capacity(card)
    if card.verdict == "accept":
        up_to = f" up to {load_in_words(card.pays_up_to)}" if card.pays_up_to else ""
        return _words(card).switch + up_to, list(_win(card))
    if card.verdict == "reject":
        return _after_a_loss(card), [*_loss(card), *_partial_gain(card), *_saving(card)]
    return _NOT_YET, [*_open_question(card), *_partial_gain(card), *_saving(card)]


def _fault(card: Card) -> Finding | None:
    """A gate that rejects, as opposed to a criterion on speed."""
    faults = (finding for finding in card.reasons if finding.status == "reject")
    return next((finding for finding in faults if not is_about_speed(finding)), None)


def _reason_and_remedy(finding: Finding) -> Iterator[Point]:
    place = f"On {Cell.of(finding)}: " if finding.workload else ""
    yield quoted(_CONDITION, place + finding.message)
    yield Point(_SAVING, (finding.remedy or "").removeprefix(f"{_DO_NOT_DEPLOY}. "))


def _by_capacity(card: Card) -> tuple[str, list[Point]]:
    words = _words(card)
    each = " for each GPU" if len({size.gpus_per_replica for size in card.sizing} - {None}) > 1 else ""
    if card.verdict == "accept":
        return words.switch, [Point(_GROUND, f"It has more capacity{each}."), *_saving(card), *_price(card)]
    if card.verdict == "reject":
        ground = f"It has less capacity{each}."
        if FleetLarger.of(card.reasons[0]):
            ground = "Your demand does not fill its larger replicas."
        elif card.criteria.goal != "capacity":
            ground = f"It passes at the tested loads, but has less capacity{each}."
        return words.keep, [Point(_GROUND, ground), *_saving(card)]
    reason = card.reasons[0]
    if reason.code != CapacityJudged.code:  # Capacities beside a spoiled measurement would mislead.
        return _NOT_YET, list(_reason_and_remedy(reason))
    is_all_said = reason.facts["case"] in ("both", "unfinished")
    return _NOT_YET, [*_reason_and_remedy(reason), *(() if is_all_said else _saving(card, _DETAIL))]


def _win(card: Card) -> Iterator[Point]:
    won = gaining_cells(card) or decided(card, "accept")
    yield Point(_GROUND, f"{_words(card).passes} {where(card, won)}.")
    unchanged = [cell for cell in decided(card, "accept") if cell.has(ScheduledLikeBaseline.code)]
    if unchanged and unchanged != won:
        deed = "turns drafts off" if switches_speculation_on(card) else "drafts as the baseline does"
        yield Point(_DETAIL, f"Its schedule {deed} {where(card, unchanged)}, and does no harm there.")
    if card.pays_up_to:
        yield _only_up_to_there(card)
    elif card.past_gain:
        yield Point(_DETAIL, "It does no harm at the heavier loads.")
    if card.gain_begins_at:
        yield Point(_DETAIL, "It does no harm at the lighter loads.")
    if unreached := _beyond_reach(card):
        yield Point(_CONDITION, f"It could not be measured {where(card, unreached)}.")
    yield from gain_and_price(card)


def _beyond_reach(card: Card) -> list[CellResult]:
    """The cells that decide nothing, and whose measurement was spoiled."""
    sound = sound_cells(card)
    uncounted = (cell for cell in card.cells if not cell.decisive and cell not in card.past_gain)
    return [
        cell for cell in uncounted if cell.rounds and cell.verdict == "inconclusive" and cell not in sound
    ]


def gain_and_price(card: Card) -> list[Point]:
    """Of the cells that won. Ranks 0 and 1 are left for what must come before them."""
    points = [*_least_gain(card), *_price(card), *_saving(card)]
    if is_free(card):
        points.append(Point(_ASIDE, "The first token comes no later."))
    return points


def _least_gain(card: Card) -> Iterator[Point]:
    won = gaining_cells(card)
    if overloaded := [cell for cell in won if cell.latency_speedup.value is None]:
        yield Point(_DETAIL, f"On {Cell.of(overloaded[0])} only the candidate keeps up.")
    if timed := [cell for cell in won if cell.latency_ms]:
        cell = min(timed, key=speedup_of)
        least = "its worst case" if card.criteria.tolerance else "where it gains least"
        yield Point(
            _DETAIL, f"On {Cell.of(cell)}, {f'{least}, ' if len(timed) > 1 else ''}{_latencies(cell)}."
        )


def _latencies(cell: CellResult) -> str:
    answers = "answers of equal length" if cell.sampled else "answers"
    after, before = (f"{cell.latency_ms[arm]:,.0f} ms" for arm in ("candidate", "baseline"))
    return f"{answers} take {after} instead of {before}"


def _price(card: Card, cells: list[CellResult] | None = None) -> Iterator[Point]:
    """In those cells, or else in all that a server would meet."""
    phrases = [price.phrase for price in prices(card, cells or served_cells(card))]
    if phrases:
        fewer = (f"The price includes {listed(phrases[:count])}." for count in range(len(phrases) - 1, 0, -1))
        yield Point(_PRICE, f"The price is {listed(phrases)}.", *fewer)


def _saving(card: Card, rank: int = _SAVING) -> Iterator[Point]:
    if (sizes := least_gaining_sizes(card)) and card.limits:
        wordings = brief_savings(*sizes, card.limits.demand)
        if proposes_schedule(card):
            wordings = [f"Without the schedule, {text[0].lower()}{text[1:]}" for text in wordings]
        if len(card.sizing) > len(sizes):
            place = f"On {sizes.baseline.workload!r}, its worst case,"
            wordings = [f"{place} {text[0].lower()}{text[1:]}" for text in wordings]
        yield Point(rank, *wordings)
    if any(size.limited_by == "unfinished" for size in card.sizing):
        yield Point(_DETAIL, "To finish the search, run again with --resume.")


def proposes_schedule(card: Card) -> bool:
    """Whether `deploy_command` has a schedule that was made for `pays_up_to`, and so was not measured."""
    command = card.deploy_command or ""
    planned = json.dumps({SCHEDULE: card.speculation.get(SCHEDULE)})[1:-1]
    return card.pays_up_to is not None and SCHEDULE in command and planned not in command


def _only_up_to_there(card: Card) -> Point:
    assert card.pays_up_to
    load = load_in_words(card.pays_up_to) if card.verdict == "accept" else "that load"
    if proposes_schedule(card):
        deed = "drafts" if switches_speculation_on(card) else "has the new length"
        return Point(_CONDITION, f"The schedule below {deed} only up to {load}, and is untested.")
    return Point(_CONDITION, f"So {_words(card).verb} only on servers that stay at or below {load}.")


def _after_a_loss(card: Card) -> str:
    words = _words(card)
    if card.pays_up_to:
        return f"Do not {words.switch.lower()} as planned"
    return f"{words.keep} for this mix of traffic" if _gaining_workloads(card) else words.keep


def _latency_passed(cell: CellResult) -> bool:
    return any(finding.code == LatencyJudged.code and finding.status == "pass" for finding in cell.findings)


def _loss(card: Card) -> Iterator[Point]:
    rejected = decided(card, "reject")
    is_only_a_limit = all(map(_latency_passed, rejected)) and not card.criteria.tolerance
    fails = "It is faster, but misses a limit" if is_only_a_limit else _words(card).fails
    yield Point(_GROUND, f"{fails} {where(card, rejected)}.")
    cell = min(rejected, key=lambda cell: cell.latency_speedup.value or 0)
    reason = next(finding for finding in (*cell.findings, *card.findings) if finding.status == "reject")
    rank = _DETAIL if gaining_cells(card) else _CONDITION
    if cell.latency_ms and reason.code == LatencyJudged.code:
        loss = f"On {Cell.of(cell)}, {_latencies(cell)}"
        asked = f"where the plan asks for {card.criteria.min_latency_speedup:.3g}"
        yield Point(rank, f"{loss}, a speed-up of {speedup_of(cell):.2f} {asked}.", f"{loss}.")
    else:
        yield quoted(rank, f"On {Cell.of(cell)}: {reason.message}")
    if lost := next((finding for finding in cell.findings if finding.code == CacheHitsLost.code), None):
        yield quoted(_DETAIL, lost.message)
    elif cell.cause and not card.pays_up_to:
        yield Point(_DETAIL, cause_in_words(cell.cause, cell.drafting_step_share))
    if is_only_a_limit and not gaining_cells(card):
        yield from _price(card)


def _open_question(card: Card) -> Iterator[Point]:
    undecided = decided(card, "inconclusive")
    place = f" {where(card, undecided)}" if card.reasons[0].workload else ""
    yield Point(_GROUND, f"It is undecided{place}.")
    reason, remedy = _reason_and_remedy(card.reasons[0])
    yield Point(_DETAIL, *reason.wordings) if card.pays_up_to else reason
    sound = sound_cells(card)
    if all(cell in sound and _latency_passed(cell) for cell in undecided) and not gaining_cells(card):
        is_no_worse = card.criteria.tolerance
        yield Point(
            _PRICE, "Latency is within the tolerance." if is_no_worse else "Answers are clearly faster."
        )
        yield from _price(card)
    yield Point(_DETAIL, *remedy.wordings)


def _gaining_workloads(card: Card) -> list[str]:
    """The workloads that are accepted at every decisive load. A fault anywhere rules them all out."""
    decisive = [cell for cell in card.cells if cell.decisive]
    if any(cell.has_fault for cell in decisive):
        return []
    not_gaining = {cell.workload for cell in decisive if cell.verdict != "accept"}
    return list(dict.fromkeys(cell.workload for cell in decisive if cell.workload not in not_gaining))


def _partial_gain(card: Card) -> Iterator[Point]:
    """Of a card that is not accepted. No gain is named without its price."""
    won = gaining_cells(card)
    if not won:
        return
    words = _words(card)
    workloads = _gaining_workloads(card)
    if workloads:
        yield Point(_CONDITION, f"A server that carries only {names(workloads)} can {words.verb}.")
    met = [cell for cell in sound_cells(card) if cell.workload in workloads]
    if card.pays_up_to:
        passes = f"For any other, {words.passes.lower()}" if workloads else words.passes
        yield Point(_CONDITION, f"{passes} up to {load_in_words(card.pays_up_to)}.")
        yield _only_up_to_there(card)
        yield from _price(card, met + served_cells(card))
    elif workloads:
        yield from _price(card, met)
    else:
        yield Point(_PRICE, f"{words.passes} {where(card, won)}.")
        yield from _price(card, won)
