"""The kinds of task. Each turns every number below its size into a different prompt in real language."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircard_workloads.builtin import words
from paircard_workloads.seeded import pick


@dataclass(frozen=True)
class Task:
    kind: str
    write: Callable[..., str]
    # `write` gets one choice from each slot. All of them show in the prompt, which keeps prompts distinct.
    slots: Sequence[Sequence[object]]

    @functools.cached_property
    def size(self) -> int:
        return math.prod(len(slot) for slot in self.slots)

    def prompt(self, number: int) -> str:
        choices = []
        for slot in self.slots:
            number, index = divmod(number, len(slot))
            choices.append(slot[index])
        return self.write(*choices)


def _copy_list(colour: str, thing: str, shelf: int) -> str:
    rows = [f"- {colour} {thing}, shelf {shelf}"]
    for row in range(1, 8):
        key = (colour, thing, shelf, row)
        rows.append(f"- {pick(words.COLOURS, *key)} {pick(words.THINGS, *key, 1)}, shelf {shelf + row}")
    return "Repeat this list exactly, with no other words:\n" + "\n".join(rows)


def _continue_log(place: str, thing: str, day: int) -> str:
    rows = [f"Day {day + row}: the {place} received one {thing}." for row in range(5)]
    return "Continue this log with the next ten lines, in the same form:\n" + "\n".join(rows)


def _report(place: str, thing: str, number: int) -> str:
    """Writes about 800 words in six sections, each of which draws its own sentences and figures."""
    sections = [f"Report {number} on the {thing} project at the {place}"]
    for heading in words.HEADINGS:
        key = (place, thing, number, heading)
        order = sorted(words.SENTENCES, key=lambda sentence: str(pick(range(10**9), *key, sentence)))
        sentences = [
            sentence.format(
                role=pick(words.ROLES, *key, sentence),
                thing=pick(words.THINGS, *key, sentence, 1),
                month=pick(words.MONTHS, *key, sentence, 2),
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
    Task("copy", _copy_list, (words.COLOURS, words.THINGS, range(10, 90))),
    Task("continuation", _continue_log, (words.PLACES, words.THINGS, range(10, 80))),
)

LONG = (
    Task(
        "explanation",
        "Explain {} to {}. {} {} Write at least five full paragraphs.".format,
        (words.TOPICS, words.AUDIENCES, words.ANGLES, words.TONES),
    ),
    Task(
        "story",
        "Write a long story about the {} of a remote {}, who {}. Give a part to an old {}.".format,
        (words.ROLES, words.PLACES, words.PLOTS, words.THINGS),
    ),
    Task(
        "code",
        "Write a {} program that {}. {} Then {}.".format,
        (words.LANGUAGES, words.PROGRAMS, words.DEMANDS, words.FOLLOW_UPS),
    ),
    Task(
        "reasoning",
        "The {} has {} crates of {} items each. {} Reason step by step, then check each step.".format,
        (words.PLACES, range(12, 60), range(6, 30), words.PROBLEMS),
    ),
)

DOCUMENT = (
    Task("summary", _summarise, (words.PLACES, words.THINGS, range(100, 1000))),
    Task("edit", _edit, (words.PLACES, words.THINGS, range(1000, 1900))),
)
