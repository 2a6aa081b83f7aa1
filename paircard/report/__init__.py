"""All wording of results: sentences, documents and charts."""

from paircard.report.advice import advised
from paircard.report.bench import SIMULATED, bench_document
from paircard.report.card import card_document
from paircard.report.charts.canvas import DOUBTFUL, SERIES, Canvas, Style, canvas, scale, steps
from paircard.report.charts.data import Boxes, boxes, failed_gates, load_axis, sweeps, timelines
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, figure, plain
from paircard.report.document import Chart, Charts, chart_files, to_csv, to_html, to_markdown
from paircard.report.phrasebook import Phrasebook
from paircard.report.progress import Progress
from paircard.report.spreadsheet import summary_csv
from paircard.report.terminal import fitted, to_terminal
from paircard.report.wording import fill_in, in_words, interval_text, worded_card

__all__ = [
    "DOUBTFUL", "SERIES", "SIMULATED", "Block", "Boxes", "Bullets", "Canvas", "Chart", "Charts", "Code",
    "Document", "Heading", "Paragraph", "Phrasebook", "Progress", "Style", "Table", "advised",
    "bench_document", "boxes", "canvas", "card_document", "chart_files", "failed_gates", "figure", "fill_in",
    "fitted", "in_words", "interval_text", "load_axis", "plain", "scale", "steps", "summary_csv", "sweeps",
    "timelines", "to_csv", "to_html", "to_markdown", "to_terminal", "worded_card",
]  # fmt: skip
