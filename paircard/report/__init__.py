"""All wording of results: sentences, documents and charts."""

from paircard.report.advice import advised, load_in_words, sampling_sentence
from paircard.report.bench import SIMULATED, bench_document
from paircard.report.card import TO_DEPLOY, card_document
from paircard.report.change import change_in_words
from paircard.report.charts.canvas import DOUBTFUL, NO_CHANGE, SERIES, Canvas
from paircard.report.charts.data import Boxes, boxes, failed_gates, load_axis, sweeps, timelines
from paircard.report.charts.drawing import Style
from paircard.report.charts.scales import Scale, scale, scale_with_bounds, steps
from paircard.report.digest import digest, is_digest
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, figure, plain
from paircard.report.document import (
    Chart,
    Charts,
    KeyFigure,
    KeyFigures,
    chart_files,
    to_csv,
    to_html,
    to_markdown,
)
from paircard.report.sizing import saving_sentences, size_sentences, sizing_assumptions, rate_text
from paircard.report.spreadsheet import summary_csv
from paircard.report.terminal import fitted, load_renderers, to_terminal

__all__ = [
    "DOUBTFUL",
    "NO_CHANGE",
    "SERIES",
    "SIMULATED",
    "TO_DEPLOY",
    "Block",
    "Boxes",
    "Bullets",
    "Canvas",
    "Chart",
    "Charts",
    "Code",
    "Document",
    "Heading",
    "KeyFigure",
    "KeyFigures",
    "Paragraph",
    "Scale",
    "Style",
    "Table",
    "advised",
    "bench_document",
    "boxes",
    "card_document",
    "change_in_words",
    "chart_files",
    "digest",
    "failed_gates",
    "figure",
    "fitted",
    "is_digest",
    "load_axis",
    "load_in_words",
    "load_renderers",
    "plain",
    "rate_text",
    "sampling_sentence",
    "saving_sentences",
    "scale",
    "scale_with_bounds",
    "size_sentences",
    "sizing_assumptions",
    "steps",
    "summary_csv",
    "sweeps",
    "timelines",
    "to_csv",
    "to_html",
    "to_markdown",
    "to_terminal",
]  # fmt: skip
