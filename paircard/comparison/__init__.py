"""Results side by side: `paircard compare`."""

from paircard.comparison.answer import Comparison, compare
from paircard.comparison.command import compare_results
from paircard.comparison.folder import is_comparison, render_comparison
from paircard.comparison.report.document import comparison_document, comparison_summary

__all__ = [
    "Comparison", "compare", "compare_results", "comparison_document", "comparison_summary",
    "is_comparison", "render_comparison",
]  # fmt: skip
