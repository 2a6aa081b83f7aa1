"""A comparison's conclusion, in one line."""

from collections.abc import Sequence

from paircard.comparison.answer import Comparison
from paircard.comparison.ranking import Ranking
from paircard.comparison.sizing import size_pairs
from paircard.comparison.wording import some_of, subject, with_mark


def title_of(comparison: Comparison) -> str:
    return with_mark(_conclusion(comparison), any(result.setup.simulated for result in comparison.results))


def _conclusion(comparison: Comparison) -> str:
    reference, *others = (result.name for result in comparison.results)
    reference = some_of([reference])
    if not others:
        return f"Nothing to compare {reference} with"
    single = some_of(others) if len(others) == 1 else None
    garbage = [check.result for check in comparison.replies if check.garbage]
    fault = f"replies of {some_of(garbage, len(others))} are garbage" if garbage else None
    match comparison.gate.outcome if comparison.gate else None:
        case "regression" if fault:
            return f"Regression: the {fault}"
        case "regression":
            return (
                f"Regression: {single} is worse than {reference}"
                if single
                else f"Regression against {reference}"
            )
        case "cannot tell":
            return f"Cannot tell whether {single or 'any result'} is worse than {reference}"
        case "pass":
            return f"No regression shown in {some_of(others)} against {reference}"
    if fault:
        return f"The {fault}"
    if conclusion := _by_capacity(comparison, reference) or _by_speed(comparison, reference):
        return conclusion
    if all(result.comparable == "no" for result in comparison.results[1:]) and not _is_ranked(comparison):
        return f"{subject(others, 'was', 'were')} not measured like {reference}"
    if not _is_ranked(comparison):
        return f"{some_of(others)} cannot be ranked against {reference}"
    if single:
        return f"Neither {single} nor {reference} is shown to be faster"
    return f"No result is shown to be faster or slower than {reference}"


def _is_ranked(comparison: Comparison) -> bool:
    return any(ranking.judged for ranking in comparison.rankings)


def _by_capacity(comparison: Comparison, reference: str) -> str | None:
    """A result serves more only if its interval lies above the reference's in every arm and workload."""
    pairs = size_pairs(comparison.results, comparison.sizing)
    signs: dict[str, set[int]] = {}
    for before, after in pairs:
        is_more = bool(after.rate.low and before.rate.high and after.rate.low > before.rate.high)
        is_less = bool(before.rate.low and after.rate.high and before.rate.low > after.rate.high)
        signs.setdefault(after.result, set()).add(is_more - is_less)
    # A larger server may serve more, and still take more GPUs.
    each = (
        " per replica"
        if any(before.gpus_per_replica != after.gpus_per_replica for before, after in pairs)
        else ""
    )
    for sign, amount in ((1, "more"), (-1, "fewer")):
        if names := [name for name, found in signs.items() if found == {sign}]:
            serves = subject(names, "serves", "serve", len(comparison.results) - 1)
            return f"{serves} {amount} requests{each} than {reference} within your limits"
    return None


def _by_speed(comparison: Comparison, reference: str) -> str | None:
    by_result: dict[str, list[Ranking]] = {}
    for ranking in comparison.rankings:
        by_result.setdefault(ranking.result, []).append(ranking)
    gains = {name for name, arms in by_result.items() if any(ranking.faster for ranking in arms)}
    losses = {name for name, arms in by_result.items() if any(ranking.slower for ranking in arms)}
    others = len(comparison.results) - 1

    def are(names: set[str]) -> str:
        return subject([name for name in by_result if name in names], "is", "are", others)

    def where(names: set[str]) -> str:
        share = min(_share_with_a_lead(by_result[name]) for name in names)
        return "" if share == 1 else " at most loads" if share > 0.5 else " at some loads"

    faster = gains - losses
    slower = losses - gains
    if faster and slower:
        return (
            f"{are(faster)} faster than {reference}{where(faster)}, and {are(slower)} slower{where(slower)}"
        )
    if faster:
        return f"{are(faster)} faster than {reference}{where(faster)}"
    if gains:
        return f"{are(gains)} faster than {reference} at some loads, and slower at others"
    return f"{are(slower)} slower than {reference}{where(slower)}" if slower else None


def _share_with_a_lead(rankings: Sequence[Ranking]) -> float:
    leads = sum(len(ranking.faster) + len(ranking.slower) for ranking in rankings)
    return leads / sum(ranking.loads for ranking in rankings)
