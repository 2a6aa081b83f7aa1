"""A gate for thinking models, whose replies may all be cut off before the answer begins."""

from collections.abc import Iterator

from paircard.evidence import Finding, finding_of
from paircard.figures import CellData, succeeded
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

_NEARLY_ALL = 0.8


def _ended_while_reasoning(record: Record) -> bool:
    """A server with no reasoning parser leaves the tags in the content."""
    in_tags = record.text.lstrip().startswith("<think>") and "</think>" not in record.text
    only_reasoning = record.reasoning_chars > 0 and not record.text[record.reasoning_chars :].strip()
    return record.finish_reason == "length" and (only_reasoning or in_tags)


def reasoning_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    replies = succeeded(data.records("baseline"))
    if replies and (cut := sum(map(_ended_while_reasoning, replies))) >= _NEARLY_ALL * len(replies):
        yield finding_of("note", "still_reasoning", cut=cut, replies=len(replies))
