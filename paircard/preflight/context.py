"""Whether a plan's workloads fit the contexts of its models, as far as that is known before a launch."""

import math
from collections.abc import Iterator

from paircard.evidence import Finding, finding_of
from paircard.plan import PairStudy
from paircard.preflight.arm import CheckedArm
from paircard.preflight.counting import TokenCounter
from paircard.preflight.fit import at_risk
from paircard_loadgen import InputError
from paircard_servers import Checkpoint
from paircard_servers.engines import Abilities
from paircard_workloads import Prompts


def check_context(
    study: PairStudy, prompts: dict[str, Prompts], arm: CheckedArm, abilities: Abilities
) -> Iterator[Finding]:
    serving = arm.serving
    known = arm.installation is not None  # Otherwise the abilities are those of the newest version.
    checkpoints, target = serving.checkpoints, serving.checkpoints["target"]
    limit = arm.needs.context_tokens or target.positions()
    trained = serving.drafter.positions() if serving.drafter else None
    lengths = (trained, study.candidate.speculation.get("max_model_len"))
    draft_limit = min(filter(None, lengths[abilities.stretches_draft :]), default=None)
    cuts = abilities.cuts_context and not abilities.stretches_draft and not study.attached
    if cuts and limit and draft_limit and draft_limit < limit:
        yield finding_of("note", "context_reduced", baseline=int(limit), candidate=draft_limit)
    parts = [part for own in prompts.values() for part in own.parts]
    if needs := {part.name: tokens for part in parts if (tokens := part.context_tokens)}:
        name = max(needs, key=needs.__getitem__)
        facts = {"workload": name, "needs": needs[name]}
        if limit and limit < needs[name]:
            yield finding_of("reject", "context_too_short", **facts, limit=limit)
        if draft_limit and draft_limit < needs[name] + study.candidate.speculation.get(
            "num_speculative_tokens", 0
        ):
            yield finding_of("reject", "draft_context_too_short", **facts, limit=draft_limit)
        elif draft_limit:
            yield finding_of("pass", "draft_context", **facts, limit=draft_limit)
        elif trained and trained < needs[name]:
            yield finding_of(
                "note", "draft_context", **facts, limit=trained, case="stretched" if known else "guessed"
            )
    # An attached server's limit is its own, and it is asked.
    if (
        (limit or draft_limit)
        and not study.attached
        and "truncate_prompt_tokens" not in study.traffic.load.body
    ):
        for own in parts:
            yield from _rows(
                own, checkpoints.get("tokenizer", target), limit or math.inf, draft_limit or math.inf
            )


def _rows(prompts: Prompts, tokenizer: Checkpoint, limit: float, draft_limit: float) -> Iterator[Finding]:
    if not prompts.file or not (risky := at_risk(prompts, min(limit, draft_limit))):
        return
    try:
        counts = TokenCounter(str(tokenizer.folder)).count([request.plain_text for _, request in risky])
    except InputError:
        yield finding_of("note", "context_unchecked", file=prompts.file.name)
        return
    needs = [(count + row.max_tokens, place) for count, (place, row) in zip(counts, risky, strict=True)]
    most, place = max(needs)
    facts = {"case": "row", "place": place, "needs": most}
    if most > limit:
        yield finding_of(
            "reject", "context_too_short", **facts, limit=limit, over=sum(n > limit for n, _ in needs)
        )
    elif most > draft_limit:
        yield finding_of("reject", "draft_context_too_short", **facts, limit=draft_limit)
