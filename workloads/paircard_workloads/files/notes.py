"""What a user should know about how a prompt file was read, said once however many rows it concerns."""

import reprlib
from collections import Counter

_NAMES_SHOWN = 12


def quoted(value: object) -> str:
    """Short, and with no character that a terminal would act on."""
    text = reprlib.repr(value)
    return text if len(text) <= 40 else f"{text[:37]}..."


class Notes:
    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._ignored: set[str] = set()

    def add(self, text: str, place: str) -> None:
        self._first.setdefault(text, place)
        self._counts[text] += 1

    def ignore(self, field: str) -> None:
        if len(self._ignored) <= _NAMES_SHOWN:
            self._ignored.add(field)

    def sentences(self) -> list[str]:
        said = []
        for text, place in self._first.items():
            others = self._counts[text] - 1
            said.append(f"{text} ({place} and {others:,} more)." if others else f"{text} ({place}).")
        if self._ignored:
            more = " and others" if len(self._ignored) > _NAMES_SHOWN else ""
            said.append(f"Fields ignored: {', '.join(map(quoted, sorted(self._ignored)))}{more}.")
        return said
