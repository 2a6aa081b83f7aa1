"""What one arm serves and saves in place of another."""

from collections.abc import Iterator

from paircard.figures import Size, capitalised
from paircard.report.document import KeyFigure, Tone
from paircard.report.phrases import a_second
from paircard.report.sizing.amounts import (
    brief_rate,
    for_demand,
    one_replica,
    rate_range,
    rate_text,
    your_demand_takes,
)
from paircard.report.sizing.fleets import FleetChange
from paircard.report.sizing.one_arm import fleet_and_cost, size_sentences, why_no_capacity


def saving_sentences(
    before: Size, after: Size, demand: float | None, names: tuple[str, str]
) -> Iterator[str]:
    """`names` are those of `before` and `after`."""
    change = FleetChange.of(before, after)
    if not (before.rate.value and after.rate.value):
        for size, name in zip((before, after), names, strict=True):
            yield from size_sentences(size, demand, name)
        if change and change.is_worth_saying:
            yield f"So with {names[1]} you need {change.text()}."
        return
    yield _serves_instead(before, after)
    allowed = _rates_allowed(before, after)
    if demand and change:
        yield f"{your_demand_takes(demand)} {change.text()}."
        allowed += f", and so {change.number_ranges()}"
        if savings := change.saving_range():
            allowed += f": {savings}"
    yield f"{allowed}."


def brief_savings(before: Size, after: Size, demand: float | None) -> list[str]:
    """A pair's saving for its advice, from the fullest wording to the shortest."""
    if before.limited_by == after.limited_by == "no_load":
        return [why_no_capacity(after, " with either arm"), "No load can meet your limits with either arm."]
    if not (after.rate.low or (after.rate.high and before.rate.low)):
        return [why_no_capacity(after, " with the candidate")]
    serves = _serves_instead(before, after)
    change = FleetChange.of(before, after)
    if demand and change and (change.units_saved.sure or before.replicas or after.replicas):
        takes = f"{change.text()}.{' That saving is within the noise.' if change.may_be_noise else ''}"
    elif demand and after.most_replicas:
        takes = f"{fleet_and_cost(after)}."
    elif before.rate.value and after.rate.value:
        return [f"{serves} {_rates_allowed(before, after)}.", serves]
    else:
        return [serves]
    return [
        f"{serves} {your_demand_takes(demand)} {takes}",
        f"{your_demand_takes(demand, with_unit=True)} {takes}",
    ]


def _serves_instead(before: Size, after: Size) -> str:
    serves = f"Within your limits {one_replica(after)} serves {a_second(brief_rate(after))}"
    if before.rate.low or before.rate.high:
        return f"{serves} instead of {brief_rate(before)}{_on_other_gpus(before, after)}."
    if before.limited_by == "no_load":
        return f"{serves}. No load meets them with the baseline."
    return f"{serves}. The baseline's capacity is unknown."


def _rates_allowed(before: Size, after: Size) -> str:
    return f"The intervals allow {rate_range(after)} instead of {rate_range(before)}"


def _on_other_gpus(before: Size, after: Size) -> str:
    return f" on {one_replica(before)}" if before.gpus_per_replica != after.gpus_per_replica else ""


def saving_figures(before: Size, after: Size, demand: float | None) -> Iterator[KeyFigure]:
    """The GPUs and the money that `after` saves, or without a demand what it serves."""
    change = FleetChange.of(before, after)
    if not (demand and change and change.is_worth_saying):
        yield from _rate_figure(before, after)
        return
    note = f"{for_demand(demand)}, evenly spread"
    if change.is_estimated and any(fleet.has_range for fleet in change):
        note += f" ({change.number_ranges()})"
    yield KeyFigure(
        capitalised(change.after.with_unit()), change.instead(), note, _tone(change.units_saved.sure)
    )
    if change.saving:
        amount, tone = capitalised(change.saving_amount()), _tone(change.money_saved.sure)
        yield KeyFigure(amount, change.saving_direction(), change.saving_range(), tone)


def _tone(surely_saved: float) -> Tone:
    return "gain" if surely_saved > 0 else "price" if surely_saved < 0 else "neutral"


def _rate_figure(before: Size, after: Size) -> Iterator[KeyFigure]:
    if after.limited_by == "no_load":
        yield KeyFigure(
            "No load", "meets your limits", f"the baseline's capacity is {rate_text(before)}", "price"
        )
    elif after.rate.low or after.rate.high:
        bounds = f" ({rate_range(after)})" if after.rate.value else ""
        on = _on_other_gpus(before, after)
        note = f"on {one_replica(after)} within your limits{bounds}, instead of {rate_text(before)}{on}"
        yield KeyFigure(capitalised(brief_rate(after)), "requests a second", note)
