"""Whether a draft was made for the method and the target, by its config."""

from typing import Any, Literal

from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.observation import CheckFacts, Observation, Severity
from paircard_servers.speculation import Speculation

# These need a checkpoint apart from the target's.
SEPARATE = ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator", "dflash")
_HEADS = ("peagle", "eagle3", "eagle", "medusa", "mlp_speculator", "dflash", "dspark")
# These draft a whole block at once, and some of their checkpoints serve under either name.
_BLOCK_HEADS = ("dflash", "dspark")
# Some versions take these parts of a draft's name for its method.
_METHOD_HINTS = ("eagle-", "eagle3", "dflash", "dspark")
# The keys by which a head's config gives its target's hidden size. An earlier one outranks a later one.
_WIDTH_KEYS = ("backbone_hidden_size", "target_hidden_size", "emb_dim", "hidden_size")
# Embeddings are padded, so two models with one tokenizer differ in their rows by up to this share.
_PADDING = 0.01
OTHER_METHOD = "Use ngram, a draft model or an EAGLE head"


class _OfDraft(CheckFacts):
    # The draft's checkpoint, and the planned method.
    model: str
    method: str


class MethodFits(_OfDraft):
    code = "method_fits"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"{self.model} is a checkpoint for {self.method}.", None


class MethodUnchecked(_OfDraft):
    code = "method_unchecked"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"The config of {self.model} does not show whether {self.method} fits it.", None


class MadeForAnotherMethod(_OfDraft):
    code = "method_mismatch"
    made_for: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.model} is a checkpoint for {self.made_for}, not for {self.method}.",
            f'Set method = "{self.made_for}".',
        )


class ParallelHeadMisused(_OfDraft):
    code = "method_mismatch"
    case: Literal["parallel"] = "parallel"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.model} is a P-EAGLE head, which drafts in parallel.",
            'Set method = "eagle3" and parallel_drafting = true, in a version that takes such heads.',
        )


class NameHintsAtAnotherMethod(_OfDraft):
    code = "method_mismatch"
    hint: str
    case: Literal["name"] = "name"

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"The engine would take '{self.hint}' in the name {self.model} to mean another method than "
            "draft_model.",
            "Set that method, or use a folder of another name.",
        )


class MadeForAnotherWidth(_OfDraft):
    code = "hidden_size_mismatch"
    built_for: int
    actual: int

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return (
            f"{self.model} was made for hidden size {self.built_for}; the target's is {self.actual}.",
            "Use a head trained for this target.",
        )


class MadeForAnotherTarget(_OfDraft):
    code = "hidden_size_mismatch"
    built_for: int
    actual: int
    case: Literal["layer", "layers", "vocabulary"]

    def wording(self, status: Severity) -> tuple[str, str | None]:
        match self.case:
            case "layer":
                misfit = f"reads layer {self.built_for} of its target; this target has"
            case "layers":
                misfit = f"was made for a target of {self.built_for} layers; this one has"
            case "vocabulary":
                misfit = f"was made for a vocabulary of {self.built_for} tokens; the target's has"
        return f"{self.model} {misfit} {self.actual}.", "Use a head trained for this target."


class MtpLayersMissing(CheckFacts):
    code = "mtp_missing"
    model: str

    def wording(self, status: Severity) -> tuple[str, str | None]:
        return f"{self.model} has no multi-token prediction layers in its config.", f"{OTHER_METHOD}."


def mtp_layer_counts(config: dict[str, Any]) -> list[Any]:
    """The values by which a target's config may count its layers for multi-token prediction."""
    return [value for key, value in config.items() if "mtp" in key or "nextn" in key]


def _declared_kind(config: dict[str, Any]) -> str | None:
    """The method that a checkpoint's config names."""
    speculators = config.get("speculators_config")
    names = [config.get(key) for key in ("architectures", "model_type", "speculators_model_type")]
    names.append(speculators.get("algorithm") if isinstance(speculators, dict) else None)
    declared = str(names).lower().replace("_", "")
    for head in _HEADS:
        if head.replace("_", "") in declared:
            return head
    return "dflash" if "dflash_config" in config or "dspine" in declared else None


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


def _kind(draft: Checkpoint, method: str, engine_approves: bool) -> str | None:
    """The method that a checkpoint was made for, if that can be told.

    An engine builds its configuration without the weights, so it approves a head that does not fit. Its
    approval therefore overrules what is guessed here, but not what the checkpoint states.
    """
    declared = _declared_kind(draft.config())
    kind = declared or _guessed_kind(draft, method)
    is_doubtful = declared is None or {kind, method} <= set(_BLOCK_HEADS)
    return None if engine_approves and is_doubtful and kind != method else kind


def draft_fit(
    table: Speculation,
    target: Checkpoint,
    draft: Checkpoint,
    reads_method_from_name: bool,
    engine_approves: bool,
) -> Observation:
    """Whether the checkpoint was made for this method and for this target."""
    method = table["method"]
    model = draft.pin.model
    kind = _kind(draft, method, engine_approves)
    if kind == "peagle":
        if method != "eagle3" or not table.get("parallel_drafting"):
            return ParallelHeadMisused(model, method).observation("reject")
        kind = method
    if kind and kind != method and method in SEPARATE:
        return MadeForAnotherMethod(model, method, made_for=kind).observation("reject")
    if method == "draft_model" and reads_method_from_name:
        for hint in _METHOD_HINTS:
            if hint in model.lower():
                return NameHintsAtAnotherMethod(model, method, hint).observation("reject")
    is_head = method != "draft_model" and (kind == method or method in SEPARATE)
    misfit = _misfit(model, method, draft.config(), target.config()) if is_head else None
    if misfit:
        return misfit.observation("reject")
    if kind == method:
        return MethodFits(model, method).observation("pass")
    return MethodUnchecked(model, method).observation("note")


def _misfit(model: str, method: str, head: dict[str, Any], target: dict[str, Any]) -> CheckFacts | None:
    """The facts by which a head was made for another target."""
    head_width = next(filter(None, map(head.get, _WIDTH_KEYS)), None)
    target_width = target.get("hidden_size")
    # A DSpark head may be of any width.
    if method != "dspark" and head_width and target_width and head_width != target_width:
        return MadeForAnotherWidth(model, method, built_for=head_width, actual=target_width)
    return _dflash_misfit(model, head, target) if method == "dflash" else None


def _dflash_misfit(model: str, head: dict[str, Any], target: dict[str, Any]) -> CheckFacts | None:
    target_layers = target.get("num_hidden_layers")
    if isinstance(target_layers, int):
        expected_layers = head.get("num_target_layers")
        if expected_layers and expected_layers != target_layers:
            return MadeForAnotherTarget(model, "dflash", expected_layers, target_layers, "layers")
        deepest_layer = _deepest_layer_read(head)
        if deepest_layer > target_layers:
            return MadeForAnotherTarget(model, "dflash", deepest_layer, target_layers, "layer")
    head_rows = head.get("vocab_size")
    target_rows = target.get("vocab_size")
    if not isinstance(head_rows, int) or not isinstance(target_rows, int):
        return None
    if abs(head_rows - target_rows) > _PADDING * target_rows:
        return MadeForAnotherTarget(model, "dflash", head_rows, target_rows, "vocabulary")
    return None


def _deepest_layer_read(head: dict[str, Any]) -> int:
    """Layers are counted from 1, as the speculators format does. DFlash's own format counts from 0."""
    dflash_config = head.get("dflash_config")
    from_zero = dflash_config.get("target_layer_ids") if isinstance(dflash_config, dict) else None
    for ids, offset in ((from_zero, 1), (head.get("aux_hidden_state_layer_ids"), 0)):
        if isinstance(ids, list) and ids and all(isinstance(layer, int) for layer in ids):
            return int(max(ids)) + offset
    return 0


def is_parallel_head(draft: Checkpoint) -> bool:
    return _declared_kind(draft.config()) == "peagle"
