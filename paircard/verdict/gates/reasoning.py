"""A gate for thinking models, whose replies may all be cut off before the answer begins."""

from collections.abc import Iterator

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import CellData, succeeded
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

_NEARLY_ALL = 0.8


class StillReasoning(Facts):
    code = "still_reasoning"
    cut: int
    replies: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.cut} of {self.replies} replies ended at max_tokens while still reasoning, so the answers "
            "were never measured.",
            "Raise workload.max_tokens until they finish, or turn thinking off in load.body, as with "
            "chat_template_kwargs = { enable_thinking = false }.",
        )


def reasoning_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    replies = succeeded(data.records("baseline"))
    cut = sum(map(_ended_while_reasoning, replies))
    if replies and cut >= _NEARLY_ALL * len(replies):
        yield StillReasoning(cut, len(replies)).finding("note")


def _ended_while_reasoning(reply: Record) -> bool:
    # A server with no reasoning parser leaves the tags in the content.
    in_tags = reply.text.lstrip().startswith("<think>") and "</think>" not in reply.text
    only_reasoning = reply.reasoning_chars > 0 and not reply.text[reply.reasoning_chars :].strip()
    return reply.finish_reason == "length" and (only_reasoning or in_tags)
