"""Whether a draft model's token ids mean what the target's do. An engine compares only their number."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from paircard.evidence import Facts, Finding, Status, Wording
from paircard_servers import Checkpoint, Speculation, Vocabulary, read_vocabulary, same_opaque_tokenizer

_MOST_SHOWN = 5


class VocabularyBridge(msgspec.Struct):
    """The key with which the engine would take another vocabulary."""

    key: str
    case: Literal["bridge"] = "bridge"


def _or_bridge(remedy: str, bridge: VocabularyBridge | None) -> str:
    return f"{remedy}, or set {bridge.key} = true." if bridge else f"{remedy}."


class DifferingToken(msgspec.Struct):
    id: int
    target: str | None
    draft: str | None
    case: Literal["id"] = "id"


class TokenIdsDiffer(Facts):
    code = "vocab_mismatch"
    differing: int
    ids: int
    first: list[DifferingToken]
    way: VocabularyBridge | None

    def wording(self, status: Status) -> Wording:
        first = "; ".join(f"{token.id}: {token.target!r} / {token.draft!r}" for token in self.first)
        return Wording(
            f"{self.differing} of {self.ids} token ids differ (target / draft): {first}.",
            _or_bridge("Use a draft with the target's tokenizer", self.way) if status == "reject" else None,
        )


class TokenIdsMatch(Facts):
    code = "vocab"
    ids: int

    def wording(self, status: Status) -> Wording:
        return Wording(f"All {self.ids} token ids match, added and special ones included.")


class SameTokenizerFile(Facts):
    code = "vocab"
    case: Literal["file"] = "file"

    def wording(self, status: Status) -> Wording:
        return Wording("Target and draft have the very same tokenizer file.")


class TokenIdsUnchecked(Facts):
    code = "vocab_unchecked"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The token ids were not compared: a tokenizer is missing, or does not list its tokens as text.",
            "Save both tokenizers as tokenizer.json.",
        )


class _EmbeddingRows(Facts):
    target: int
    draft: int
    way: VocabularyBridge | None
    case: Literal["sizes_note", "sizes_reject"]

    @property
    def sizes(self) -> str:
        return f"{self.target} rows in the target and {self.draft} in the draft"


class VocabularySizesDiffer(_EmbeddingRows):
    code = "vocab_mismatch"

    def wording(self, status: Status) -> Wording:
        remedy = "The engine refuses that. Use a draft with the target's tokenizer."
        return Wording(
            f"The vocabularies have {self.sizes}.", remedy if self.case == "sizes_reject" else None
        )


class PaddingDiffers(_EmbeddingRows):
    code = "vocab_padding"

    def wording(self, status: Status) -> Wording:
        remedy = _or_bridge("The engine refuses that. Resize the draft's embeddings", self.way)
        return Wording(
            f"The tokenizers match, but the embeddings are padded to {self.sizes}.",
            remedy if self.case == "sizes_reject" else None,
        )


class RoleDiffers(msgspec.Struct):
    role: str
    target: str | None
    draft: str | None
    case: Literal["role"] = "role"

    def phrase(self) -> str:
        return f"{self.role} {self.target!r} / {self.draft!r}"


class SpecialInOneOnly(msgspec.Struct):
    id: int
    case: Literal["id"] = "id"

    def phrase(self) -> str:
        return f"id {self.id} is special in one only"


class SpecialTokensDiffer(Facts):
    code = "special_tokens_differ"
    differences: list[RoleDiffers | SpecialInOneOnly]

    def wording(self, status: Status) -> Wording:
        differences = "; ".join(difference.phrase() for difference in self.differences)
        return Wording(
            f"Special tokens are used differently (target / draft): {differences}.",
            "A draft tuned like the target may be accepted more.",
        )


def check_vocabulary(
    speculation: Speculation, target: Checkpoint, tokenizer: Checkpoint, draft: Checkpoint, bridge: str | None
) -> Iterator[Finding]:
    """`bridge` is the key with which the engine would take another vocabulary."""
    status: Status = "note" if speculation.get("use_heterogeneous_vocab") else "reject"
    way = VocabularyBridge(bridge) if bridge else None
    target_vocabulary = read_vocabulary(tokenizer)
    draft_vocabulary = read_vocabulary(draft)
    if target_vocabulary and draft_vocabulary:
        if mismatch := _mismatch(target_vocabulary, draft_vocabulary, way):
            yield mismatch.finding(status)
            return
        tokens_match = True
        yield TokenIdsMatch(len(target_vocabulary.tokens)).finding("pass")
        yield from _check_special_tokens(target_vocabulary, draft_vocabulary)
    else:
        tokens_match = same_opaque_tokenizer(tokenizer, draft)
        yield SameTokenizerFile().finding("pass") if tokens_match else TokenIdsUnchecked().finding("note")
    target_rows = target.config().get("vocab_size")
    draft_rows = draft.config().get("vocab_size")
    if target_rows is not None and draft_rows is not None and target_rows != draft_rows:
        situation = PaddingDiffers if tokens_match else VocabularySizesDiffer
        facts = situation(target_rows, draft_rows, way, "sizes_note" if status == "note" else "sizes_reject")
        yield facts.finding(status)


def _mismatch(target: Vocabulary, draft: Vocabulary, way: VocabularyBridge | None) -> TokenIdsDiffer | None:
    ids = sorted(target.tokens.keys() | draft.tokens.keys())
    differing = [token_id for token_id in ids if target.tokens.get(token_id) != draft.tokens.get(token_id)]
    if not differing:
        return None
    first = [
        DifferingToken(token_id, target.tokens.get(token_id), draft.tokens.get(token_id))
        for token_id in differing[:_MOST_SHOWN]
    ]
    return TokenIdsDiffer(len(differing), len(ids), first, way)


def _check_special_tokens(target: Vocabulary, draft: Vocabulary) -> Iterator[Finding]:
    """The target's tokenizer reads and writes all text, so these lower acceptance at worst."""
    differences: list[RoleDiffers | SpecialInOneOnly] = [
        RoleDiffers(role, target.roles.get(role), draft.roles.get(role))
        for role in sorted(target.roles.keys() | draft.roles.keys())
        if target.roles.get(role) != draft.roles.get(role)
    ]
    differences += map(SpecialInOneOnly, sorted(target.special_ids ^ draft.special_ids))
    if differences:
        yield SpecialTokensDiffer(differences[:_MOST_SHOWN]).finding("note")
