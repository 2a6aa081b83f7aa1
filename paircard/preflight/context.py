"""Whether a plan's workloads fit the contexts of its models, as far as that is known before a launch."""

import math
from collections.abc import Iterator
from typing import Literal

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.plan import PairStudy
from paircard.preflight.arm import CheckedArm
from paircard.preflight.counting import TokenCounter
from paircard.preflight.fit import rows_at_risk
from paircard.verdict import ContextReduced
from paircard_loadgen import InputError
from paircard_servers import DRAFT_LENGTH, Checkpoint
from paircard_servers.engines import Abilities
from paircard_workloads import Prompts, image_urls

_PAST_DRAFT_CONTEXT = "Past that it stops helping, or the server refuses the request."


class _WorkloadContext(Facts):
    workload: str
    needs: int
    limit: float

    @property
    def need(self) -> str:
        return f"'{self.workload}' needs about {self.needs} tokens of context"


class TargetTooShort(_WorkloadContext):
    code = "context_too_short"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.need}; the target has {self.limit:.0f}.",
            "Raise the server's context, or lower max_tokens.",
        )


class DraftTooShort(_WorkloadContext):
    code = "draft_context_too_short"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.need}; the draft has {self.limit:.0f}. {_PAST_DRAFT_CONTEXT}",
            "Use a longer draft, or lower max_tokens.",
        )


class DraftLongEnough(_WorkloadContext):
    code = "draft_context"

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.need}; the draft has {self.limit:.0f}.")


class HeadStretched(_WorkloadContext):
    code = "draft_context"
    case: Literal["stretched", "guessed"]

    def wording(self, status: Status) -> Wording:
        if self.case == "stretched":
            return Wording(f"{self.need}. The engine stretches the head's {self.limit:.0f} to the target's.")
        return Wording(
            f"{self.need}, and the head's config gives {self.limit:.0f}. The newest engines stretch it; "
            "older ones stop drafting there.",
            "Look at its acceptance on the card.",
        )


class _RowContext(Facts):
    # Where the longest row stands in its file.
    place: str
    needs: int
    limit: float

    @property
    def need(self) -> str:
        return f"{self.place} needs at least {self.needs} tokens of context, with its answer"


class RowTooLongForTarget(_RowContext):
    code = "context_too_short"
    over: int
    case: Literal["row"] = "row"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.need}; the target has {self.limit:.0f}. Rows that are too long: {self.over}.",
            "Shorten or remove it, lower max_tokens, or raise the server's context.",
        )


class RowTooLongForDraft(_RowContext):
    code = "draft_context_too_short"
    case: Literal["row"] = "row"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.need}; the draft has {self.limit:.0f}. {_PAST_DRAFT_CONTEXT}",
            "Use a longer draft, or shorten it.",
        )


class RowsNotCounted(Facts):
    code = "context_unchecked"
    file: str

    def wording(self, status: Status) -> Wording:
        return Wording(f"The target has no usable tokenizer.json, so the server will count {self.file}.")


class ImagesNotCounted(Facts):
    code = "context_unchecked"
    workload: str

    def wording(self, status: Status) -> Wording:
        return Wording(f"The server will count the images of '{self.workload}', once it has started.")


def check_context(
    study: PairStudy, prompts: dict[str, Prompts], arm: CheckedArm, abilities: Abilities
) -> Iterator[Finding]:
    checkpoints = arm.serving.checkpoints
    drafter = arm.serving.drafter
    speculation = arm.serving.speculation or {}
    limit = arm.needs.context_tokens or checkpoints["target"].positions()
    draft_positions = drafter.positions() if drafter else None
    draft_limit = speculation.get("max_model_len")
    if draft_positions and not abilities.stretches_draft:
        draft_limit = min(draft_positions, draft_limit or draft_positions)
    may_cut_context = abilities.cuts_context and not abilities.stretches_draft and not study.attached
    if may_cut_context and limit and draft_limit and draft_limit < limit:
        yield ContextReduced(baseline=int(limit), candidate=draft_limit).finding("note")

    parts = [part for workload in prompts.values() for part in workload.parts]
    per_image = checkpoints["target"].least_image_tokens()
    longest = max(parts, key=lambda part: _context_tokens(part, per_image))
    if needed := _context_tokens(longest, per_image):
        if limit and limit < needed:
            yield TargetTooShort(longest.name, needed, limit).finding("reject")
        if draft_limit and draft_limit < needed + speculation.get(DRAFT_LENGTH, 0):
            yield DraftTooShort(longest.name, needed, draft_limit).finding("reject")
        elif draft_limit:
            yield DraftLongEnough(longest.name, needed, draft_limit).finding("pass")
        elif draft_positions and draft_positions < needed:
            facts = HeadStretched(
                longest.name, needed, draft_positions, case="guessed" if abilities.is_guessed else "stretched"
            )
            yield facts.finding("note")

    # An attached server is asked for its limit later, and a server that truncates has room for any row.
    if study.attached or "truncate_prompt_tokens" in study.traffic.load.body or not (limit or draft_limit):
        return
    tokenizer = checkpoints.get("tokenizer", checkpoints["target"])
    for part in parts:
        if not per_image and part.has_images:
            yield ImagesNotCounted(part.name).finding("note")
        yield from _check_rows(part, tokenizer, per_image, limit or math.inf, draft_limit or math.inf)


def _context_tokens(prompts: Prompts, per_image: int) -> int:
    """It is 0 for a file, whose rows are counted one by one."""
    images = prompts.images.per_request if prompts.images else 0
    return prompts.context_tokens + images * per_image if prompts.context_tokens else 0


def _check_rows(
    prompts: Prompts, tokenizer: Checkpoint, per_image: int, limit: float, draft_limit: float
) -> Iterator[Finding]:
    """Whether the longest row of a file fits, together with its answer."""
    if not prompts.file:
        return
    long_rows = rows_at_risk(prompts, min(limit, draft_limit))
    if not long_rows:
        return
    try:
        counts = TokenCounter(str(tokenizer.folder)).count([request.plain_text for _, request in long_rows])
    except InputError:
        yield RowsNotCounted(prompts.file.name).finding("note")
        return
    needs = [
        (count + per_image * len(list(image_urls(request))) + request.max_tokens, place)
        for count, (place, request) in zip(counts, long_rows, strict=True)
    ]
    most_tokens, place = max(needs)
    if most_tokens > limit:
        too_long = sum(tokens > limit for tokens, _ in needs)
        yield RowTooLongForTarget(place, most_tokens, limit, over=too_long).finding("reject")
    elif most_tokens > draft_limit:
        yield RowTooLongForDraft(place, most_tokens, draft_limit).finding("reject")
