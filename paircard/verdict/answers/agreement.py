"""How far two servers' greedy replies agree, from their text alone, and whether the second's are garbage.

Sound servers that round differently part at some word, and go on as well as each other. So no single
difference is a fault. docs/method.md has the measurements behind each number.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Self

import msgspec

from paircard.evidence import ends_in_loop, shows_marker
from paircard.figures import ReplyPair
from paircard.verdict.statistics import sign_test

# The one-sided p-value of each sign. It takes 10 replies against none.
_SURE = 1e-3
# A reply that differs within so many characters, about three tokens, has nothing of the other's beginning.
_START_CHARS = 12
_PARTED_SHARE = 0.75
# The last so many characters of a reply are held against the reference's other replies, three at a time.
_END_CHARS = 120
_FEWEST_END_CHARS = 24
# Gibberish has this much more of its trigrams in none of those than its counterpart has.
_STRANGE_SHARE = 0.25
# By sign: the share of all replies by which it must be commoner than in the reference. A sound but coarser
# model loops a little more often.
_SHARES = {"end in gibberish": 0.02, "end in a loop": 0.2, "are empty": 0.05, "show a special token": 0.02}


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

    @classmethod
    def of(cls, pairs: Sequence[ReplyPair]) -> Self:
        """The first reply of each pair is the reference's."""
        differing = [(reference, other) for reference, other in pairs if reference.text != other.text]
        positions = [first_difference(reference.text, other.text) for reference, other in differing]
        signs = list(_signs(pairs, differing))
        parted = sum(position < _START_CHARS for position in positions)
        if parted >= _PARTED_SHARE * len(pairs) and sign_test(len(pairs) - parted, parted) < _SURE:
            signs.append(f"{parted} of {len(pairs)} differ within their first {_START_CHARS} characters")
        return cls(
            compared=len(pairs),
            identical=len(pairs) - len(differing),
            median_first_difference_chars=float(median(positions)) if positions else None,
            signs_of_garbage=signs,
        )


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


def _gibberish(pairs: Sequence[ReplyPair], differing: Sequence[ReplyPair]) -> Iterator[tuple[bool, bool]]:
    """For each differing pair: whether either reply ends far more strangely than the other."""
    # Of a long reply, the end stands for its language well enough.
    known = {reference.text: _trigrams(reference.text[-20 * _END_CHARS :]) for reference, _ in pairs}
    replies_with = Counter(trigram for trigrams in known.values() for trigram in trigrams)
    for pair in differing:
        shared = first_difference(pair[0].text, pair[1].text)
        ends = [reply.text[shared:][-_END_CHARS:] for reply in pair]
        # A short end of the reference's is filled up with what both share, which is as sound.
        ends[0] = pair[0].text[-max(len(ends[0]), len(ends[1])) :]
        if min(map(len, ends)) < _FEWEST_END_CHARS:
            continue
        own = known[pair[0].text]
        reference, other = (
            sum(replies_with[trigram] == (trigram in own) for trigram in trigrams) / len(trigrams)
            for trigrams in map(_trigrams, ends)
        )
        yield reference - other > _STRANGE_SHARE, other - reference > _STRANGE_SHARE


def _signs(pairs: Sequence[ReplyPair], differing: Sequence[ReplyPair]) -> Iterator[str]:
    """Each is a sign test on the pairs in which only one reply shows it."""
    shown = {
        "end in gibberish": list(_gibberish(pairs, differing)),
        "end in a loop": [(ends_in_loop(left), ends_in_loop(right)) for left, right in differing],
        "are empty": [(not left.text.strip(), not right.text.strip()) for left, right in differing],
        "show a special token": [(shows_marker(left), shows_marker(right)) for left, right in differing],
    }
    for sign, by_pair in shown.items():
        in_reference = by_pair.count((True, False))
        in_other = by_pair.count((False, True))
        if in_other - in_reference > _SHARES[sign] * len(pairs) and sign_test(in_reference, in_other) < _SURE:
            yield f"{in_other} of {len(pairs)} {sign}, against {in_reference}"
