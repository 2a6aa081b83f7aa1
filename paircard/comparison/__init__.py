"""Results side by side: `paircard compare`."""

from paircard.comparison.answer import compare
from paircard.comparison.reading import contenders
from paircard.comparison.report import comparison_csv, comparison_document

__all__ = ["compare", "comparison_csv", "comparison_document", "contenders"]
