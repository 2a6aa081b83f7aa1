"""A capacity in words, and the GPUs and the money that a demand takes at it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paircard.figures import Size
from paircard.report.document import KeyFigure, Tone

_TIMES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "latency_ms": "latency"}
_ASSUMPTION = "That assumes evenly loaded replicas, with none to spare."
_GIVE_GPUS = "To count GPUs and their cost, say with --gpus how many one server uses."


def _number(value: float) -> str:
    """To three digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _money(amount: float) -> str:
    return f"${_number(abs(amount))}" if abs(amount) >= 100 else f"${abs(amount):.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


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
    yield f"Within your limits{with_it} {_one_replica(size)} serves {rate_text(size)} requests a second."
    if not size.rate.value:
        yield _why_unbounded(size)
    if demand and size.most_replicas:
        each = size.gpus_per_replica or 1
        unit = "GPU" if size.gpus_per_replica else "server"
        replicas = size.replicas or size.most_replicas
        text = (
            f"Your {demand:,.10g} take {'' if size.replicas else 'at most '}{counted(replicas * each, unit)}"
        )
        if cost := size.replica_cost_per_month:
            text += f", for {_money(replicas * cost)} a month"
        if size.fewest_replicas and size.fewest_replicas != size.most_replicas:
            text += f". The interval allows {_needed(size, each)} {unit}s"
            if cost:
                text += f", and {_money(size.fewest_replicas * cost)} to {_money(size.most_replicas * cost)}"
        yield f"{text}."


def _why_none(size: Size, with_it: str) -> str:
    if size.limited_by == "no_load":
        times = " and ".join(f"a {_TIMES[key]} of {_number(ms)} ms" for key, ms in size.missed_alone.items())
        seen = f"even one request at a time has {times}" if times else "even lone requests fail them"
        return f"No load can meet your limits{with_it}: {seen}. Loosen them, or serve it faster."
    if size.limited_by == "unfinished":
        return f"The search for the capacity{with_it} did not finish."
    if size.limited_by == "not_judged":
        return f"The capacity{with_it} is unknown: the client was the limit, or TPOT could not be told."
    bound = (
        f", and the capacity is under {_number(size.rate.high)} requests a second" if size.rate.high else ""
    )
    return f"No rate was shown to keep your limits{with_it}{bound}. Loosen them, or search for longer."


def _why_unbounded(size: Size) -> str:
    match size.limited_by:
        case "search_max":
            return "The search was not allowed to try more."
        case "not_judged":
            return "Above that the client was the limit, or TPOT could not be told."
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


def _fleets(before: Size, after: Size) -> _Fleets | None:
    if not (before.rate.value and after.rate.value and before.replicas and after.replicas):
        return None
    in_gpus = before.gpus_per_replica and after.gpus_per_replica
    each_before, each_after = ((size.gpus_per_replica or 1) if in_gpus else 1 for size in (before, after))
    return _Fleets(
        "GPU" if in_gpus else "server",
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
    text = f"take {counted(fleets.then, fleets.unit)} "
    text += "either way" if fleets.then == fleets.now else f"instead of {fleets.now:,}"
    if saving := _saving(before, after):
        text += f", and {_money(saving)} a month {'less' if saving > 0 else 'more'}"
    return text


def saving_sentences(
    before: Size, after: Size, demand: float | None, names: tuple[str, str]
) -> Iterator[str]:
    """What `after` serves and takes in place of `before`. `names` are theirs, in that order."""
    if not (before.rate.value and after.rate.value):
        for size, name in zip((before, after), names, strict=True):
            yield from size_sentences(size, demand, name)
        return
    yield (
        f"Within your limits {_one_replica(after)} serves {_number(after.rate.value)} requests a second "
        f"instead of {_number(before.rate.value)}{_on_other_gpus(before, after)}."
    )
    allowed = f"The intervals allow {_rates(after)} instead of {_rates(before)}"
    if demand and (fleets := _fleets(before, after)):
        yield f"Your {demand:,.10g} {_takes(before, after, fleets)}."
        allowed += (
            f", and so {_needed(after, fleets.each_after)} instead of {_needed(before, fleets.each_before)}"
        )
        if savings := _range_of_savings(before, after):
            allowed += f": {savings}"
    yield f"{allowed}."


def brief_savings(before: Size, after: Size, demand: float | None) -> list[str]:
    """A pair's saving for its advice, from the fullest wording to the shortest."""
    if not after.rate.low:
        return [_why_none(after, " with the candidate")]
    if not (before.rate.value and after.rate.value):
        return [
            f"Within your limits {_one_replica(after)} serves {rate_text(after)} requests a second. "
            f"The baseline's capacity is {rate_text(before)}{_on_other_gpus(before, after)}."
        ]
    serves, *others = saving_sentences(before, after, demand, ("", ""))
    fleets = _fleets(before, after)
    if not (demand and fleets):
        return [f"{serves} {others[0]}", serves]
    doubt = " That saving is within the noise." if fleets.least_saved <= 0 < fleets.now - fleets.then else ""
    alone = f"Your {demand:,.10g} requests a second {_takes(before, after, fleets)}."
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
        yield from _rate_figure(before, after)
        return
    tone: Tone = "gain" if fleets.least_saved > 0 else "price" if fleets.most_saved < 0 else "neutral"
    allowed = f"{_needed(after, fleets.each_after)} instead of {_needed(before, fleets.each_before)}"
    note = f"for {demand:,.10g} requests a second, evenly spread"
    if fleets.least_saved != fleets.most_saved:
        note += f" ({allowed})"
    label = "either way" if fleets.then == fleets.now else f"instead of {fleets.now:,}"
    yield KeyFigure(counted(fleets.then, fleets.unit), label, note, tone)
    if saving := _saving(before, after):
        label = f"a month {'less' if saving > 0 else 'more'}"
        yield KeyFigure(_money(saving), label, _range_of_savings(before, after), tone)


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
        return f"{_one_replica(size)} serves {served} requests a second within your limits"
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
    yield KeyFigure(value, f"for {demand:,.10g} requests a second", _needed(size, each) if fewest else "")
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
