"""What is found in the text of a reply. A private run asks this before it masks the text."""

import re
from collections.abc import Sequence

from paircard_loadgen import Record

# A loop: the reply ends in four or more copies of one piece, and they make up at least this much text.
_LOOP_CHARS = 80
_LOOP = re.compile(r"(.{1,400}?)\1{3,}", re.DOTALL)


def is_looping(text: str) -> bool:
    found = _LOOP.match(text[::-1])
    if found and len(found[0]) < _LOOP_CHARS:  # A short piece repeats first; a longer one may hold it.
        found = re.match(rf"(.{{{_LOOP_CHARS // 4},400}}?)\1{{3,}}", text[::-1], re.DOTALL)
    return found is not None


def ends_in_loop(record: Record) -> bool:
    return is_looping(record.text) if record.looping is None else record.looping


def ran_past_stop(record: Record, stops: Sequence[str]) -> bool:
    return any(stop in record.text for stop in stops) if record.past_stop is None else record.past_stop
