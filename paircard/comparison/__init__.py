"""Results side by side: `paircard compare`."""

from paircard.comparison.answer import Comparison, compare
from paircard.comparison.folder import comparison_files, is_comparison, render_comparison
from paircard.comparison.reading import contenders
from paircard.comparison.report import comparison_document

__all__ = [
    "Comparison", "compare", "comparison_document", "comparison_files", "contenders", "is_comparison",
    "render_comparison",
]  # fmt: skip
