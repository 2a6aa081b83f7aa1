"""Results side by side: `paircard compare`."""

from paircard.comparison.data import encodable
from paircard.comparison.ratios import Contender, compare
from paircard.comparison.reading import read_source
from paircard.comparison.report import comparison_csv, comparison_document

__all__ = ["Contender", "compare", "comparison_csv", "comparison_document", "encodable", "read_source"]
