"""The speculation that vLLM derives from checkpoints, where a deployment does not spell it out."""

from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.checkpoint import resolve
from paircard_servers.engines.command_line import Deployment

# vLLM takes these as the draft's name, and they mean the method.
NGRAM_AS_MODEL = ("ngram", "[ngram]")
# The method for each sign that vLLM looks for: first in a head's architecture, and then in its name.
_BY_ARCHITECTURE = {
    "dspark": "dspark",
    "dfly": "dfly",
    **dict.fromkeys(("dflash", "dspine", "xpress", "lilicorr", "museglimmerassistant"), "dflash"),
}
_BY_NAME = {"eagle-": "eagle", "eagle3": "eagle3", "dflash": "dflash", "dspark": "dspark"}
# Where neither tells, these kinds of head are known because they cannot serve as a whole draft model.
_BY_KIND = {
    **{kind: kind for kind in ("eagle3", "eagle", "medusa", "mlp_speculator", "mtp")},
    "assistant": "mtp",
}


def with_implied_speculation(deployment: Deployment, base: Path) -> Deployment:
    """The deployment with the speculation that vLLM would run.

    Relative paths begin in `base`. If a model is on the hub, its small files are fetched.
    """
    config = _read_config(deployment.model, deployment.revision, base)
    if config and config.get("speculators_config") is not None:
        return _from_speculators_checkpoint(deployment, config)
    if deployment.speculation and "method" not in deployment.speculation:
        return _with_method(deployment, base)
    if config is None and not deployment.speculation:
        doubt = (
            f"Could not read the config.json of {deployment.model}. If that is a speculators checkpoint, "
            "put it under [speculation], and the model that it drafts for under [target]."
        )
        return deployment._replace(notes=[*deployment.notes, doubt])
    return deployment


def _read_config(model: str, revision: str | None, base: Path, subfolder: str = "") -> dict[str, Any] | None:
    """A model's config.json, or None if it cannot be read: the deployment may be another machine's."""
    try:
        checkpoint = resolve(model, revision, base)
        part = checkpoint.within(subfolder) if subfolder else checkpoint
        return part.read("config.json") if part else None
    except (InputError, OSError, RuntimeError):  # The last is for ~name, where there is no such user.
        return None


def _from_speculators_checkpoint(deployment: Deployment, config: dict[str, Any]) -> Deployment:
    """vLLM serves the checkpoint's verifier, and drafts with the checkpoint."""
    try:
        target = config["speculators_config"]["verifier"]["name_or_path"]
        tokens = config["speculators_config"]["proposal_methods"][0]["speculative_tokens"]
        kind = str(config["speculators_model_type"])
    except (LookupError, TypeError):
        raise InputError(
            f"{deployment.model} is a speculators checkpoint whose config.json lacks its verifier, "
            "its type or its number of tokens. "
            "Serve the target, and name this checkpoint in --speculative-config."
        ) from None
    speculation = {"method": None, "model": None, "num_speculative_tokens": tokens, **deployment.speculation}
    # No flag can change these two.
    speculation |= {
        "method": "dflash" if kind.startswith(("dflash", "dspine")) else kind,
        "model": deployment.model,
    }
    if kind == "peagle":  # vLLM runs P-EAGLE as EAGLE-3 with parallel drafting.
        speculation |= {"method": "eagle3", "parallel_drafting": True}
    if deployment.revision:
        speculation.setdefault("revision", deployment.revision)
    note = f"{deployment.model} is a speculators checkpoint: vLLM serves {target}, and drafts with it."
    notes = [*deployment.notes, note]
    return deployment._replace(model=target, revision=None, speculation=speculation, notes=notes)


def _with_method(deployment: Deployment, base: Path) -> Deployment:
    """The deployment with the method that vLLM finds for a head that is given without one."""
    table = deployment.speculation
    head = str(table.get("model") or table.get("subfolder") or "")
    if not head:
        raise InputError('its speculation names no method and no model. Add one, such as "method": "mtp".')
    if head in NGRAM_AS_MODEL:
        return deployment._replace(speculation={"method": "ngram", **table})
    if "model" in table:
        config = _read_config(head, str(table.get("revision", "")) or None, base)
    else:
        config = _read_config(deployment.model, deployment.revision, base, subfolder=head)
    method = _method_of_head(head, config or {})
    if config is None:
        note = (
            f"No method is given, and {head} cannot be read here. By its name it is '{method}'. Check that."
        )
    else:
        note = f"No method is given. By its config.json and its name, {head} is '{method}'."
    return deployment._replace(speculation={"method": method, **table}, notes=[*deployment.notes, note])


def _method_of_head(name: str, config: dict[str, Any]) -> str:
    declared = " ".join(
        str(config.get(key)) for key in ("architectures", "model_type", "speculators_model_type")
    )
    for text, methods in ((declared, _BY_ARCHITECTURE), (name, _BY_NAME), (declared, _BY_KIND)):
        for sign, method in methods.items():
            if sign in text.lower():
                return method
    return "draft_model"
