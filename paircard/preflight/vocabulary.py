"""Whether a draft model's token ids mean what the target's do. vLLM compares only their number."""

from collections.abc import Iterator

from paircard.evidence import Finding
from paircard.plan import Plan
from paircard_servers import Checkpoint, Vocabulary, read_vocabulary, same_opaque_tokenizer

_SHOWN = 5
_BRIDGE = "or set use_heterogeneous_vocab = true on a vLLM that has it"


def check_vocabulary(
    plan: Plan, target: Checkpoint, tokenizer: Checkpoint, draft: Checkpoint
) -> Iterator[Finding]:
    bridged = bool(plan.speculation.get("use_heterogeneous_vocab"))
    ours, theirs = read_vocabulary(tokenizer), read_vocabulary(draft)
    same = True
    if ours and theirs:
        ids = sorted(ours.tokens.keys() | theirs.tokens.keys())
        differing = [at for at in ids if ours.tokens.get(at) != theirs.tokens.get(at)]
        if differing:
            shown = "; ".join(f"{at}: {_token(ours, at)} / {_token(theirs, at)}" for at in differing[:_SHOWN])
            message = f"{len(differing)} of {len(ids)} token ids differ (target / draft): {shown}."
            remedy = None if bridged else f"Use a draft with the target's tokenizer, {_BRIDGE}."
            yield Finding("note" if bridged else "reject", "vocab_mismatch", message, remedy)
            return
        yield Finding("pass", "vocab", f"All {len(ids)} token ids match, added and special ones included.")
        yield from _special_tokens(ours, theirs)
    elif same := same_opaque_tokenizer(tokenizer, draft):
        yield Finding("pass", "vocab", "Target and draft have the very same tokenizer file.")
    else:
        message = (
            "The token ids were not compared: a tokenizer is missing, or does not list its tokens as text."
        )
        yield Finding("note", "vocab_unchecked", message, "Save both tokenizers as tokenizer.json.")
    sizes = target.config().get("vocab_size"), draft.config().get("vocab_size")
    if None not in sizes and sizes[0] != sizes[1]:
        what = "The tokenizers match, but the embeddings are padded to" if same else "The vocabularies have"
        message = f"{what} {sizes[0]} rows in the target and {sizes[1]} in the draft."
        remedy = None if bridged else f"vLLM refuses that. Resize the draft's embeddings, {_BRIDGE}."
        yield Finding(
            "note" if bridged else "reject", "vocab_padding" if same else "vocab_mismatch", message, remedy
        )


def _token(vocabulary: Vocabulary, at: int) -> str:
    return repr(vocabulary.tokens[at]) if at in vocabulary.tokens else "none"


def _special_tokens(ours: Vocabulary, theirs: Vocabulary) -> Iterator[Finding]:
    """The target's tokenizer reads and writes all text, so these lower acceptance at worst."""
    differences = [
        f"{role} {ours.roles.get(role)!r} / {theirs.roles.get(role)!r}"
        for role in sorted(ours.roles.keys() | theirs.roles.keys())
        if ours.roles.get(role) != theirs.roles.get(role)
    ]
    differences += [f"id {at} is special in one only" for at in sorted(ours.special_ids ^ theirs.special_ids)]
    if differences:
        message = f"Special tokens are used differently (target / draft): {'; '.join(differences[:_SHOWN])}."
        yield Finding(
            "note", "special_tokens_differ", message, "A draft tuned like the target may be accepted more."
        )
