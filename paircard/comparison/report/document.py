"""A comparison as a document: the conclusion first, and then what a doubter asks, in that order."""

from paircard.comparison.answer import Comparison
from paircard.comparison.history.report import history_document, history_summary
from paircard.comparison.regression.report import gate_blocks, gate_in_brief
from paircard.comparison.report import sections
from paircard.comparison.report.charts import ComparisonCharts
from paircard.comparison.report.opening import first_screen
from paircard.comparison.report.title import title_of
from paircard.report import Bullets, Document


def comparison_document(comparison: Comparison, charts: bool = False) -> Document:
    if comparison.history:
        return history_document(comparison, comparison.history, charts)
    shown = comparison.as_shown()
    drawn = ComparisonCharts(shown)
    blocks = list(first_screen(shown))
    if shown.gate:
        blocks += gate_blocks(shown.gate, shown.results)
    if charts:
        blocks += drawn.trade_off()
    blocks += [*sections.answer(shown), *sections.comparability(shown.results), *sections.replies(shown)]
    blocks += [*sections.capacities(shown), *sections.within_limits(shown)]
    if charts:
        blocks += [*drawn.costs(), *drawn.times()]
    blocks += sections.verdicts(shown.results)
    if charts:
        blocks += drawn.gains()
    blocks += [*sections.setups(shown.results), *sections.speed(shown.rows), *sections.efficiency(shown.rows)]
    return Document(title_of(shown), blocks)


def comparison_summary(comparison: Comparison) -> Document:
    """For a pull request: the first screen, the gate's reasons as one list, and the ratios."""
    if comparison.history:
        return history_summary(comparison, comparison.history)
    shown = comparison.as_shown()
    outcome, reasons = gate_in_brief(shown.gate)
    blocks = [*first_screen(shown), *outcome]
    for result in shown.results:
        if result.comparable == "no":
            reasons += [f"{result.name}: {text}" for text in sections.differences(result.differences)]
    if reasons:
        blocks.append(Bullets(reasons))
    return Document(title_of(shown), [*blocks, *sections.ratios(shown.rows)])
