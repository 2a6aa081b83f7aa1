"""A history as a document."""

from collections.abc import Iterator, Sequence

from paircard.comparison.answer import Comparison
from paircard.comparison.history.charts import history_charts
from paircard.comparison.history.opening import first_screen, history_title
from paircard.comparison.history.sentences import dated, place_of
from paircard.comparison.history.series import History, Series
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.report import gate_blocks, gate_in_brief
from paircard.comparison.regression.watched import WATCHED
from paircard.report import Block, Bullets, Document, Heading, Paragraph, Table

_TO_ACCEPT = (
    "Later results fail too while a figure stays worse. To accept it, leave out the results before it."
)


def history_document(comparison: Comparison, history: History, charts: bool) -> Document:
    results = comparison.results
    blocks = list(first_screen(comparison, history))
    if charts:
        blocks += history_charts(history, results)
    if comparison.gate:
        blocks += gate_blocks(comparison.gate, results[-1:])
        if comparison.gate.shifts:
            blocks.append(Paragraph(_TO_ACCEPT))
    blocks += [*_moves(history, results), *_last(history, results)]
    for check in comparison.replies:
        blocks += [
            Heading("Do they answer alike?"),
            Paragraph(check.sentence(check.against), bool(check.garbage)),
        ]
    return Document(history_title(comparison, history), [*blocks, *_results(history, results)])


def history_summary(comparison: Comparison, history: History) -> Document:
    outcome, reasons = gate_in_brief(comparison.gate)
    blocks = [*first_screen(comparison, history), *outcome]
    if history.series:
        blocks.append(Paragraph(_about_the_last(comparison.results)))
    if reasons:
        blocks.append(Bullets(reasons))
    if history.series:
        blocks.append(_last_table(history))
    return Document(history_title(comparison, history), blocks)


def _about_the_last(results: Sequence[Compared]) -> str:
    return f"The table has the figures of {results[-1].name}, each against the median of those before it."


def _last_table(history: History) -> Table:
    by_load: dict[str, dict[str, Series]] = {}
    for series in history.series:
        by_load.setdefault(place_of(series), {})[series.figure] = series
    shown = [watched for watched in WATCHED if any(watched.key in figures for figures in by_load.values())]

    def text(series: Series | None) -> str:
        if not series:
            return "unknown"
        return f"{series.watched.text(series.values[-1])} ({round(100 * (series.last_ratio - 1)):+}%)"

    rows = [
        [load, *(text(figures.get(watched.key)) for watched in shown)] for load, figures in by_load.items()
    ]
    return Table(["Load", *(watched.heading for watched in shown)], rows)


def _last(history: History, results: Sequence[Compared]) -> Iterator[Block]:
    if history.series:
        yield Heading("The last result")
        yield Paragraph(_about_the_last(results))
        yield _last_table(history)


def _moves(history: History, results: Sequence[Compared]) -> Iterator[Block]:
    figures: dict[tuple[int, int, str, str], list[str]] = {}
    for series in history.series:
        for move in series.moves:
            listed = figures.setdefault((move.end, move.start, move.kind, place_of(series)), [])
            listed.append(f"{series.watched.name} {move.ratio - 1:+.0%}")
    rows = []
    for (end, start, kind, load), listed in sorted(figures.items(), key=lambda item: -item[0][0]):
        when = f"{dated(results[start])} to {dated(results[end])}" if kind == "drift" else dated(results[end])
        rows.append([when, load, kind, ", ".join(listed)])
    if rows:
        yield Heading("Moves")
        yield Paragraph(
            "A step is listed with the first result after it. An outlier is one that stands apart."
        )
        yield Table(["When", "Load", "Move", "Figures"], rows, keys=2)


def _results(history: History, results: Sequence[Compared]) -> Iterator[Block]:
    columns = {
        "Result": [result.name for result in results],
        "When, UTC": [(result.setup.created or "")[:16].replace("T", " ") for result in results],
        "Engine version": [result.setup.engine_version or "" for result in results],
        "What changed": ["; ".join(changes) for changes in history.changes],
        "Left out": ["; ".join(reasons) for reasons in history.left_out],
    }
    shown = {heading: texts for heading, texts in columns.items() if any(texts)}
    yield Heading("Results", folded=True)
    yield Table(list(shown), [list(row) for row in zip(*shown.values(), strict=True)])
    unrecorded = dict.fromkeys(
        gap.field for result in results for gap in result.differences if gap.status == "unrecorded"
    )
    if unrecorded:
        yield Paragraph(f"Not recorded in all of them, so not checked: {', '.join(unrecorded)}.")
