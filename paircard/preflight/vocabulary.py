"""Whether a draft model's token ids mean what the target's do. An engine compares only their number."""

from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding, Status, finding_of
from paircard.plan import PairStudy
from paircard_servers import Checkpoint, Vocabulary, read_vocabulary, same_opaque_tokenizer

_SHOWN = 5


def check_vocabulary(
    study: PairStudy, target: Checkpoint, tokenizer: Checkpoint, draft: Checkpoint, bridge: str | None
) -> Iterator[Finding]:
    """`bridge` is the key with which the engine would take another vocabulary."""
    status: Status = "note" if study.candidate.speculation.get("use_heterogeneous_vocab") else "reject"
    way = {"way": {"case": "bridge", "key": bridge} if bridge else ""}
    ours, theirs = read_vocabulary(tokenizer), read_vocabulary(draft)
    same = True
    if ours and theirs:
        ids = sorted(ours.tokens.keys() | theirs.tokens.keys())
        if differing := [at for at in ids if ours.tokens.get(at) != theirs.tokens.get(at)]:
            first = [
                {"case": "id", "id": at, "target": ours.tokens.get(at), "draft": theirs.tokens.get(at)}
                for at in differing[:_SHOWN]
            ]
            yield finding_of(
                status, "vocab_mismatch", differing=len(differing), ids=len(ids), first=first, **way
            )
            return
        yield finding_of("pass", "vocab", ids=len(ids))
        yield from _special_tokens(ours, theirs)
    elif same := same_opaque_tokenizer(tokenizer, draft):
        yield finding_of("pass", "vocab", case="file")
    else:
        yield finding_of("note", "vocab_unchecked")
    rows = {"target": target.config().get("vocab_size"), "draft": draft.config().get("vocab_size")}
    if None not in rows.values() and rows["target"] != rows["draft"]:
        yield finding_of(
            status, "vocab_padding" if same else "vocab_mismatch", case=f"sizes_{status}", **rows, **way
        )


def _special_tokens(ours: Vocabulary, theirs: Vocabulary) -> Iterator[Finding]:
    """The target's tokenizer reads and writes all text, so these lower acceptance at worst."""
    unequal: list[dict[str, Any]] = [
        {"case": "role", "role": role, "target": ours.roles.get(role), "draft": theirs.roles.get(role)}
        for role in sorted(ours.roles.keys() | theirs.roles.keys())
        if ours.roles.get(role) != theirs.roles.get(role)
    ]
    unequal += [{"case": "id", "id": at} for at in sorted(ours.special_ids ^ theirs.special_ids)]
    if unequal:
        yield finding_of("note", "special_tokens_differ", differences=unequal[:_SHOWN])
