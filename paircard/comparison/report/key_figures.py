"""The few figures that decide a comparison: the gain, its largest price, the GPUs and the cost."""

from collections.abc import Callable, Iterator, Sequence

from paircard.comparison.answer import Comparison
from paircard.comparison.data import Mark
from paircard.comparison.ranking import Ranking
from paircard.comparison.ratios import Compared, Row
from paircard.comparison.regression.report import regressed_figures
from paircard.comparison.sizing import size_pairs
from paircard.comparison.wording import in_arm, ratio_span, some_loads, some_of
from paircard.figures import JUDGED, LATENCY
from paircard.plan import ENDPOINT
from paircard.report import KeyFigure, Tone, saving_figures

# Beside them stand the prices, which are never left out.
_MOST_GAINS = 4
# A row of a result, and the reference's row that it is held against.
_Held = tuple[Row, Row]


def key_figures(comparison: Comparison) -> list[KeyFigure]:
    if regressed := regressed_figures(comparison.gate, name_results=len(comparison.results) > 2):
        return regressed
    garbage = {check.result for check in comparison.replies if check.garbage}
    rankings = [
        ranking for ranking in comparison.rankings if ranking.latency_ratios and ranking.result not in garbage
    ]
    held = [pair for ranking in rankings for pair in _judged_rows(comparison, ranking)]
    sizes = list(_sizes(comparison, garbage))
    if len(rankings) > _MOST_GAINS:  # The slowest stays beside the fastest ones.
        *others, slowest = sorted(rankings, key=lambda ranking: max(ranking.latency_ratios))
        speeds = [_speed(comparison, ranking) for ranking in (*others[: _MOST_GAINS - 1], slowest)]
    else:
        speeds = [_speed(comparison, ranking) for ranking in rankings]
    gains = [*sizes, *speeds][:_MOST_GAINS]
    # The cost of a whole demand says more than that of a token at a load that no one chose.
    costs = [] if comparison.demand and sizes else _cost(comparison.results, held)
    return [*gains, *_largest_price(rankings, held), *costs]


def _judged_rows(comparison: Comparison, ranking: Ranking) -> Iterator[_Held]:
    """Each of the reference's rows is followed by those that are held against it."""
    reference = None
    for row in comparison.rows:
        if row.result == comparison.results[0].name:
            reference = row
        elif (
            reference
            and (row.result, row.arm) == (ranking.result, ranking.arm)
            and row.against
            and (row.against == "candidate") == (row.arm == "candidate")
            and set(row.marks) <= {Mark.SIMULATED}
        ):
            yield row, reference


def _span(ratios: Sequence[float]) -> str:
    return f"{ratio_span(ratios)}x"


def _whose(comparison: Comparison, result: str, arm: str) -> str:
    has_arms = (arm != ENDPOINT and comparison.results[0].setup.kind == "pair") or arm == "candidate"
    return some_of([result]) + (f" {in_arm(arm, comparison.results)}" if has_arms else "")


def _sizes(comparison: Comparison, garbage: set[str]) -> Iterator[KeyFigure]:
    several = len({size.workload for size in comparison.sizing}) > 1
    for before, after in size_pairs(comparison.results, comparison.sizing):
        if after.result not in garbage:
            whose = _whose(comparison, after.result, after.arm) + (
                f" on {after.workload!r}" if several else ""
            )
            for figure in saving_figures(before, after, comparison.demand):
                yield figure._replace(note="; ".join(filter(None, [whose, figure.note])))


def _speed(comparison: Comparison, ranking: Ranking) -> KeyFigure:
    tone: Tone = "neutral"
    note = f"{_whose(comparison, ranking.result, ranking.arm)}, by mean latency"
    if bool(ranking.faster) != bool(ranking.slower):
        tone = "gain" if ranking.faster else "price"
        if ranking.undecided:
            note += f"; shown at {some_loads(ranking.faster or ranking.slower, ranking.loads)}"
    elif not ranking.faster:
        note += "; no lead is shown"
    return KeyFigure(
        _span([1 / ratio for ratio in ranking.latency_ratios if ratio > 0] or [0]), "as fast", note, tone
    )


def _largest_price(rankings: Sequence[Ranking], held: Sequence[_Held]) -> Iterator[KeyFigure]:
    """The figure that is worst beyond its interval, in a result that is faster somewhere."""
    leaders = {ranking.result for ranking in rankings if ranking.faster}
    prices = []
    for row, reference in held:
        for measure in (measure for measure in JUDGED if measure is not LATENCY and row.result in leaders):
            ratio = row.ratio(measure)
            is_worse = (ratio.low or 0) > 1 if measure.lower_is_better else (ratio.high or 1) < 1
            if is_worse and ratio.value:
                label = f"{'higher' if measure.lower_is_better else 'lower'} {measure.main_name}"
                before, after = (measure.text(each.figure(measure)) for each in (reference, row))
                note = f"{some_of([row.result])} on {row.load}, {after} {measure.unit} instead of {before}"
                size = abs(ratio.value - 1)
                prices.append((size, KeyFigure(f"{size:.0%}", label, note, "price")))
    if prices:
        yield max(prices)[1]


def _cost(results: Sequence[Compared], held: Sequence[_Held]) -> list[KeyFigure]:
    """Where no price is known, other numbers of GPUs are the cost."""

    def ratios(name: str, figure_of: Callable[[Row], float | None]) -> list[float]:
        both = ((figure_of(row), figure_of(reference)) for row, reference in held if row.result == name)
        return [after / before for after, before in both if after and before]

    figures = []
    for result in results[1:]:
        note = f"{some_of([result.name])}, at equal loads"
        if costs := ratios(result.name, lambda row: row.cost_per_million_output_tokens):
            tone: Tone = "price" if min(costs) > 1 else "neutral"
            figures.append(
                KeyFigure(_span(costs), "the cost of a token", f"{note} and the prices below", tone)
            )
        elif result.setup.gpu_count != results[0].setup.gpu_count and (
            per_gpu := ratios(result.name, lambda row: row.tokens_per_s_per_gpu)
        ):
            tone = "price" if max(per_gpu) < 1 else "neutral"
            figures.append(KeyFigure(_span(per_gpu), "the tokens/s per GPU", note, tone))
    return figures[:_MOST_GAINS]
