"""What the searches of a bench or a pair found."""

from collections.abc import Iterator, Sequence

from paircard.figures import Capacity, Size, Summary
from paircard.plan import Limits
from paircard.report.document import Block, Bullets, Heading, Paragraph, Table, figure
from paircard.report.sizing.amounts import rate_text
from paircard.report.sizing.one_arm import size_sentences, sizing_assumptions
from paircard.report.sizing.saving import saving_sentences

# A sensitivity is told from this size on.
_SENSITIVE = 2.5


def sizing_sentences(sizes: Sequence[Size], limits: Limits | None) -> Iterator[str]:
    """For a bench's one arm, or for a pair's candidate in place of its baseline."""
    if limits is None:
        return
    workloads = dict.fromkeys(size.workload for size in sizes)
    for workload in workloads:
        arms = [size for size in sizes if size.workload == workload]
        if len(arms) == 2:
            first, *others = saving_sentences(
                arms[0], arms[1], limits.demand, ("the baseline", "the candidate")
            )
        else:
            first, *others = size_sentences(arms[0], limits.demand)
        yield f"On {workload!r}: {first}" if len(workloads) > 1 else first
        yield from others
    yield from sizing_assumptions(sizes, is_priced=bool(limits.gpu_price))


def operating_point(capacity: Capacity) -> str:
    """Of a search by concurrency, or of one by rate that an older method judged."""

    def load(level: float | None) -> str:
        return f"{level:g} requests/s" if capacity.axis == "rate" else f"concurrency {level:g}"

    if capacity.limited_by == "unfinished":
        return "The search did not finish."
    best = "No load met the limits"
    if capacity.level is not None:
        rate = f" ({capacity.output_tokens_per_s:,.0f} tokens/s)" if capacity.output_tokens_per_s else ""
        best = f"{load(capacity.level).capitalize()} meets the limits{rate}"
    if capacity.limited_by == "search_max":
        return f"{best}; nothing higher was tried."
    if capacity.limited_by == "not_judged":
        return f"{best}; at {load(capacity.above)} the client was the limit, or TPOT could not be told."
    return f"{best}; {load(capacity.above)} does not."


def capacity_blocks(summary: Summary, with_sentences: bool) -> Iterator[Block]:
    """`with_sentences` is false where the opening has said all, or where a fault would make them mislead."""
    if summary.sizing and summary.limits:
        yield Heading("Capacity")
        if with_sentences:
            yield Paragraph(" ".join(sizing_sentences(summary.sizing, summary.limits)))
        yield from _sizing_blocks(summary, summary.limits)
    elif summary.capacity and summary.limits:
        yield Heading("Operating point")
        yield Paragraph(
            f"The highest load that keeps {summary.limits.goal}, after each load's first quarter. "
            "It is one search, in steps of up to 10%. "
            "The best load is played twice, and its tokens/s here are the second play's."
        )
        if summary.bench and len(summary.capacity) == 1 and any(cell.succeeded for cell in summary.cells):
            return  # The bench's answer has given it.
        items = (f"{_name(summary, capacity)}: {operating_point(capacity)}" for capacity in summary.capacity)
        yield Bullets(list(items))


def _name(summary: Summary, capacity: Capacity) -> str:
    return capacity.workload if summary.bench else f"{capacity.workload}, {capacity.arm}"


def _sizing_blocks(summary: Summary, limits: Limits) -> Iterator[Block]:
    yield Paragraph(
        f"A capacity is the highest steady arrival rate that keeps {limits.goal}, with a 95% interval. "
        "That covers this host, and arrivals like the tested ones. A brief load can keep the limits above "
        "it, by luck."
    )
    if doubts := [sentence for size in summary.sizing for sentence in _doubts(summary, size)]:
        yield Paragraph(" ".join(doubts))
    rows = [
        {
            "Search": _name(summary, capacity),
            "Requests/s": rate_text(size),
            "Replicas": figure(size.replicas, ",") if size.replicas else "",
            "GPUs": figure(size.gpus, ",") if size.gpus else "",
            "Cost a month": figure(size.cost_per_month, ",.0f") if size.cost_per_month else "",
            "Rates that kept the limits": _rates(capacity, meets=True),
            "Rates that missed them": _rates(capacity, meets=False),
            "Rates not judged": _rates(capacity, meets=None),
        }
        for capacity, size in zip(summary.capacity, summary.sizing, strict=True)
    ]
    yield Table.of_filled_columns(rows)


def _doubts(summary: Summary, size: Size) -> Iterator[str]:
    """What widens a capacity's interval, and no longer search would narrow."""
    whose = "server" if summary.bench else size.arm
    on = (
        f"On {size.workload!r} the"
        if any(size.workload != each.workload for each in summary.sizing)
        else "The"
    )
    if size.rate.value and size.has_noisy_host:
        yield (
            f"{on} {whose}'s speed wanders by about {size.wander:.0%}, so a quieter host would give it a "
            "narrower interval."
        )
    if size.rate.value and size.sensitivity >= _SENSITIVE:
        yield (
            f"{on} {whose} comes near a limit even under a light load, so each 1% of its speed moves its "
            f"capacity by about {size.sensitivity:.0f}%."
        )


def _rates(capacity: Capacity, meets: bool | None) -> str:
    rates = sorted(probe.level for probe in capacity.probes if probe.meets is meets)
    return ", ".join(f"{rate:g}" for rate in rates)
