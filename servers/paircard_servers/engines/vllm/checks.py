"""Whether vLLM takes a [speculation] table, and whether its method is meant for these checkpoints."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from paircard_loadgen import SettingError, nearest, unknown_choice
from paircard_servers.checkpoint import Checkpoint
from paircard_servers.engines.interface import Installation, Observation, Serving, Speculation
from paircard_servers.engines.vllm.flags import flag_name
from paircard_servers.engines.vllm.schema import Schema, recorded_schemas

# Values of rejection_sample_method that do not preserve the target's output.
LOSSY_SAMPLERS = ("synthetic", "fly")
_HETEROGENEOUS = "use_heterogeneous_vocab"
_COUNTS = ("num_speculative_tokens", "prompt_lookup_max", "prompt_lookup_min", "max_model_len")
_HEADS = ("eagle3", "eagle", "medusa", "mlp_speculator", "dflash", "dspark")


def check_speculation(serving: Serving, installation: Installation | None) -> Iterator[Observation]:
    table, target, draft = serving.speculation, *map(serving.checkpoints.get, ("target", "draft"))
    if table:
        yield from _schema(table, installation)
        yield from _sampling(table, serving.args)
    config = target.config() if target else {}
    if "speculators_config" in config:
        yield "reject", "target_speculates", {}
    has_mtp = any(value for key, value in config.items() if "mtp" in key or "nextn" in key)
    if table and target and draft:
        yield _fit(table["method"], config, draft)
    elif table and target and table["method"].endswith("mtp") and not has_mtp:
        yield "reject", "mtp_missing", {"model": target.pin.model}


def _schema(table: Speculation, installation: Installation | None) -> Iterator[Observation]:
    """What no known vLLM takes is a wrong plan and raises. What only this vLLM lacks is a finding."""
    recorded, installed = recorded_schemas(), installation and Schema.of_package(installation.package)
    _refuse_typos(table, recorded, installed)
    takers = [version for version, schema in recorded.items() if not _misfits(table, schema)]
    if not (installation and installed):
        facts = {"case": "recorded", "engine": "vLLM", "takers": takers}
        yield ("pass", "schema", facts) if takers else ("reject", "speculation_unsupported", facts)
        return
    facts = {"engine": f"vLLM {installation.version or '(installed)'}"}
    for key in (misfits := _misfits(table, installed)):
        code = "heterogeneous_vocab_unsupported" if key == _HETEROGENEOUS else "speculation_unsupported"
        yield "reject", code, facts | {"key": key, "value": json.dumps(table[key]), "takers": takers}
    if not misfits:
        yield "pass", "schema", facts


def _misfits(table: Speculation, schema: Schema) -> list[str]:
    return [
        key for key, value in table.items() if key not in schema.keys or not schema.keys[key].takes(value)
    ]


def _refuse_typos(table: Speculation, recorded: dict[str, Schema], installed: Schema | None) -> None:
    schemas = [*recorded.values(), *([installed] if installed else [])]
    for key, value in table.items():
        name, known = f"speculation.{key}", [schema.keys[key] for schema in schemas if key in schema.keys]
        if not known:
            meant = nearest(key, {valid for schema in schemas for valid in schema.keys})
            raise SettingError(name, f" is not a key of vLLM. The nearest valid one is speculation.{meant}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise SettingError(name, f": {value} has no form in JSON. Give a number or text.") from None
        if key in _COUNTS and (type(value) is not int or value < 1):
            raise SettingError(name, f": expected a whole number of at least 1, got {value!r}.")
        choices = list(dict.fromkeys(choice for entry in known for choice in entry.choices))
        # Newer versions take any text as a method, for plug-ins; only an installed one gets that benefit.
        open_ended = installed and key in installed.keys and installed.keys[key].takes(value)
        if choices and isinstance(value, str) and value not in choices and not open_ended:
            raise unknown_choice(name, value, choices)
        if not any(entry.takes(value) for entry in known):
            raise SettingError(name, f": expected {' or '.join(known[-1].types) or 'a name'}, got {value!r}.")


def _sampling(table: Speculation, args: Sequence[str]) -> Iterator[Observation]:
    if table.get(_HETEROGENEOUS) and table["method"] != "draft_model":
        yield "reject", "heterogeneous_vocab_unsupported", {"case": "method", "method": table["method"]}
    if table.get(_HETEROGENEOUS) and (way := table.get("draft_sample_method", "greedy")) != "greedy":
        yield "reject", "heterogeneous_vocab_sampling", {"way": way}
    if (way := table.get("rejection_sample_method")) in LOSSY_SAMPLERS:
        yield "reject", "lossy_sampling", {"way": way}
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        for name in ("min_p", "logit_bias"):
            if flag_name(arg) == "--override-generation-config" and name in arg + following:
                yield "reject", "sampling_unsupported", {"name": name}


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


def _fit(method: str, target: dict[str, Any], draft: Checkpoint) -> Observation:
    kind, name, config = _kind(draft), draft.pin.model, draft.config()
    facts = {"model": name, "method": method}
    comparable = method in ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator")
    if kind and kind != method and comparable:
        return "reject", "method_mismatch", facts | {"made_for": kind}
    hint = next((part for part in ("eagle-", "eagle3", "dflash", "dspark") if part in name.lower()), None)
    if method == "draft_model" and hint:
        return "reject", "method_mismatch", facts | {"case": "name", "hint": hint}
    built_for = next(filter(None, map(config.get, ("target_hidden_size", "emb_dim", "hidden_size"))), None)
    actual = target.get("hidden_size")
    if comparable and method != "draft_model" and built_for and actual and built_for != actual:
        return "reject", "hidden_size_mismatch", facts | {"built_for": built_for, "actual": actual}
    return ("pass", "method_fits", facts) if kind == method else ("note", "method_unchecked", facts)
