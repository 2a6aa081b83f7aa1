"""A capacity in words, and the GPUs and the money that a demand takes at it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from paircard.figures import Size
from paircard.report.document import KeyFigure, Tone

_TIMES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "latency_ms": "latency"}
_ASSUMPTION = "That assumes evenly loaded replicas, with none to spare."
_NOT_JUDGED = "the client was the limit, someone else used the server, or TPOT could not be told"
_GIVE_GPUS = "To count GPUs and their cost, say with --gpus how many one server uses."


def _number(value: float) -> str:
    """To three digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _money(amount: float) -> str:
    return f"${_number(abs(amount))}" if abs(amount) >= 100 else f"${abs(amount):.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def a_second(rate: str) -> str:
    """Such as "1 request a second" and "at least 20 requests a second"."""
    is_one = rate.removeprefix("at least ").removeprefix("under ") == "1"
    return f"{rate} request{'' if is_one else 's'} a second"


def _your(demand: float, with_unit: bool = False) -> str:
    amount = f"{demand:,.10g}"
    return f"Your {a_second(amount) if with_unit else amount} take{'s' if demand == 1 else ''}"


def _for(demand: float) -> str:
    return f"for {a_second(f'{demand:,.10g}')}"


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def rate_text(size: Size) -> str:
    """Such as "21.3 (19.6 to 23)"."""
    rate = size.rate
    if rate.value:
        return f"{_number(rate.value)} ({_rates(size)})"
    if rate.low:
        return f"at least {_number(rate.low)}"
    if rate.high:
        return f"under {_number(rate.high)}"
    return "none" if size.limited_by == "no_load" else "unknown"


def _rates(size: Size) -> str:
    return f"{_number(size.rate.low or 0)} to {_number(size.rate.high or 0)}"


def _needed(size: Size, each: int) -> str:
    """The range of replicas, with `each` for every one."""
    return _span(*(f"{(replicas or 0) * each:,}" for replicas in (size.fewest_replicas, size.most_replicas)))


def _one_replica(size: Size) -> str:
    if not size.gpus_per_replica:
        return "one server"
    return "one GPU" if size.gpus_per_replica == 1 else f"one replica of {size.gpus_per_replica} GPUs"


def size_sentences(size: Size, demand: float | None, name: str = "") -> Iterator[str]:
    """One arm by itself. `name` is such as "the baseline"."""
    with_it = f" with {name}" if name else ""
    if not size.rate.low:
        yield _why_none(size, with_it)
        return
    yield f"Within your limits{with_it} {_one_replica(size)} serves {a_second(rate_text(size))}."
    if not size.rate.value:
        yield _why_unbounded(size)
    if demand and size.most_replicas:
        each = size.gpus_per_replica or 1
        unit = "GPU" if size.gpus_per_replica else "server"
        cost = size.replica_cost_per_month
        text = f"{_your(demand)} {_takes_alone(size)}"
        if size.fewest_replicas and size.fewest_replicas != size.most_replicas:
            text += f". The interval allows {_needed(size, each)} {unit}s"
            if cost:
                text += f", and {_money(size.fewest_replicas * cost)} to {_money(size.most_replicas * cost)}"
        yield f"{text}."


def _takes_alone(size: Size) -> str:
    """Of a size with a lower bound."""
    bound, replicas = _bounded_count(size, 1)
    text = bound + counted(
        replicas * (size.gpus_per_replica or 1), "GPU" if size.gpus_per_replica else "server"
    )
    cost = size.replica_cost_per_month
    return f"{text}, for {bound}{_money(replicas * cost)} a month" if cost else text


def _why_none(size: Size, with_it: str) -> str:
    if size.limited_by == "no_load":
        times = " and ".join(f"a {_TIMES[key]} of {_number(ms)} ms" for key, ms in size.missed_alone.items())
        seen = f"even one request at a time has {times}" if times else "even lone requests fail them"
        return f"No load can meet your limits{with_it}: {seen}. Loosen them, or serve it faster."
    if size.limited_by == "unfinished":
        return f"The search for the capacity{with_it} did not finish."
    if size.limited_by == "not_judged":
        return f"The capacity{with_it} is unknown: {_NOT_JUDGED}."
    bound = f", and the capacity is under {a_second(_number(size.rate.high))}" if size.rate.high else ""
    return f"No rate was shown to keep your limits{with_it}{bound}. Loosen them, or search for longer."


def _why_unbounded(size: Size) -> str:
    match size.limited_by:
        case "search_max":
            return "The search was not allowed to try more."
        case "not_judged":
            return f"Above that {_NOT_JUDGED}."
        case "unfinished":
            return "The search did not finish."
    return "The loads that were played give no upper bound."


class _Fleets(NamedTuple):
    """What a demand takes before a change and after it, in GPUs where both are known."""

    unit: str
    each_before: int
    each_after: int
    now: int
    then: int
    # What is saved at the least favourable ends of the two intervals, and at the most favourable.
    least_saved: int
    most_saved: int


def _unit_of(before: Size, after: Size) -> tuple[str, tuple[int, int]]:
    """What both fleets are counted in, and how many of that a replica of each has."""
    if before.gpus_per_replica and after.gpus_per_replica:
        return "GPU", (before.gpus_per_replica, after.gpus_per_replica)
    return "server", (1, 1)


def _fleets(before: Size, after: Size) -> _Fleets | None:
    if not (before.rate.value and after.rate.value and before.replicas and after.replicas):
        return None
    unit, (each_before, each_after) = _unit_of(before, after)
    return _Fleets(
        unit,
        each_before,
        each_after,
        now=before.replicas * each_before,
        then=after.replicas * each_after,
        least_saved=(before.fewest_replicas or 0) * each_before - (after.most_replicas or 0) * each_after,
        most_saved=(before.most_replicas or 0) * each_before - (after.fewest_replicas or 0) * each_after,
    )


def _saving(before: Size, after: Size) -> float:
    """A month's, or 0 if it is unknown."""
    if not (before.cost_per_month and after.cost_per_month):
        return 0
    return round(before.cost_per_month - after.cost_per_month, 2)


def _on_other_gpus(before: Size, after: Size) -> str:
    return f" on {_one_replica(before)}" if before.gpus_per_replica != after.gpus_per_replica else ""


def _takes(before: Size, after: Size, fleets: _Fleets) -> str:
    text = f"{counted(fleets.then, fleets.unit)} "
    text += "either way" if fleets.then == fleets.now else f"instead of {fleets.now:,}"
    if saving := _saving(before, after):
        text += f", and {_money(saving)} a month {'less' if saving > 0 else 'more'}"
    return text


class _BoundedFleets(NamedTuple):
    """What a demand takes where a capacity has only one bound, so that a fleet has only one too."""

    # Such as "at most 10 GPUs", and "16".
    then: str
    now: str
    # What is surely saved in GPUs and in a month, or if negative surely lost. 0: nothing is sure.
    saved: int
    money: float

    @classmethod
    def of(cls, before: Size, after: Size) -> Self | None:
        if not all(size.fewest_replicas or size.most_replicas for size in (before, after)):
            return None
        unit, gpus = _unit_of(before, after)
        now, then = (_bounded_count(size, each) for size, each in zip((before, after), gpus, strict=True))
        costs = [size.replica_cost_per_month or 0 for size in (before, after)]
        return cls(
            then=f"{then[0]}{counted(then[1], unit)}",
            now=f"{now[0]}{now[1]:,}",
            saved=round(_surely_saved(before, after, gpus)),
            money=_surely_saved(before, after, costs) if all(costs) else 0,
        )

    @property
    def direction(self) -> str:
        return f"a month {'less' if self.money > 0 else 'more'}"

    def text(self) -> str:
        money = f", and at least {_money(self.money)} {self.direction}" if self.money else ""
        return f"{self.then} instead of {self.now}{money}"


def _bounded_count(size: Size, each: int) -> tuple[str, int]:
    if size.replicas:
        return "", size.replicas * each
    if size.most_replicas:
        return "at most ", size.most_replicas * each
    return "at least ", (size.fewest_replicas or 1) * each


def _surely_saved(before: Size, after: Size, each: Sequence[float]) -> float:
    """At the least favourable ends of the intervals, or the loss at the most favourable. Else 0."""

    def span(size: Size, one: float) -> tuple[float, float]:
        return (size.fewest_replicas or 1) * one, (size.most_replicas or math.inf) * one

    least_before, most_before = span(before, each[0])
    least_after, most_after = span(after, each[1])
    return round(max(0, least_before - most_after) - max(0, least_after - most_before), 2)


def _bounded_savings(before: Size, after: Size, demand: float | None) -> list[str]:
    """For a pair's advice, where a capacity has no value."""
    serves = f"Within your limits {_one_replica(after)} serves {a_second(_briefly(after))}"
    if before.rate.low or before.rate.high:
        serves += f" instead of {_briefly(before)}{_on_other_gpus(before, after)}."
    elif before.limited_by == "no_load":
        serves += ". No load meets them with the baseline."
    else:
        serves += ". The baseline's capacity is unknown."
    fleets = _BoundedFleets.of(before, after)
    if demand and fleets and (fleets.saved or before.replicas or after.replicas):
        takes = fleets.text()
    elif demand and after.most_replicas:
        takes = _takes_alone(after)
    else:
        return [serves]
    return [f"{serves} {_your(demand)} {takes}.", f"{_your(demand, with_unit=True)} {takes}."]


def _briefly(size: Size) -> str:
    return _number(size.rate.value) if size.rate.value else rate_text(size)


def saving_sentences(
    before: Size, after: Size, demand: float | None, names: tuple[str, str]
) -> Iterator[str]:
    """What `after` serves and takes in place of `before`. `names` are theirs, in that order."""
    if not (before.rate.value and after.rate.value):
        for size, name in zip((before, after), names, strict=True):
            yield from size_sentences(size, demand, name)
        if demand and (bounded := _BoundedFleets.of(before, after)) and (bounded.saved or bounded.money):
            yield f"So with {names[1]} you need {bounded.text()}."
        return
    yield (
        f"Within your limits {_one_replica(after)} serves {a_second(_number(after.rate.value))} "
        f"instead of {_number(before.rate.value)}{_on_other_gpus(before, after)}."
    )
    allowed = f"The intervals allow {_rates(after)} instead of {_rates(before)}"
    if demand and (fleets := _fleets(before, after)):
        yield f"{_your(demand)} {_takes(before, after, fleets)}."
        allowed += (
            f", and so {_needed(after, fleets.each_after)} instead of {_needed(before, fleets.each_before)}"
        )
        if savings := _range_of_savings(before, after):
            allowed += f": {savings}"
    yield f"{allowed}."


def brief_savings(before: Size, after: Size, demand: float | None) -> list[str]:
    """A pair's saving for its advice, from the fullest wording to the shortest."""
    if before.limited_by == after.limited_by == "no_load":
        return [_why_none(after, " with either arm"), "No load can meet your limits with either arm."]
    if not (after.rate.low or (after.rate.high and before.rate.low)):
        return [_why_none(after, " with the candidate")]
    if not (before.rate.value and after.rate.value):
        return _bounded_savings(before, after, demand)
    serves, *others = saving_sentences(before, after, demand, ("", ""))
    fleets = _fleets(before, after)
    if not (demand and fleets):
        return [f"{serves} {others[0]}", serves]
    doubt = " That saving is within the noise." if fleets.least_saved <= 0 < fleets.now - fleets.then else ""
    alone = f"{_your(demand, with_unit=True)} {_takes(before, after, fleets)}."
    return [f"{serves} {others[0]}{doubt}", alone + doubt]


def _range_of_savings(before: Size, after: Size) -> str:
    """Empty if the costs are unknown, or the intervals leave one amount."""
    if not (before.cost_per_month and after.cost_per_month):
        return ""

    def cost(size: Size, replicas: int | None) -> float:
        return (replicas or 0) * (size.replica_cost_per_month or 0)

    least = round(cost(before, before.fewest_replicas) - cost(after, after.most_replicas), 2)
    most = round(cost(before, before.most_replicas) - cost(after, after.fewest_replicas), 2)
    if least == most:
        return ""
    if least >= 0:
        return f"{_money(least)} to {_money(most)} less"
    if most <= 0:
        return f"{_money(most)} to {_money(least)} more"
    return f"from {_money(least)} more to {_money(most)} less"


def saving_figures(before: Size, after: Size, demand: float | None) -> Iterator[KeyFigure]:
    """The GPUs and the money that `after` saves, or without a demand what it serves."""
    fleets = _fleets(before, after)
    if not (demand and fleets):
        bounded = _BoundedFleets.of(before, after)
        if demand and bounded and (bounded.saved or bounded.money):
            yield from _bounded_figures(bounded, demand)
        else:
            yield from _rate_figure(before, after)
        return
    tone: Tone = "gain" if fleets.least_saved > 0 else "price" if fleets.most_saved < 0 else "neutral"
    allowed = f"{_needed(after, fleets.each_after)} instead of {_needed(before, fleets.each_before)}"
    note = f"{_for(demand)}, evenly spread"
    if fleets.least_saved != fleets.most_saved:
        note += f" ({allowed})"
    label = "either way" if fleets.then == fleets.now else f"instead of {fleets.now:,}"
    yield KeyFigure(counted(fleets.then, fleets.unit), label, note, tone)
    if saving := _saving(before, after):
        label = f"a month {'less' if saving > 0 else 'more'}"
        yield KeyFigure(_money(saving), label, _range_of_savings(before, after), tone)


def _bounded_figures(fleets: _BoundedFleets, demand: float) -> Iterator[KeyFigure]:
    tone: Tone = "gain" if (fleets.money or fleets.saved) > 0 else "price"
    value = fleets.then[0].upper() + fleets.then[1:]
    yield KeyFigure(value, f"instead of {fleets.now}", f"{_for(demand)}, evenly spread", tone)
    if fleets.money:
        yield KeyFigure(f"At least {_money(fleets.money)}", fleets.direction, "", tone)


def _rate_figure(before: Size, after: Size) -> Iterator[KeyFigure]:
    if after.limited_by == "no_load":
        yield KeyFigure(
            "No load", "meets your limits", f"the baseline's capacity is {rate_text(before)}", "price"
        )
    elif after.rate.low or after.rate.high:
        value = _number(after.rate.value) if after.rate.value else rate_text(after).capitalize()
        bounds = f" ({_rates(after)})" if after.rate.value else ""
        on = _on_other_gpus(before, after)
        note = f"on {_one_replica(after)} within your limits{bounds}, instead of {rate_text(before)}{on}"
        yield KeyFigure(value, "requests a second", note)


def capacity_in_brief(size: Size) -> str:
    """For a bench's title."""
    rate = size.rate
    if rate.low:
        served = _number(rate.value) if rate.value else f"at least {_number(rate.low)}"
        return f"{_one_replica(size)} serves {a_second(served)} within your limits"
    return "no load meets your limits" if size.limited_by == "no_load" else "the capacity was not found"


def size_figures(size: Size, demand: float | None) -> Iterator[KeyFigure]:
    """One arm by itself."""
    rate = size.rate
    if not rate.low:
        return
    value = _number(rate.value) if rate.value else f"At least {_number(rate.low)}"
    yield KeyFigure(value, f"requests a second on {_one_replica(size)}", _rates(size) if rate.value else "")
    if not (demand and size.most_replicas):
        return
    each = size.gpus_per_replica or 1
    replicas = size.replicas or size.most_replicas
    at_most = "" if size.replicas else "At most "
    fewest = size.fewest_replicas if size.fewest_replicas != size.most_replicas else None
    value = at_most + counted(replicas * each, "GPU" if size.gpus_per_replica else "server")
    yield KeyFigure(value, _for(demand), _needed(size, each) if fewest else "")
    if cost := size.replica_cost_per_month:
        note = f"{_money(fewest * cost)} to {_money(size.most_replicas * cost)}" if fewest else ""
        yield KeyFigure(at_most + _money(replicas * cost), "a month", note)


def sizing_assumptions(sizes: Sequence[Size], is_priced: bool) -> Iterator[str]:
    """What follows the sentences on these sizes."""
    counted = [size for size in sizes if size.most_replicas]
    if counted:
        yield _ASSUMPTION
    if len({size.workload for size in counted}) > 1:
        yield "Each workload is sized as if it were all of your demand."
    if is_priced and not all(size.gpus_per_replica for size in counted):
        yield _GIVE_GPUS
