"""A capacity in words, and the GPUs and the money that a demand takes at it."""

from collections.abc import Iterator, Sequence

from paircard.figures import Size

_TIMES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "latency_ms": "latency"}
_ASSUMPTION = "That assumes evenly loaded replicas, with none to spare."
_GIVE_GPUS = "To count GPUs and their cost, say with --gpus how many one server uses."


def _number(value: float) -> str:
    """To three digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _money(amount: float) -> str:
    return f"${_number(abs(amount))}" if abs(amount) >= 100 else f"${abs(amount):.2f}"


def _count(number: int, noun: str) -> str:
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
            f"Your {demand:,.10g} take {'' if size.replicas else 'at most '}{_count(replicas * each, unit)}"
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


def saving_sentences(
    before: Size, after: Size, demand: float | None, names: tuple[str, str]
) -> Iterator[str]:
    """What `after` serves and takes in place of `before`. `names` are theirs, in that order."""
    if not (before.rate.value and after.rate.value):
        for size, name in zip((before, after), names, strict=True):
            yield from size_sentences(size, demand, name)
        return
    instead = _number(before.rate.value)
    if before.gpus_per_replica != after.gpus_per_replica:
        instead += f" on {_one_replica(before)}"
    yield (
        f"Within your limits {_one_replica(after)} serves {_number(after.rate.value)} requests a second "
        f"instead of {instead}."
    )
    allowed = f"The intervals allow {_rates(after)} instead of {_rates(before)}"
    if not (demand and before.replicas and after.replicas):
        yield f"{allowed}."
        return
    in_gpus = before.gpus_per_replica and after.gpus_per_replica
    unit = "GPU" if in_gpus else "server"
    each_before, each_after = ((size.gpus_per_replica or 1) if in_gpus else 1 for size in (before, after))
    now = before.replicas * each_before
    then = after.replicas * each_after
    takes = f"Your {demand:,.10g} take {_count(then, unit)} "
    takes += "either way" if then == now else f"instead of {now:,}"
    allowed += f", and so {_needed(after, each_after)} instead of {_needed(before, each_before)}"
    if before.cost_per_month and after.cost_per_month:
        if saving := round(before.cost_per_month - after.cost_per_month, 2):
            takes += f", and {_money(saving)} a month {'less' if saving > 0 else 'more'}"
        allowed += _range_of_savings(before, after)
    yield f"{takes}."
    yield f"{allowed}."


def _range_of_savings(before: Size, after: Size) -> str:
    def cost(size: Size, replicas: int | None) -> float:
        return (replicas or 0) * (size.replica_cost_per_month or 0)

    least = round(cost(before, before.fewest_replicas) - cost(after, after.most_replicas), 2)
    most = round(cost(before, before.most_replicas) - cost(after, after.fewest_replicas), 2)
    if least == most:
        return ""
    if least >= 0:
        return f": {_money(least)} to {_money(most)} less"
    if most <= 0:
        return f": {_money(most)} to {_money(least)} more"
    return f": from {_money(least)} more to {_money(most)} less"


def sizing_assumptions(sizes: Sequence[Size], is_priced: bool) -> Iterator[str]:
    """What follows the sentences on these sizes."""
    counted = [size for size in sizes if size.most_replicas]
    if counted:
        yield _ASSUMPTION
    if len({size.workload for size in counted}) > 1:
        yield "Each workload is sized as if it were all of your demand."
    if is_priced and not all(size.gpus_per_replica for size in counted):
        yield _GIVE_GPUS
