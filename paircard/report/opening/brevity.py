"""Advice that is read in a few seconds: the sentences that matter most, within a number of words."""

import re
from collections.abc import Iterable

MOST_WORDS = 60
# Of a finding's message, which may quote a server at any length.
_MOST_QUOTED_WORDS = 36


class Point:
    """One thing to say. It is dropped if there is no room, so the report must have it elsewhere too."""

    def __init__(self, rank: int, *wordings: str) -> None:
        """A lower rank gets its room first. `wordings` go from the fullest to the shortest."""
        self.rank = rank
        self.wordings = wordings


def word_count(text: str) -> int:
    return len(text.split())


def briefly(points: Iterable[Point], most_words: int = MOST_WORDS) -> str:
    """The points that fit, in their own order."""
    chosen = dict.fromkeys(points, "")
    room = most_words
    for point in sorted(chosen, key=lambda point: point.rank):
        chosen[point] = next((text for text in point.wordings if word_count(text) <= room), "")
        room -= word_count(chosen[point])
    return " ".join(filter(None, chosen.values()))


def quoted(rank: int, message: str) -> Point:
    """A message, or else as many of its first sentences as fit. Only a very long sentence is cut."""
    sentences = re.split(r"(?<=[.?]) (?=[A-Z])", message)
    beginnings = [" ".join(sentences[:count]) for count in range(len(sentences), 0, -1)]
    short_enough = [text for text in beginnings if word_count(text) <= _MOST_QUOTED_WORDS]
    return Point(rank, *short_enough or [" ".join(message.split()[:_MOST_QUOTED_WORDS]) + "..."])
