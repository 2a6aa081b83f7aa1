"""How far two servers' greedy replies agree, from their text alone, and whether the second's are garbage.

Sound servers that round differently part at some word, and go on as well as each other. So no single
difference is a fault. benchmarks/README.md has the measurements behind each number.
"""

import functools
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple, Self

import msgspec

from paircard.evidence import ends_in_loop, shows_marker
from paircard.figures import ReplyPair
from paircard.verdict.statistics import sign_test
from paircard_loadgen import Record

# More pairs than this would cost memory, and tell no more.
MOST_PAIRS = 1000
# The one-sided p-value of each sign. It takes 10 replies against none.
_SURE = 1e-3
# Two replies are unrelated if they differ within their first few tokens, and few of their phrases are alike.
_START_CHARS = 12
_PHRASE_CHARS = 16
_ALIKE_PHRASES = 0.25
_UNRELATED_SHARE = 0.75
_FEWEST_SUSPECT = 3
# The end of a reply is held against the other replies, three characters at a time. It is strange if this much
# more of its trigrams than of its counterpart's are in none of them.
_END_CHARS = 120
_FEWEST_END_CHARS = 24
_STRANGE_TRIGRAMS = 0.25
# Of a long reply, so many characters stand for its language and its phrases.
_SAMPLE_CHARS = 2000


class _Sign(NamedTuple):
    predicate: str
    # It must be commoner than in the reference by this share of all replies.
    least_share: float
    # For each pair that differs: whether the reference's reply shows it, and whether the other does.
    shown: Iterable[tuple[bool, bool]]


def first_difference(left: Sequence[object], right: Sequence[object]) -> int:
    """The length of their common prefix, found by bisection."""
    positions = range(min(len(left), len(right)))
    return bisect_left(positions, True, key=lambda last: left[: last + 1] != right[: last + 1])


class Agreement(msgspec.Struct, frozen=True):
    compared: int
    identical: int
    median_first_difference_chars: float | None
    # In words. There is none if the replies are sound.
    signs_of_garbage: list[str]
    # Most pairs are unrelated, but they are too few, or too alike, to rule out chance.
    suspect: bool

    @classmethod
    def of(cls, pairs: Sequence[ReplyPair]) -> Self:
        """The first reply of each pair is the reference's."""
        differing = [(reference, other) for reference, other in pairs if reference.text != other.text]
        positions = [first_difference(reference.text, other.text) for reference, other in differing]
        signs = list(_one_sided_signs(pairs, differing))
        openings = _unrelated_openings(differing)
        related = len(pairs) - len(openings)
        # One near-tie, as of "Sure" and "Certainly", may open many replies, so equal openings count once.
        distinct = len(set(openings))
        if distinct >= _UNRELATED_SHARE * (distinct + related) and sign_test(related, distinct) < _SURE:
            signs.append(
                f"{len(openings)} of {len(pairs)} have next to nothing in common from the first words on"
            )
        return cls(
            compared=len(pairs),
            identical=len(pairs) - len(differing),
            median_first_difference_chars=float(median(positions)) if positions else None,
            signs_of_garbage=signs,
            suspect=not signs and len(openings) >= max(_FEWEST_SUSPECT, _UNRELATED_SHARE * len(pairs)),
        )


def _pieces(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(len(text) - length + 1)}


def _unrelated_openings(pairs: Sequence[ReplyPair]) -> list[tuple[str, str]]:
    """How the two replies of each unrelated pair begin."""
    openings = []
    for reference, other in pairs:
        opening = (reference.text[:_START_CHARS], other.text[:_START_CHARS])
        if opening[0] != opening[1]:
            left, right = (_pieces(reply.text[:_SAMPLE_CHARS], _PHRASE_CHARS) for reply in (reference, other))
            if len(left & right) <= _ALIKE_PHRASES * min(len(left), len(right)):
                openings.append(opening)
    return openings


def _strange_ends(
    differing: Sequence[ReplyPair], known: Sequence[Sequence[str]]
) -> Iterator[tuple[bool, bool]]:
    """`known` has a group of texts for each prompt. A pair is held against the groups of other prompts."""

    @functools.cache
    def trigrams(text: str) -> set[str]:
        return _pieces(text[-_SAMPLE_CHARS:], 3)

    texts_with = Counter(trigram for texts in known for text in texts for trigram in trigrams(text))
    sides = len(known[0]) if known else 0
    for pair in differing:
        reference, other = (reply.text for reply in pair)
        length = min(len(other) - first_difference(reference, other), _END_CHARS)
        if min(length, len(reference)) < _FEWEST_END_CHARS:
            continue
        own = Counter(trigram for text in (reference, other)[:sides] for trigram in trigrams(text))
        left, right = (
            fmean(texts_with[trigram] == own[trigram] for trigram in _pieces(text[-length:], 3))
            for text in (reference, other)
        )
        yield left - right > _STRANGE_TRIGRAMS, right - left > _STRANGE_TRIGRAMS


def _one_sided_signs(pairs: Sequence[ReplyPair], differing: Sequence[ReplyPair]) -> Iterator[str]:
    """Each is a sign test on the pairs in which only one reply shows it."""

    def in_each(holds: Callable[[Record], bool]) -> list[tuple[bool, bool]]:
        return [(holds(reference), holds(other)) for reference, other in differing]

    texts = [(reference.text, other.text) for reference, other in pairs]
    # A sound but coarser model loops a little more often, and may turn to other words for a kind of task.
    signs = [
        _Sign("end in gibberish", 0.02, _strange_ends(differing, texts)),
        _Sign(
            "end unlike any of the reference's", 0.5, _strange_ends(differing, [each[:1] for each in texts])
        ),
        _Sign("end in a loop", 0.2, in_each(ends_in_loop)),
        _Sign("are empty", 0.05, in_each(lambda reply: not reply.text.strip())),
        _Sign("show a special token", 0.02, in_each(shows_marker)),
    ]
    for sign in signs:
        counts = Counter(sign.shown)
        in_reference = counts[True, False]
        in_other = counts[False, True]
        if (
            in_other - in_reference > sign.least_share * len(pairs)
            and sign_test(in_reference, in_other) < _SURE
        ):
            yield f"{in_other} of {len(pairs)} {sign.predicate}, against {in_reference}"
