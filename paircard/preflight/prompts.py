"""What can be said of a plan's prompt files before any server runs."""

from collections.abc import Iterator

from paircard.evidence import Finding
from paircard.plan import Plan
from paircard.preflight.counting import TokenCounter
from paircard.preflight.fit import REMEDY, at_risk, text_of
from paircard.preflight.models import draft_limit, target_limit
from paircard_loadgen import InputError
from paircard_servers import Checkpoint
from paircard_workloads import Prompts


def check_prompts(plan: Plan, prompts: Prompts, checkpoints: dict[str, Checkpoint]) -> Iterator[Finding]:
    count = len(prompts.rows)
    yield Finding("pass", "prompt_file", f"{prompts.file} has {count} prompts (SHA-256 {prompts.sha256}).")
    for note in prompts.notes:
        yield Finding("note", "prompt_file", f"{prompts.file}: {note}")
    if (needed := plan.prompts_needed(prompts.name, plan.load.rounds)) > count:
        message = f"{prompts.file} has {count} prompts and the rounds take at least {needed}, so they repeat."
        yield Finding(
            "note", "prompts_repeat", message, "Add prompts: repeats flatter a method that remembers."
        )
    # An attached server's limit is its own, and it is asked.
    if not plan.attached and "truncate_prompt_tokens" not in plan.load.body:
        yield from _context(plan, prompts, checkpoints)


def _context(plan: Plan, prompts: Prompts, checkpoints: dict[str, Checkpoint]) -> Iterator[Finding]:
    target, draft = checkpoints["target"], checkpoints.get("draft")
    limit, drafts = target_limit(plan, target.config()), draft_limit(plan, draft.config() if draft else {})
    if not (limits := [length for length in (limit, drafts) if length]):
        return
    if not (risky := at_risk(prompts, min(limits))):
        return
    try:
        counter = TokenCounter(str(checkpoints.get("tokenizer", target).folder))
    except InputError:
        message = f"The target has no usable tokenizer.json, so the server will count {prompts.file}."
        yield Finding("note", "context_unchecked", message)
        return
    counts = counter.count([text_of(request) for _, request in risky])
    needs = [
        (count + request.max_tokens, place) for count, (place, request) in zip(counts, risky, strict=True)
    ]
    most, place = max(needs)
    need = f"{place} needs at least {most} tokens of context, with its answer"
    if limit and most > limit:
        over = sum(tokens > limit for tokens, _ in needs)
        message = f"{need}; the target has {limit:.0f}. Rows that are too long: {over}."
        yield Finding("reject", "context_too_short", message, REMEDY)
    elif drafts and most > drafts:
        message = f"{need}; the draft has {drafts}, and past that it silently stops helping."
        yield Finding("reject", "draft_context_too_short", message, "Use a longer draft, or shorten it.")
