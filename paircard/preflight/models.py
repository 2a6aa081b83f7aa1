"""Whether the method is meant for these checkpoints, and their contexts hold the workloads."""

from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding
from paircard.plan import Plan
from paircard_servers import Checkpoint, number

_HEADS = ("eagle3", "eagle", "medusa", "mlp_speculator", "dflash", "dspark")


def check_models(plan: Plan, target: Checkpoint, draft: Checkpoint | None) -> list[Finding]:
    config = target.config()
    findings = list(_context(plan, config, draft.config() if draft else {}))
    if "speculators_config" in config:
        message = "The target is in speculators format, which turns speculation on in the baseline too."
        remedy = "Name the plain model as the target and this one under [speculation]."
        findings.append(Finding("reject", "target_speculates", message, remedy))
    if plan.method.endswith("mtp") and not draft and not _has_mtp(config):
        message = f"{target.pin.model} has no multi-token prediction layers in its config."
        findings.append(
            Finding("reject", "mtp_missing", message, "Use ngram, a draft model or an EAGLE head.")
        )
    if draft:
        findings += _fit(plan.method, config, draft)
    return findings


def _has_mtp(config: dict[str, Any]) -> bool:
    return any(value for key, value in config.items() if "mtp" in key or "nextn" in key)


def _kind(draft: Checkpoint) -> str | None:
    """The method that a checkpoint was made for. None: one that cannot be told, such as a small stack."""
    config = draft.config()
    said = " ".join(str(config.get(key)) for key in ("architectures", "model_type", "speculators_model_type"))
    for head in _HEADS:
        if head.replace("_", "") in said.lower().replace("_", ""):
            return head
    if "draft_vocab_size" in config:
        return "eagle3"
    if "medusa_num_heads" in config:
        return "medusa"
    layers = config.get("num_hidden_layers", config.get("n_layer"))
    has_tokenizer = any(name.startswith(("tokenizer", "vocab")) for name in draft.pin.files)
    if layers == 1 and not has_tokenizer:
        return "eagle"  # The first EAGLE heads call themselves plain one-layer models.
    return "draft_model" if isinstance(layers, int) and layers > 2 and "mtp" not in said.lower() else None


def _fit(method: str, target: dict[str, Any], draft: Checkpoint) -> Iterator[Finding]:
    kind, name, config = _kind(draft), draft.pin.model, draft.config()
    comparable = method in ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator")
    if kind and kind != method and comparable:
        what = "a whole language model" if kind == "draft_model" else f"a head for {kind}"
        yield Finding(
            "reject", "method_mismatch", f"{name} is {what}, not for {method}.", f'Set method = "{kind}".'
        )
        return
    hint = next((part for part in ("eagle-", "eagle3", "dflash", "dspark") if part in name.lower()), None)
    if method == "draft_model" and hint:
        message = f"vLLM would take '{hint}' in the name {name} to mean another method than draft_model."
        yield Finding(
            "reject", "method_mismatch", message, "Set that method, or use a folder of another name."
        )
        return
    built_for = next(
        (config[k] for k in ("target_hidden_size", "emb_dim", "hidden_size") if config.get(k)), None
    )
    actual = target.get("hidden_size")
    if comparable and method != "draft_model" and built_for and actual and built_for != actual:
        message = f"{name} was made for hidden size {built_for}; the target's is {actual}."
        yield Finding("reject", "hidden_size_mismatch", message, "Use a head trained for this target.")
    elif kind == method:
        yield Finding("pass", "method_fits", f"{name} is a checkpoint for {method}.")
    else:
        yield Finding(
            "note", "method_unchecked", f"The config of {name} does not show whether {method} fits it."
        )


def _positions(config: dict[str, Any]) -> int | None:
    """The trained context, stretched by rope scaling where the config counts from the original."""
    length = config.get("max_position_embeddings") or config.get("n_positions")
    scaling = config.get("rope_scaling") or config.get("rope_parameters")
    if not isinstance(length, int):
        return None
    if isinstance(scaling, dict) and isinstance(factor := scaling.get("factor"), int | float):
        return max(length, int(scaling.get("original_max_position_embeddings", length) * factor))
    return length


def target_limit(plan: Plan, config: dict[str, Any]) -> float | None:
    return number(plan.engine.args, "--max-model-len") or _positions(config)


def draft_limit(plan: Plan, config: dict[str, Any]) -> int | None:
    return min(filter(None, (_positions(config), plan.speculation.get("max_model_len"))), default=None)


def _context(plan: Plan, target: dict[str, Any], draft: dict[str, Any]) -> Iterator[Finding]:
    needs = {
        w.name: tokens
        for w in plan.workload
        if not w.file and (tokens := plan.prompts(w.name).context_tokens)
    }
    if not needs:
        return
    name = max(needs, key=needs.__getitem__)
    need = f"'{name}' needs about {needs[name]} tokens of context"
    limit = target_limit(plan, target)
    if limit and limit < needs[name]:
        remedy = "Raise --max-model-len in engine.args, or lower max_tokens."
        yield Finding("reject", "context_too_short", f"{need}; the target has {limit:.0f}.", remedy)
    if not (drafts := draft_limit(plan, draft)):
        return
    if drafts < needs[name] + plan.speculation.get("num_speculative_tokens", 0):
        message = f"{need}; the draft has {drafts}, and past that it silently stops helping."
        yield Finding(
            "reject", "draft_context_too_short", message, "Use a longer draft, or lower max_tokens."
        )
    else:
        yield Finding("pass", "draft_context", f"{need}; the draft has {drafts}.")
