"""All wording of results: sentences, documents and charts."""

from paircard.report.advice import advised
from paircard.report.bench import SIMULATED, bench_document
from paircard.report.card import card_document
from paircard.report.charts.data import Boxes, boxes
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, figure, plain
from paircard.report.document import to_csv, to_html, to_markdown, to_terminal
from paircard.report.phrasebook import Phrasebook
from paircard.report.progress import Progress
from paircard.report.spreadsheet import summary_csv
from paircard.report.wording import fill_in, in_words, interval_text, worded_card

__all__ = [
    "SIMULATED", "Block", "Boxes", "Bullets", "Code", "Document", "Heading", "Paragraph", "Phrasebook",
    "Progress", "Table", "advised", "bench_document", "boxes", "card_document", "figure", "fill_in",
    "in_words", "interval_text", "plain", "summary_csv", "to_csv", "to_html", "to_markdown", "to_terminal",
    "worded_card",
]  # fmt: skip
