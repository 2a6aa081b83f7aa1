"""A checkpoint's tokens by id, read from its tokenizer files."""

from dataclasses import dataclass
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.checkpoint import Checkpoint

_ROLES = ("bos_token", "eos_token", "unk_token", "pad_token")


@dataclass(frozen=True)
class Vocabulary:
    # The text of each token, by id.
    tokens: dict[int, str]
    special_ids: set[int]
    # The text of the token that has each role, such as "eos_token".
    roles: dict[str, str]


def read_vocabulary(checkpoint: Checkpoint) -> Vocabulary | None:
    """The checkpoint's vocabulary, or None if no tokenizer file of it lists the tokens as text."""
    try:
        return _read(checkpoint)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The tokenizer files of {checkpoint.pin.model} are malformed ({error!r}). "
            "Download or export them again."
        ) from None


def _read(checkpoint: Checkpoint) -> Vocabulary | None:
    tokenizer = checkpoint.read("tokenizer.json")
    settings = checkpoint.read("tokenizer_config.json")
    ids_by_token = _base_ids(checkpoint, tokenizer)
    if not ids_by_token:
        return None
    ids_by_token |= checkpoint.read("added_tokens.json")
    tokens = {int(token_id): str(token) for token, token_id in ids_by_token.items()}
    added_tokens = {entry["id"]: entry for entry in tokenizer.get("added_tokens") or []}
    for token_id, entry in (settings.get("added_tokens_decoder") or {}).items():
        added_tokens[int(token_id)] = entry
    return Vocabulary(
        tokens=tokens | {token_id: entry["content"] for token_id, entry in added_tokens.items()},
        special_ids={token_id for token_id, entry in added_tokens.items() if entry.get("special")},
        roles=_roles(settings, checkpoint.read("special_tokens_map.json")),
    )


def _base_ids(checkpoint: Checkpoint, tokenizer: dict[str, Any]) -> dict[str, int]:
    """The id of each token that the tokenizer was trained with."""
    vocabulary: Any = tokenizer.get("model", {}).get("vocab") or checkpoint.read("vocab.json")
    if isinstance(vocabulary, list):  # Unigram lists pairs of a token and its score, in the order of the ids.
        return {token: token_id for token_id, (token, _) in enumerate(vocabulary)}
    if not vocabulary and "vocab.txt" in checkpoint.pin.files:
        lines = (checkpoint.folder / "vocab.txt").read_text("utf-8-sig").removesuffix("\n").split("\n")
        return {token: token_id for token_id, token in enumerate(lines)}
    return dict(vocabulary.items())


def _roles(settings: dict[str, Any], special_tokens_map: dict[str, Any]) -> dict[str, str]:
    roles = {}
    for role in _ROLES:
        token = settings.get(role) or special_tokens_map.get(role)
        if token:
            roles[role] = token["content"] if isinstance(token, dict) else token
    return roles


def same_opaque_tokenizer(first: Checkpoint, second: Checkpoint) -> bool:
    """Whether both have the very same SentencePiece or Tekken file, and the same additions to it."""
    names = ("tokenizer.model", "tekken.json")
    return (
        any(name in first.pin.files for name in names)
        and all(first.pin.files.get(name) == second.pin.files.get(name) for name in names)
        and first.read("added_tokens.json") == second.read("added_tokens.json")
        and first.read("tokenizer_config.json").get("added_tokens_decoder")
        == second.read("tokenizer_config.json").get("added_tokens_decoder")
    )
