"""What one arm serves, and what a demand takes with it."""

from collections.abc import Iterator, Sequence

from paircard.figures import Size, capitalised
from paircard.plan import TIME_NAMES
from paircard.report.document import KeyFigure
from paircard.report.phrases import a_second
from paircard.report.sizing.amounts import (
    brief_rate,
    for_demand,
    one_replica,
    rate_range,
    rate_text,
    three_digits,
    your_demand_takes,
)
from paircard.report.sizing.fleets import FleetNeeded

_NOT_JUDGED = "the client was the limit, someone else used the server, or TPOT could not be told"


def size_sentences(size: Size, demand: float | None, name: str = "") -> Iterator[str]:
    """`name` is such as "the baseline"."""
    with_it = f" with {name}" if name else ""
    if not size.rate.low:
        yield why_no_capacity(size, with_it)
        return
    yield f"Within your limits{with_it} {one_replica(size)} serves {a_second(rate_text(size))}."
    if not size.rate.value:
        yield _why_unbounded(size)
    if demand and size.most_replicas:
        yield f"{your_demand_takes(demand)} {fleet_and_cost(size)}."
        fleet = FleetNeeded.of(size)
        if fleet.has_range:
            costs = f", and {fleet.cost_range()}" if fleet.replica_cost else ""
            yield f"The interval allows {fleet.number_range()} {fleet.unit}s{costs}."


def fleet_and_cost(size: Size) -> str:
    fleet = FleetNeeded.of(size)
    return f"{fleet.with_unit()}, for {fleet.cost()} a month" if fleet.replica_cost else fleet.with_unit()


def why_no_capacity(size: Size, with_it: str) -> str:
    if size.limited_by == "no_load":
        missed = size.missed_alone.items()
        times = " and ".join(f"a {TIME_NAMES[key]} of {three_digits(ms)} ms" for key, ms in missed)
        seen = f"even one request at a time has {times}" if times else "even lone requests fail them"
        return f"No load can meet your limits{with_it}: {seen}. Loosen them, or serve it faster."
    if size.limited_by == "unfinished":
        return f"The search for the capacity{with_it} did not finish."
    if size.limited_by == "not_judged":
        return f"The capacity{with_it} is unknown: {_NOT_JUDGED}."
    bound = f", and the capacity is {a_second(brief_rate(size))}" if size.rate.high else ""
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


def capacity_in_brief(size: Size) -> str:
    """For a bench's title."""
    if size.rate.low:
        return f"{one_replica(size)} serves {a_second(brief_rate(size))} within your limits"
    return "no load meets your limits" if size.limited_by == "no_load" else "the capacity was not found"


def size_figures(size: Size, demand: float | None) -> Iterator[KeyFigure]:
    if not size.rate.low:
        return
    rates = rate_range(size) if size.rate.value else ""
    yield KeyFigure(capitalised(brief_rate(size)), f"requests a second on {one_replica(size)}", rates)
    if not (demand and size.most_replicas):
        return
    fleet = FleetNeeded.of(size)
    numbers, costs = (fleet.number_range(), fleet.cost_range()) if fleet.has_range else ("", "")
    yield KeyFigure(capitalised(fleet.with_unit()), for_demand(demand), numbers)
    if fleet.replica_cost:
        yield KeyFigure(capitalised(fleet.cost()), "a month", costs)


def sizing_assumptions(sizes: Sequence[Size], is_priced: bool) -> Iterator[str]:
    """What follows the sentences on these sizes."""
    sized = [size for size in sizes if size.most_replicas]
    if sized:
        yield "That assumes evenly loaded replicas, with none to spare."
    if len({size.workload for size in sized}) > 1:
        yield "Each workload is sized as if it were all of your demand."
    if is_priced and not all(size.gpus_per_replica for size in sized):
        yield "To count GPUs and their cost, say with --gpus how many one server uses."
