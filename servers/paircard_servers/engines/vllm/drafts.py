"""Which checkpoint drafts, whether it was made for the method and the target, and how far it reaches."""

from collections.abc import Iterator, Sequence
from typing import Any

from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.interface import Observation
from paircard_servers.engines.vllm.flags import flag_name, grouped
from paircard_servers.engines.vllm.traits import Traits
from paircard_servers.speculation import LOOKUP_METHODS, Speculation

# vLLM refuses this flag on a server that does not speculate.
PER_REQUEST = "--per-request-spec-decode-metrics"
# For these methods the key `model` holds something other than a checkpoint.
WEIGHTLESS = (*LOOKUP_METHODS, "custom_class")
# These need a checkpoint apart from the target's.
SEPARATE = ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator", "dflash")
_HEADS = ("peagle", "eagle3", "eagle", "medusa", "mlp_speculator", "dflash", "dspark")
# These draft a whole block at once, and some of their checkpoints serve under either name.
_BLOCK_HEADS = ("dflash", "dspark")
# Embeddings are padded, so two models with one tokenizer differ in their rows by up to this share.
_PADDING = 0.01
# With any other kind of rope, a head's number of positions also sets its frequencies.
_STRETCHABLE_ROPES = ("default", "linear", "llama3", "ntk", "proportional")


def without_speculation(args: Sequence[str]) -> list[str]:
    """The shared arguments, for an arm that does not speculate."""
    return [word for group in grouped(args) if flag_name(group[0]) != PER_REQUEST for word in group]


def is_stretched(method: str, config: dict[str, Any], traits: Traits) -> bool:
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else "default"
    return traits.stretches_heads and method != "draft_model" and kind in _STRETCHABLE_ROPES


def _declared_kind(config: dict[str, Any]) -> str | None:
    """The method that a checkpoint's config names."""
    speculators = config.get("speculators_config")
    names = [config.get(key) for key in ("architectures", "model_type", "speculators_model_type")]
    names.append(speculators.get("algorithm") if isinstance(speculators, dict) else None)
    said = str(names).lower().replace("_", "")
    if head := next((head for head in _HEADS if head.replace("_", "") in said), None):
        return head
    return "dflash" if "dflash_config" in config or "dspine" in said else None


def _guessed_kind(draft: Checkpoint, method: str) -> str | None:
    """The method that a checkpoint's shape suggests."""
    config = draft.config()
    if "draft_vocab_size" in config:  # Heads of several kinds have a reduced vocabulary.
        return None if method in _BLOCK_HEADS else "eagle3"
    for key, kind in (("medusa_num_heads", "medusa"), ("backbone_hidden_size", "mtp")):
        if key in config:
            return kind
    layers = config.get("num_hidden_layers", config.get("n_layer"))
    has_tokenizer = any(name.startswith(("tokenizer", "vocab")) for name in draft.pin.files)
    if layers == 1 and not has_tokenizer:
        # The first EAGLE heads call themselves plain one-layer models, and so do some later ones.
        return "eagle" if method in ("eagle", "draft_model", "medusa") else None
    is_whole = isinstance(layers, int) and layers > 2 and "mtp" not in str(config.get("model_type"))
    return "draft_model" if is_whole and (has_tokenizer or method == "draft_model") else None


def draft_fit(
    table: Speculation, target: Checkpoint, draft: Checkpoint, traits: Traits, engine_takes_it: bool
) -> Observation:
    """vLLM builds its configuration without the weights, so it takes a head that was made for another target.

    Its word therefore overrules what is guessed here, but not what the checkpoint states.
    """
    method, name, config = table["method"], draft.pin.model, draft.config()
    facts = {"model": name, "method": method}
    kind = _declared_kind(config)
    if kind is None:
        guess = _guessed_kind(draft, method)
        kind = None if engine_takes_it and guess != method else guess
    elif engine_takes_it and kind != method and {kind, method} <= {*_BLOCK_HEADS}:
        kind = None
    if kind == "peagle":
        if method != "eagle3" or not table.get("parallel_drafting"):
            return "reject", "method_mismatch", facts | {"case": "parallel"}
        kind = method
    if kind and kind != method and method in SEPARATE:
        return "reject", "method_mismatch", facts | {"made_for": kind}
    hint = next((part for part in ("eagle-", "eagle3", "dflash", "dspark") if part in name.lower()), None)
    if method == "draft_model" and hint and traits.reads_method_from_name:
        return "reject", "method_mismatch", facts | {"case": "name", "hint": hint}
    is_head = kind == method != "draft_model" or (method in SEPARATE and method != "draft_model")
    if is_head and (misfit := _misfit(method, config, target.config())):
        return "reject", "hidden_size_mismatch", facts | misfit
    return ("pass", "method_fits", facts) if kind == method else ("note", "method_unchecked", facts)


def _misfit(method: str, head: dict[str, Any], target: dict[str, Any]) -> dict[str, Any] | None:
    """The facts by which a head was made for another target."""
    sizes = ("backbone_hidden_size", "target_hidden_size", "emb_dim", "hidden_size")
    width, actual = next(filter(None, map(head.get, sizes)), None), target.get("hidden_size")
    # A DSpark head may be of any width.
    if method != "dspark" and width and actual and width != actual:
        return {"built_for": width, "actual": actual}
    if method != "dflash":
        return None
    layers = target.get("num_hidden_layers")
    if isinstance(layers, int):
        if (stated := head.get("num_target_layers")) and stated != layers:
            return {"case": "layers", "built_for": stated, "actual": layers}
        if (deepest := _deepest_layer_read(head)) > layers:
            return {"case": "layer", "built_for": deepest, "actual": layers}
    rows, actual = head.get("vocab_size"), target.get("vocab_size")
    if isinstance(rows, int) and isinstance(actual, int) and abs(rows - actual) > _PADDING * actual:
        return {"case": "vocabulary", "built_for": rows, "actual": actual}
    return None


def _deepest_layer_read(head: dict[str, Any]) -> int:
    """Counted from 1, as the speculators format does. DFlash's own format counts from 0."""
    own = head.get("dflash_config")
    from_zero = own.get("target_layer_ids") if isinstance(own, dict) else None
    for ids, offset in ((from_zero, 1), (head.get("aux_hidden_state_layer_ids"), 0)):
        if isinstance(ids, list) and ids and all(isinstance(layer, int) for layer in ids):
            return int(max(ids)) + offset
    return 0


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
