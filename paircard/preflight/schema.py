"""The [speculation] table against the engine's schema, and the sampling that it implies."""

import json
from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding
from paircard.plan import NO_SPECULATION, Plan, unknown_choice
from paircard_loadgen import InputError, nearest
from paircard_servers import LOSSY_SAMPLERS, Installation, Schema, flag_name, recorded_schemas

_HETEROGENEOUS = "use_heterogeneous_vocab"
_COUNTS = ("num_speculative_tokens", "prompt_lookup_max", "prompt_lookup_min", "max_model_len")
_ONLY_THIS = "This rejects the combination, not the draft."


def check_schema(plan: Plan, installation: Installation | None) -> list[Finding]:
    """What no known vLLM takes is a wrong plan and raises. What only this vLLM lacks is a finding."""
    if plan.method == NO_SPECULATION:
        return []
    recorded = recorded_schemas()
    installed = installation.schema() if installation else None
    _refuse_typos(plan.speculation, recorded, installed)
    fitting = [version for version, schema in recorded.items() if not _misfits(plan.speculation, schema)]
    takers = f"vLLM {', '.join(fitting)}" if fitting else "no recorded vLLM"
    findings = list(_sampling(plan))
    if installation and installed:
        name = f"vLLM {installation.version or '(installed)'}"
        misfits = _misfits(plan.speculation, installed)
        for key in misfits:
            code = "heterogeneous_vocab_unsupported" if key == _HETEROGENEOUS else "speculation_unsupported"
            message = f"{name} does not take {key} = {json.dumps(plan.speculation[key])}. {_ONLY_THIS}"
            findings.append(
                Finding("reject", code, message, f"Change the key or the version; {takers} takes it.")
            )
        if not misfits:
            findings.append(Finding("pass", "schema", f"The speculation keys fit the installed {name}."))
    elif fitting:
        findings.append(
            Finding("pass", "schema", f"The speculation keys fit the recorded schemas of {takers}.")
        )
    else:
        message = "Each speculation key exists in some vLLM, but no recorded version takes them together."
        findings.append(Finding("reject", "speculation_unsupported", message, "Keep to one version's keys."))
    return findings


def _misfits(table: dict[str, Any], schema: Schema) -> list[str]:
    return [
        key for key, value in table.items() if key not in schema.keys or not schema.keys[key].takes(value)
    ]


def _refuse_typos(table: dict[str, Any], recorded: dict[str, Schema], installed: Schema | None) -> None:
    schemas = [*recorded.values(), *([installed] if installed else [])]
    for key, value in table.items():
        name, known = f"speculation.{key}", [schema.keys[key] for schema in schemas if key in schema.keys]
        if not known:
            meant = nearest(key, {valid for schema in schemas for valid in schema.keys})
            raise InputError(f"{name} is not a key of vLLM. The nearest valid one is speculation.{meant}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"{name}: {value} has no form in JSON. Give a number or quoted text.") from None
        if key in _COUNTS and (type(value) is not int or value < 1):
            raise InputError(f"{name}: expected a whole number of at least 1, got {value!r}.")
        choices = list(dict.fromkeys(choice for entry in known for choice in entry.choices))
        # Newer versions take any text as a method, for plug-ins; only an installed one gets that benefit.
        open_ended = installed and key in installed.keys and installed.keys[key].takes(value)
        if choices and isinstance(value, str) and value not in choices and not open_ended:
            raise InputError(unknown_choice(name, value, choices))
        if not any(entry.takes(value) for entry in known):
            raise InputError(f"{name}: expected {' or '.join(known[-1].types) or 'a name'}, got {value!r}.")


def _sampling(plan: Plan) -> Iterator[Finding]:
    table = plan.speculation
    if table.get(_HETEROGENEOUS) and plan.method != "draft_model":
        message = f"{_HETEROGENEOUS} works with draft_model only, not {plan.method}. {_ONLY_THIS}"
        yield Finding("reject", "heterogeneous_vocab_unsupported", message, "Remove the key.")
    if table.get(_HETEROGENEOUS) and (way := table.get("draft_sample_method", "greedy")) != "greedy":
        message = f"{_HETEROGENEOUS} needs greedy draft sampling, not {way}. {_ONLY_THIS}"
        yield Finding(
            "reject", "heterogeneous_vocab_sampling", message, 'Set draft_sample_method = "greedy".'
        )
    if (way := table.get("rejection_sample_method")) in LOSSY_SAMPLERS:
        message = f"rejection_sample_method '{way}' does not preserve the target's output."
        yield Finding("reject", "lossy_sampling", message, "Remove the key.")
    args = plan.engine.args
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        if flag_name(arg) == "--override-generation-config":
            for name in ("min_p", "logit_bias"):
                if name in arg + following:
                    message = f"engine.args sets {name}, which vLLM does not apply under speculation."
                    yield Finding("reject", "sampling_unsupported", message, f"Remove {name}.")
