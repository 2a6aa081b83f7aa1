"""Whether a draft model's token ids mean what the target's do. An engine compares only their number."""

from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding, Status, finding_of
from paircard.plan import PairStudy
from paircard_servers import Checkpoint, Vocabulary, read_vocabulary, same_opaque_tokenizer

_MOST_SHOWN = 5


def check_vocabulary(
    study: PairStudy, target: Checkpoint, tokenizer: Checkpoint, draft: Checkpoint, bridge: str | None
) -> Iterator[Finding]:
    """`bridge` is the key with which the engine would take another vocabulary."""
    status: Status = "note" if study.candidate.speculation.get("use_heterogeneous_vocab") else "reject"
    advice = {"way": {"case": "bridge", "key": bridge} if bridge else ""}
    target_vocabulary = read_vocabulary(tokenizer)
    draft_vocabulary = read_vocabulary(draft)
    if target_vocabulary and draft_vocabulary:
        if mismatch := _mismatch(target_vocabulary, draft_vocabulary):
            yield finding_of(status, "vocab_mismatch", **mismatch, **advice)
            return
        tokens_match = True
        yield finding_of("pass", "vocab", ids=len(target_vocabulary.tokens))
        yield from _check_special_tokens(target_vocabulary, draft_vocabulary)
    else:
        tokens_match = same_opaque_tokenizer(tokenizer, draft)
        yield (
            finding_of("pass", "vocab", case="file")
            if tokens_match
            else finding_of("note", "vocab_unchecked")
        )
    rows = {"target": target.config().get("vocab_size"), "draft": draft.config().get("vocab_size")}
    if None not in rows.values() and rows["target"] != rows["draft"]:
        code = "vocab_padding" if tokens_match else "vocab_mismatch"
        yield finding_of(status, code, case=f"sizes_{status}", **rows, **advice)


def _mismatch(target: Vocabulary, draft: Vocabulary) -> dict[str, Any] | None:
    """The facts about the token ids that differ, if any do."""
    ids = sorted(target.tokens.keys() | draft.tokens.keys())
    differing = [token_id for token_id in ids if target.tokens.get(token_id) != draft.tokens.get(token_id)]
    if not differing:
        return None
    first = [
        {
            "case": "id",
            "id": token_id,
            "target": target.tokens.get(token_id),
            "draft": draft.tokens.get(token_id),
        }
        for token_id in differing[:_MOST_SHOWN]
    ]
    return {"differing": len(differing), "ids": len(ids), "first": first}


def _check_special_tokens(target: Vocabulary, draft: Vocabulary) -> Iterator[Finding]:
    """The target's tokenizer reads and writes all text, so these lower acceptance at worst."""
    differences: list[dict[str, Any]] = [
        {"case": "role", "role": role, "target": target.roles.get(role), "draft": draft.roles.get(role)}
        for role in sorted(target.roles.keys() | draft.roles.keys())
        if target.roles.get(role) != draft.roles.get(role)
    ]
    differences += [
        {"case": "id", "id": token_id} for token_id in sorted(target.special_ids ^ draft.special_ids)
    ]
    if differences:
        yield finding_of("note", "special_tokens_differ", differences=differences[:_MOST_SHOWN])
