"""Whether a plan's workloads fit the contexts of its models, as far as that is known before a launch."""

import math
from collections.abc import Iterator

from paircard.evidence import Finding, finding_of
from paircard.plan import PairStudy
from paircard.preflight.arm import CheckedArm
from paircard.preflight.counting import TokenCounter
from paircard.preflight.fit import rows_at_risk
from paircard_loadgen import InputError
from paircard_servers import DRAFT_LENGTH, Checkpoint
from paircard_servers.engines import Abilities
from paircard_workloads import Prompts


def check_context(
    study: PairStudy, prompts: dict[str, Prompts], arm: CheckedArm, abilities: Abilities
) -> Iterator[Finding]:
    checkpoints = arm.serving.checkpoints
    drafter = arm.serving.drafter
    speculation = study.candidate.speculation
    limit = arm.needs.context_tokens or checkpoints["target"].positions()
    draft_positions = drafter.positions() if drafter else None
    draft_limit = speculation.get("max_model_len")
    if draft_positions and not abilities.stretches_draft:
        draft_limit = min(draft_positions, draft_limit or draft_positions)
    may_cut_context = abilities.cuts_context and not abilities.stretches_draft and not study.attached
    if may_cut_context and limit and draft_limit and draft_limit < limit:
        yield finding_of("note", "context_reduced", baseline=int(limit), candidate=draft_limit)

    parts = [part for workload in prompts.values() for part in workload.parts]
    longest = max(parts, key=lambda part: part.context_tokens or 0)
    if needed := longest.context_tokens:
        facts = {"workload": longest.name, "needs": needed}
        if limit and limit < needed:
            yield finding_of("reject", "context_too_short", **facts, limit=limit)
        if draft_limit and draft_limit < needed + speculation.get(DRAFT_LENGTH, 0):
            yield finding_of("reject", "draft_context_too_short", **facts, limit=draft_limit)
        elif draft_limit:
            yield finding_of("pass", "draft_context", **facts, limit=draft_limit)
        elif draft_positions and draft_positions < needed:
            case = "guessed" if abilities.is_guessed else "stretched"
            yield finding_of("note", "draft_context", **facts, limit=draft_positions, case=case)

    # An attached server is asked for its limit later, and a server that truncates has room for any row.
    if study.attached or "truncate_prompt_tokens" in study.traffic.load.body or not (limit or draft_limit):
        return
    tokenizer = checkpoints.get("tokenizer", checkpoints["target"])
    for part in parts:
        yield from _check_rows(part, tokenizer, limit or math.inf, draft_limit or math.inf)


def _check_rows(
    prompts: Prompts, tokenizer: Checkpoint, limit: float, draft_limit: float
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
        yield finding_of("note", "context_unchecked", file=prompts.file.name)
        return
    needs = [
        (count + request.max_tokens, place) for count, (place, request) in zip(counts, long_rows, strict=True)
    ]
    most_tokens, place = max(needs)
    facts = {"case": "row", "place": place, "needs": most_tokens}
    if most_tokens > limit:
        too_long = sum(tokens > limit for tokens, _ in needs)
        yield finding_of("reject", "context_too_short", **facts, limit=limit, over=too_long)
    elif most_tokens > draft_limit:
        yield finding_of("reject", "draft_context_too_short", **facts, limit=draft_limit)
