"""The two failures a user is told about. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A flag, plan or folder is wrong."""


class MeasureError(Exception):
    """The input was fine, but a server or the machine prevented the measurement."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most likely stands for."""
    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]
