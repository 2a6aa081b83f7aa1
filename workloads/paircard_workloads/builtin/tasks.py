"""Kinds of task. Each turns every number below its size into a different prompt in real language."""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircard_workloads.builtin import words as w


@dataclass(frozen=True)
class Task:
    kind: str
    write: Callable[..., str]
    # One word is taken from each. All of them show in the prompt, which keeps prompts distinct.
    slots: Sequence[Sequence[object]]

    @functools.cached_property
    def size(self) -> int:
        return math.prod(len(slot) for slot in self.slots)

    def prompt(self, number: int) -> str:
        words = []
        for slot in self.slots:
            number, place = divmod(number, len(slot))
            words.append(slot[place])
        return self.write(*words)


def pick(options: Sequence[object], *key: object) -> object:
    digest = hashlib.sha256("/".join(map(str, key)).encode()).digest()
    return options[int.from_bytes(digest[:4]) % len(options)]


def _copy_list(colour: str, thing: str, shelf: int) -> str:
    rows = [f"- {colour} {thing}, shelf {shelf}"]
    for row in range(1, 8):
        key = (colour, thing, shelf, row)
        rows.append(f"- {pick(w.COLOURS, *key)} {pick(w.THINGS, *key, 1)}, shelf {shelf + row}")
    return "Repeat this list exactly, with no other words:\n" + "\n".join(rows)


def _continue_log(place: str, thing: str, day: int) -> str:
    rows = [f"Day {day + row}: the {place} received one {thing}." for row in range(5)]
    return "Continue this log with the next ten lines, in the same form:\n" + "\n".join(rows)


def _report(place: str, thing: str, number: int) -> str:
    """About 800 words in six sections, each drawing its own sentences and figures."""
    sections = [f"Report {number} on the {thing} project at the {place}"]
    for heading in w.HEADINGS:
        key = (place, thing, number, heading)
        order = sorted(w.SENTENCES, key=lambda sentence: str(pick(range(10**9), *key, sentence)))
        sentences = [
            sentence.format(
                role=pick(w.ROLES, *key, sentence),
                thing=pick(w.THINGS, *key, sentence, 1),
                month=pick(w.MONTHS, *key, sentence, 2),
                count=pick(range(3, 90), *key, sentence, 3),
                place=place,
            )
            for sentence in order[:7]
        ]
        sections.append(f"{heading}\n{' '.join(sentences)}")
    return "\n\n".join(sections)


def _summarise(place: str, thing: str, number: int) -> str:
    return f"{_report(place, thing, number)}\n\nSummarise the report above, section by section."


def _edit(place: str, thing: str, number: int) -> str:
    return (
        f"{_report(place, thing, number)}\n\n"
        f'Write the whole report again, with "site" in place of "{place}" and no other change.'
    )


SHORT = (
    Task("copy", _copy_list, (w.COLOURS, w.THINGS, range(10, 90))),
    Task("continuation", _continue_log, (w.PLACES, w.THINGS, range(10, 80))),
)

LONG = (
    Task(
        "explanation",
        "Explain {} to {}. {} {} Write at least five full paragraphs.".format,
        (w.TOPICS, w.AUDIENCES, w.ANGLES, w.TONES),
    ),
    Task(
        "story",
        "Write a long story about the {} of a remote {}, who {}. Give a part to an old {}.".format,
        (w.ROLES, w.PLACES, w.PLOTS, w.THINGS),
    ),
    Task(
        "code",
        "Write a {} program that {}. {} Then {}.".format,
        (w.LANGUAGES, w.PROGRAMS, w.DEMANDS, w.FOLLOW_UPS),
    ),
    Task(
        "reasoning",
        "The {} has {} crates of {} items each. {} Reason step by step, then check each step.".format,
        (w.PLACES, range(12, 60), range(6, 30), w.PROBLEMS),
    ),
)

DOCUMENT = (
    Task("summary", _summarise, (w.PLACES, w.THINGS, range(100, 1000))),
    Task("edit", _edit, (w.PLACES, w.THINGS, range(1000, 1900))),
)
