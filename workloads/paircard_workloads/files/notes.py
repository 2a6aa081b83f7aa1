"""What a user is told about a file: notes on how it was read, and the place of a refusal."""

import contextlib
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator

from paircard_loadgen import InputError

_MOST_QUOTED_VALUES = 12
_MOST_QUOTED_CHARACTERS = 60


def quoted(*values: object) -> str:
    """Shows values briefly, and with no character that a terminal would act on."""
    shown = [reprlib.repr(value)[:_MOST_QUOTED_CHARACTERS] for value in values[:_MOST_QUOTED_VALUES]]
    if len(values) > _MOST_QUOTED_VALUES:
        shown.append("...")
    return ", ".join(shown)


@contextlib.contextmanager
def refusals_at(place: object) -> Iterator[None]:
    """Puts a file's path or a row's place before the message of any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


class Notes:
    """Each note is told once, however many rows it concerns."""

    def __init__(self) -> None:
        # The place of the row that is being read. A note is about that row unless it names another place.
        self.place = ""
        self.ignored_fields: set[str] = set()
        self._first_places: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._said: list[str] = []
        # How many answered calls of a log cannot be played, since it lacks their prompts.
        self.without_prompt = 0
        self._changes_by_place: dict[str, set[str]] = {}

    def add(self, text: str, place: str = "") -> None:
        self._first_places.setdefault(text, place or self.place)
        self._counts[text] += 1

    def say(self, sentence: str) -> None:
        """A note about the whole file. An empty one is none."""
        if sentence:
            self._said.append(sentence)

    def change(self, phrase: str) -> None:
        """The row is not sent as it is written. The phrase follows "are sent", and quotes no row."""
        self.changes_of_row().add(phrase)

    def changes_of_row(self) -> set[str]:
        return self._changes_by_place.setdefault(self.place, set())

    def count_changes(self, places: Iterable[str]) -> dict[str, int]:
        changes = (sorted(self._changes_by_place.get(place, ())) for place in places)
        return dict(Counter(phrase for phrases in changes for phrase in phrases).most_common())

    def sentences(self) -> list[str]:
        sentences = list(self._said)
        for text, place in self._first_places.items():
            others = self._counts[text] - 1
            sentences.append(f"{text} ({place} and {others:,} more)." if others else f"{text} ({place}).")
        if self.ignored_fields:
            sentences.append(f"Fields ignored: {quoted(*sorted(self.ignored_fields))}.")
        return sentences
