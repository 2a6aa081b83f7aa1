"""The two failures that a user is told about. Each message names the cause and the remedy."""

from collections.abc import Iterable

# By difflib's ratio. One wrong letter in three leaves 0.67.
_LEAST_LIKENESS = 0.65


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


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice of which `word` is a misspelling or a part, if there is one."""
    import difflib  # Only a wrong input needs it.

    by_letters = {choice.lower().lstrip("-"): choice for choice in choices}
    letters = word.lower().lstrip("-")
    wholes = [choice for choice in by_letters if len(letters) > 2 and letters in choice]
    alike = difflib.get_close_matches(letters, by_letters, n=1, cutoff=_LEAST_LIKENESS) or sorted(
        wholes, key=len
    )
    return by_letters[alike[0]] if alike else None


def valid_instead(word: str, choices: Iterable[str], prefix: str = "") -> str:
    """A sentence with the nearest choice, or else with all of them. A key's `prefix` names its table."""
    choices = list(choices)
    if meant := nearest(word, choices):
        return f"The nearest valid one is {prefix}{meant}."
    return f"The valid ones are {', '.join(choices)}."


def unknown_choice(key: str, value: str, choices: list[str], advice: str = "") -> SettingError:
    remedy = f"The valid values are {', '.join(choices)}."
    if meant := nearest(value, choices):
        listed = f" (of {', '.join(choices)})" if len(choices) <= 6 else ""
        remedy = f"The nearest valid value is '{meant}'{listed}."
    return SettingError(key, f": '{value}' is not valid. {remedy}{advice}")
