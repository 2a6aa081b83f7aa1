"""The two failures that a user is told about. Each message names the cause and the remedy."""

from collections.abc import Iterable


class InputError(Exception):
    """A flag, plan or folder is wrong."""


class SettingError(InputError):
    """One setting is wrong. `key` names it as a plan does, such as `workload[0].name`."""

    def __init__(self, key: str, complaint: str) -> None:
        """The complaint is the rest of a sentence that begins with the key."""
        super().__init__(key + complaint)
        self.key = key
        self.complaint = complaint


class MeasureError(Exception):
    """The input was fine, but a server or the machine prevented the measurement."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most likely stands for."""
    import difflib  # Only a wrong input needs it.

    return difflib.get_close_matches(word, list(choices), n=1, cutoff=0)[0]


def unknown_choice(key: str, value: str, choices: list[str], advice: str = "") -> SettingError:
    listed = f" (of {', '.join(choices)})" if len(choices) <= 6 else ""
    meant = nearest(value, choices)
    return SettingError(
        key, f": '{value}' is not valid. The nearest valid value is '{meant}'{listed}.{advice}"
    )
