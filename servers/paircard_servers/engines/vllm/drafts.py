"""Which checkpoint drafts, whether it was made for the method and the target, and how far it reaches."""

from collections.abc import Iterator, Sequence
from typing import Any

from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.interface import Observation, Speculation
from paircard_servers.engines.vllm.traits import Traits

SCHEDULE = "num_speculative_tokens_per_batch_size"
LOOKUPS = ("ngram", "ngram_gpu", "suffix")
# For these methods the key `model` holds something other than a checkpoint.
WEIGHTLESS = (*LOOKUPS, "custom_class")
# These need a checkpoint apart from the target's.
SEPARATE = ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator", "dflash")
_HEADS = ("peagle", "eagle3", "eagle", "medusa", "mlp_speculator", "dflash", "dspark")
# With any other kind of rope, a head's number of positions also sets its frequencies.
_STRETCHABLE_ROPES = ("default", "linear", "llama3", "ntk", "proportional")


def draft_length(speculation: Speculation, batch: int) -> int | None:
    """In a step of so many requests. A schedule's range holds until the next one begins."""
    most, schedule = speculation.get("num_speculative_tokens"), sorted(speculation.get(SCHEDULE) or [])
    lengths = [length for first, _, length in schedule if first <= batch]
    return min(lengths[-1], most or lengths[-1]) if lengths else most


def is_stretched(method: str, config: dict[str, Any], traits: Traits) -> bool:
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else "default"
    return traits.stretches_heads and method != "draft_model" and kind in _STRETCHABLE_ROPES


def _declared_kind(config: dict[str, Any]) -> str | None:
    said = " ".join(str(config.get(key)) for key in ("architectures", "model_type", "speculators_model_type"))
    for head in _HEADS:
        if head.replace("_", "") in said.lower().replace("_", ""):
            return head
    signs = {"draft_vocab_size": "eagle3", "medusa_num_heads": "medusa", "backbone_hidden_size": "mtp"}
    return next((kind for key, kind in signs.items() if key in config), None)


def _kind(draft: Checkpoint, method: str) -> str | None:
    """The method that a checkpoint was made for. None: that would be a guess."""
    if kind := _declared_kind(config := draft.config()):
        return kind
    layers = config.get("num_hidden_layers", config.get("n_layer"))
    has_tokenizer = any(name.startswith(("tokenizer", "vocab")) for name in draft.pin.files)
    if layers == 1 and not has_tokenizer:
        # The first EAGLE heads call themselves plain one-layer models, and so do some later ones.
        return "eagle" if method in ("eagle", "draft_model", "medusa") else None
    is_whole = isinstance(layers, int) and layers > 2 and "mtp" not in str(config.get("model_type"))
    return "draft_model" if is_whole and (has_tokenizer or method == "draft_model") else None


def draft_fit(table: Speculation, target: Checkpoint, draft: Checkpoint, traits: Traits) -> Observation:
    method, name, config = table["method"], draft.pin.model, draft.config()
    kind, facts = _kind(draft, method), {"model": name, "method": method}
    if kind == "peagle":
        if method != "eagle3" or not table.get("parallel_drafting"):
            return "reject", "method_mismatch", facts | {"case": "parallel"}
        kind = method
    if kind and kind != method and method in SEPARATE:
        return "reject", "method_mismatch", facts | {"made_for": kind}
    hint = next((part for part in ("eagle-", "eagle3", "dflash", "dspark") if part in name.lower()), None)
    if method == "draft_model" and hint and traits.reads_method_from_name:
        return "reject", "method_mismatch", facts | {"case": "name", "hint": hint}
    sizes = ("backbone_hidden_size", "target_hidden_size", "emb_dim", "hidden_size")
    built_for, actual = next(filter(None, map(config.get, sizes)), None), target.config().get("hidden_size")
    is_head = kind == method != "draft_model" or method in ("eagle", "eagle3", "medusa", "mlp_speculator")
    if is_head and method not in ("dflash", "dspark") and built_for and actual and built_for != actual:
        return "reject", "hidden_size_mismatch", facts | {"built_for": built_for, "actual": actual}
    return ("pass", "method_fits", facts) if kind == method else ("note", "method_unchecked", facts)


def is_parallel_head(draft: Checkpoint) -> bool:
    return _declared_kind(draft.config()) == "peagle"


def mtp_fit(target: Checkpoint, families: Sequence[str], found: bool | None) -> Iterator[Observation]:
    """`found`: whether the engine has a drafter for it, if it was asked. Else `families` tell."""
    config, facts = target.config(), {"model": target.pin.model}
    layers = [value for key, value in config.items() if "mtp" in key or "nextn" in key]
    names = [name for name in (config.get("model_type"), *(config.get("architectures") or [])) if name]
    if found is None and config.get("model_type"):
        found = any(name in families for name in names) or "num_mtp_layers" in config
    if not any(layers) and (layers or not found):
        yield "reject", "mtp_missing", facts
    elif found is False:
        yield "reject", "mtp_missing", facts | {"case": "family", "family": names[0]}
    elif not layers:
        yield "note", "method_unchecked", facts | {"case": "mtp"}
