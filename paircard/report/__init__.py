"""All wording of results: sentences, documents and charts."""

from paircard.report.bench import bench_document
from paircard.report.card import card_document, first_screen
from paircard.report.change import change_in_words, switches_speculation_on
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
    Tone,
    chart_files,
    to_csv,
    to_html,
    to_markdown,
)
from paircard.report.opening.advice import advised, gain_and_price
from paircard.report.opening.brevity import Point, briefly
from paircard.report.opening.places import listed, load_in_words
from paircard.report.opening.scope import sampling_sentence, simulated_warning
from paircard.report.opening.scope import stand_in_sentences, titled, traffic_sentences
from paircard.report.phrases import counted
from paircard.report.sizing.amounts import rate_text
from paircard.report.sizing.one_arm import size_sentences, sizing_assumptions
from paircard.report.sizing.saving import saving_figures, saving_sentences
from paircard.report.spreadsheet import summary_csv
from paircard.report.terminal import fitted, load_renderers, to_terminal

__all__ = [
    "DOUBTFUL",
    "NO_CHANGE",
    "SERIES",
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
    "Point",
    "Scale",
    "Style",
    "Table",
    "Tone",
    "advised",
    "bench_document",
    "boxes",
    "briefly",
    "card_document",
    "change_in_words",
    "chart_files",
    "counted",
    "digest",
    "failed_gates",
    "figure",
    "first_screen",
    "fitted",
    "gain_and_price",
    "is_digest",
    "listed",
    "load_axis",
    "load_in_words",
    "load_renderers",
    "plain",
    "rate_text",
    "sampling_sentence",
    "saving_figures",
    "saving_sentences",
    "scale",
    "scale_with_bounds",
    "simulated_warning",
    "size_sentences",
    "sizing_assumptions",
    "stand_in_sentences",
    "steps",
    "summary_csv",
    "sweeps",
    "switches_speculation_on",
    "timelines",
    "titled",
    "to_csv",
    "to_html",
    "to_markdown",
    "to_terminal",
    "traffic_sentences",
]  # fmt: skip
