"""Methods 1 and 2, as released. Old folders are recomputed by them, so nothing here may change."""

from paircard.frozen.method_2 import KEYS_2, OPTIONAL_1, OPTIONAL_2, RULES_1, RULES_2, worded_2

__all__ = ["KEYS_2", "OPTIONAL_1", "OPTIONAL_2", "RULES_1", "RULES_2", "worded_2"]
