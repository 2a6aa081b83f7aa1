"""What a user should know about how a prompt file was read, said once however many rows it concerns."""

import reprlib


def quoted(*values: object) -> str:
    """Short, and with no character that a terminal would act on."""
    return ", ".join(reprlib.repr(value)[:60] for value in values[:12]) + (", ..." if values[12:] else "")


class Notes:
    def __init__(self, wanted: str = "", unread: tuple[str, ...] = ()) -> None:
        # A pattern of the fields that are read only on request, and otherwise noted as ignored.
        self.wanted = wanted
        # Usual fields that are to be ignored.
        self.unread = unread
        # The row that is being read. A note is about it unless it names another place.
        self.place = ""
        self.ignored: set[str] = set()
        self._places: dict[str, list[str]] = {}

    def add(self, text: str, place: str = "") -> None:
        self._places.setdefault(text, []).append(place or self.place)

    def sentences(self) -> list[str]:
        said = [
            f"{text} ({first} and {len(others):,} more)." if others else f"{text} ({first})."
            for text, (first, *others) in self._places.items()
        ]
        return [*said, f"Fields ignored: {quoted(*sorted(self.ignored))}."] if self.ignored else said
