"""A checkpoint's tokens by id, read from its tokenizer files."""

from dataclasses import dataclass
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.checkpoint import Checkpoint

_ROLES = ("bos_token", "eos_token", "unk_token", "pad_token")


@dataclass(frozen=True)
class Vocabulary:
    tokens: dict[int, str]
    special_ids: set[int]
    roles: dict[str, str]


def read_vocabulary(checkpoint: Checkpoint) -> Vocabulary | None:
    """None if the checkpoint has no tokenizer in a format that lists its tokens as text."""
    try:
        return _read(checkpoint)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The tokenizer files of {checkpoint.pin.model} are malformed ({error!r}). "
            "Download or export them again."
        ) from None


def _read(checkpoint: Checkpoint) -> Vocabulary | None:
    tokenizer, settings = checkpoint.read("tokenizer.json"), checkpoint.read("tokenizer_config.json")
    base: Any = tokenizer.get("model", {}).get("vocab") or checkpoint.read("vocab.json")
    if isinstance(base, list):  # Unigram: pairs of token and score, in the order of their ids
        base = {token: at for at, (token, _) in enumerate(base)}
    if not base and "vocab.txt" in checkpoint.pin.files:
        lines = (checkpoint.folder / "vocab.txt").read_text("utf-8-sig").removesuffix("\n").split("\n")
        base = {token: at for at, token in enumerate(lines)}
    if not base:
        return None
    tokens = {int(at): str(token) for token, at in (base | checkpoint.read("added_tokens.json")).items()}
    added = {entry["id"]: entry for entry in tokenizer.get("added_tokens") or []}
    added |= {int(at): entry for at, entry in (settings.get("added_tokens_decoder") or {}).items()}
    named = checkpoint.read("special_tokens_map.json") | {k: v for k, v in settings.items() if v}
    return Vocabulary(
        tokens | {at: entry["content"] for at, entry in added.items()},
        {at for at, entry in added.items() if entry.get("special")},
        {
            role: token["content"] if isinstance(token, dict) else token
            for role in _ROLES
            if (token := named.get(role))
        },
    )


def same_opaque_tokenizer(one: Checkpoint, other: Checkpoint) -> bool:
    """Whether both have the very same SentencePiece or Tekken file and additions to it."""
    names = ("tokenizer.model", "tekken.json")
    return (
        any(name in one.pin.files for name in names)
        and all(one.pin.files.get(name) == other.pin.files.get(name) for name in names)
        and one.read("added_tokens.json") == other.read("added_tokens.json")
        and one.read("tokenizer_config.json").get("added_tokens_decoder")
        == other.read("tokenizer_config.json").get("added_tokens_decoder")
    )
