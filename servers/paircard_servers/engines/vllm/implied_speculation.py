"""The speculation that vLLM derives from checkpoints, where a deployment does not spell it out."""

from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.checkpoint import resolve
from paircard_servers.engines.interface import Deployment

# What vLLM looks for, in its order: in a head's architecture, and then in its name.
_BY_ARCHITECTURE = {
    "dspark": "dspark",
    "dfly": "dfly",
    **dict.fromkeys(("dflash", "dspine", "xpress", "lilicorr", "museglimmerassistant"), "dflash"),
}
_BY_NAME = {"eagle-": "eagle", "eagle3": "eagle3", "dflash": "dflash", "dspark": "dspark"}
# Where neither tells: a kind of head that cannot serve as a whole draft model.
_BY_KIND = {
    **{kind: kind for kind in ("eagle3", "eagle", "medusa", "mlp_speculator", "mtp")},
    "assistant": "mtp",
}


def with_implied_speculation(found: Deployment, base: Path) -> Deployment:
    """Relative paths begin in `base`. Of a model on the hub, the small files are fetched."""
    config = _config(found.model, found.revision, base)
    if config and config.get("speculators_config") is not None:
        return _of_speculators_checkpoint(found, config)
    if found.speculation and "method" not in found.speculation:
        return _with_method(found, base)
    if config is None and not found.speculation:
        doubt = (
            f"Could not read the config.json of {found.model}. If that is a speculators checkpoint, "
            "put it under [speculation], and the model that it drafts for under [target]."
        )
        return found._replace(notes=[*found.notes, doubt])
    return found


def _config(model: str, revision: str | None, base: Path, subfolder: str = "") -> dict[str, Any] | None:
    """None if it cannot be read here. The deployment may be another machine's."""
    try:
        checkpoint = resolve(model, revision, base)
        part = checkpoint.within(subfolder) if subfolder else checkpoint
        return part.read("config.json") if part else None
    except (InputError, OSError, RuntimeError):  # The last is for ~name, where there is no such user.
        return None


def _of_speculators_checkpoint(found: Deployment, config: dict[str, Any]) -> Deployment:
    """vLLM serves the checkpoint's verifier, and drafts with the checkpoint."""
    try:
        target = config["speculators_config"]["verifier"]["name_or_path"]
        tokens = config["speculators_config"]["proposal_methods"][0]["speculative_tokens"]
        kind = str(config["speculators_model_type"])
    except (LookupError, TypeError):
        raise InputError(
            f"{found.model} is a speculators checkpoint whose config.json lacks its verifier, its type "
            "or its number of tokens. Serve the target, and name this checkpoint in --speculative-config."
        ) from None
    speculation = {"method": None, "model": None, "num_speculative_tokens": tokens, **found.speculation}
    # No flag can change these two.
    speculation |= {
        "method": "dflash" if kind.startswith(("dflash", "dspine")) else kind,
        "model": found.model,
    }
    if kind == "peagle":  # The versions that take it call it so.
        speculation |= {"method": "eagle3", "parallel_drafting": True}
    if found.revision:
        speculation.setdefault("revision", found.revision)
    note = f"{found.model} is a speculators checkpoint: vLLM serves {target}, and drafts with it."
    return found._replace(model=target, revision=None, speculation=speculation, notes=[*found.notes, note])


def _with_method(found: Deployment, base: Path) -> Deployment:
    table = found.speculation
    head = str(table.get("model") or table.get("subfolder") or "")
    if not head:
        raise InputError('its speculation names no method and no model. Add one, such as "method": "mtp".')
    if head in ("ngram", "[ngram]"):
        return found._replace(speculation={"method": "ngram", **table})
    if "model" in table:
        config = _config(head, str(table.get("revision", "")) or None, base)
    else:
        config = _config(found.model, found.revision, base, head)
    method = _method(head, config or {})
    if config is None:
        note = (
            f"No method is given, and {head} cannot be read here. By its name it is '{method}'. Check that."
        )
    else:
        note = f"No method is given. By its config.json and its name, {head} is '{method}'."
    return found._replace(speculation={"method": method, **table}, notes=[*found.notes, note])


def _method(name: str, config: dict[str, Any]) -> str:
    declared = " ".join(
        str(config.get(key)) for key in ("architectures", "model_type", "speculators_model_type")
    )
    for text, methods in ((declared, _BY_ARCHITECTURE), (name, _BY_NAME), (declared, _BY_KIND)):
        for sign, method in methods.items():
            if sign in text.lower():
                return method
    return "draft_model"
