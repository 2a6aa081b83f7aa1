"""Whether vLLM takes a plan's flags and speculation: by its own word, or else by what its source says."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from paircard_loadgen import SettingError, nearest, unknown_choice
from paircard_servers.engines.interface import Installation, Observation, Serving
from paircard_servers.engines.vllm.drafts import SEPARATE, draft_fit, is_parallel_head, mtp_fit
from paircard_servers.engines.vllm.flags import flag_name, missing_files
from paircard_servers.engines.vllm.opinion import Opinion, recorded_opinion
from paircard_servers.engines.vllm.schema import Schema, recorded_schemas
from paircard_servers.engines.vllm.traits import Traits
from paircard_servers.speculation import SCHEDULE, Speculation

# Values of rejection_sample_method that do not preserve the target's output.
LOSSY_SAMPLERS = ("synthetic", "fly")
_HETEROGENEOUS = "use_heterogeneous_vocab"
_COUNTS = ("num_speculative_tokens", "prompt_lookup_max", "prompt_lookup_min", "max_model_len")
_PARALLEL = ("dflash", "dspark", "dfly")


def check_serving(
    serving: Serving, installation: Installation | None, opinion: Opinion | None
) -> Iterator[Observation]:
    """A wrong plan raises. What only this vLLM refuses, or only these checkpoints, is a finding."""
    yield from _flags(serving.args, installation, opinion)
    target, table = serving.checkpoints.get("target"), serving.speculation
    if target and "speculators_config" in target.config():
        yield "reject", "target_speculates", {}
    if opinion and opinion.doubt:
        yield "note", "engine_doubt", {"engine": _name(installation), "said": opinion.doubt}
    if not table:
        return
    installed = installation and Schema.of_package(installation.package)
    refuse_typos(table, installed, strict=not (opinion and opinion.takes_speculation))
    own = [
        *_checkpoints(serving, table, installation, installed, opinion),
        *_sampling(table, serving.args, installation),
    ]
    if opinion and opinion.takes_speculation and not opinion.refusal:
        yield "pass", "schema", {"case": "asked", "engine": _name(installation)}
    else:
        own = [*_schema(table, installation, installed), *own]
    if opinion and opinion.refusal:
        own = [observation for observation in own if observation[1] != "schema"]
        facts = {"case": "said", "engine": _name(installation), "said": opinion.refusal}
        own.insert(0, ("reject", "speculation_unsupported", facts))
    yield from own


def _name(installation: Installation | None) -> str:
    return (
        f"vLLM {installation.version or '(installed)'}" if installation else f"vLLM {recorded_opinion()[0]}"
    )


def _flags(
    args: Sequence[str], installation: Installation | None, opinion: Opinion | None
) -> Iterator[Observation]:
    faults = [*(opinion.complaints(args) if opinion else []), *missing_files(args, installation)]
    version, recorded = recorded_opinion()
    guesses = [] if opinion else list(recorded.complaints(args))
    if faults:
        faults += [f"in vLLM {version} {guess}" for guess in guesses]
        raise SettingError("engine.args", ": correct these." + "".join(f"\n- {fault}." for fault in faults))
    if guesses:
        yield "note", "flags_unknown", {"engine": f"vLLM {version}", "faults": guesses}


def _schema(
    table: Speculation, installation: Installation | None, installed: Schema | None
) -> Iterator[Observation]:
    recorded = recorded_schemas()
    takers = [version for version, schema in recorded.items() if not _misfits(table, schema)]
    if not installed:
        facts = {"case": "recorded", "engine": "vLLM", "takers": takers}
        yield ("pass", "schema", facts) if takers else ("reject", "speculation_unsupported", facts)
    misfits = _misfits(table, installed or list(recorded.values())[-1]) if installed or takers else []
    for key in misfits:
        code = "heterogeneous_vocab_unsupported" if key == _HETEROGENEOUS else "speculation_unsupported"
        facts = {
            "engine": _name(installation if installed else None),
            "key": key,
            "value": json.dumps(table[key]),
        }
        yield "reject" if installed else "note", code, facts | {"takers": takers}
    if installed and not misfits:
        yield "pass", "schema", {"engine": _name(installation)}


def _checkpoints(
    serving: Serving,
    table: Speculation,
    installation: Installation | None,
    installed: Schema | None,
    opinion: Opinion | None,
) -> Iterator[Observation]:
    target, draft, method = serving.checkpoints.get("target"), serving.drafter, table["method"]
    traits, facts = Traits.of(installation), {"engine": _name(installation), "method": method}
    # With no vLLM installed the version is a guess, so what only the newest refuses is a warning.
    status: Any = "reject" if installation else "note"
    if not target:
        return
    if method in SEPARATE and not draft and "model" not in table:
        raise SettingError("speculation.model", f" is missing, and {method} needs a checkpoint. Add it.")
    taken = bool(opinion and opinion.takes_speculation and not opinion.refusal)
    limits_parallel_drafting = traits.limits_parallel_drafting and not taken
    if draft and limits_parallel_drafting and is_parallel_head(draft):
        yield status, "speculation_unsupported", facts | {"case": "parallel_head", "model": draft.pin.model}
        if installation:
            return
    elif limits_parallel_drafting and table.get("parallel_drafting") and method not in _PARALLEL:
        yield status, "speculation_unsupported", facts | {"case": "parallel"}
    if draft:
        yield draft_fit(table, target, draft, traits, taken)
        has_length = "num_speculative_tokens" in table or {"n_predict", "num_lookahead_tokens"} & {
            *draft.config()
        }
        if method in ("eagle", "eagle3", "dflash") and not (
            has_length or (opinion and opinion.judged_speculation)
        ):
            yield "reject", "speculation_unsupported", facts | {"case": "length"}
    elif method.endswith("mtp") and "model" not in table:
        known = [name for schema in recorded_schemas().values() for name in schema.mtp_families]
        families = (installed and installed.mtp_families) or known
        yield from mtp_fit(target, families, opinion.finds_mtp if opinion else None)


def _misfits(table: Speculation, schema: Schema) -> list[str]:
    return [
        key for key, value in table.items() if key not in schema.keys or not schema.keys[key].names(value)
    ]


def refuse_typos(table: Speculation, installed: Schema | None, strict: bool = False) -> None:
    """What no known vLLM takes is a wrong plan. `strict`: no plug-in vouches for a name of its own."""
    schemas = [*recorded_schemas().values(), *([installed] if installed else [])]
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
        open_ended = installed and key in installed.keys and installed.keys[key].takes(value) and not strict
        if choices and isinstance(value, str) and value not in choices and not open_ended:
            raise unknown_choice(name, value, choices)
        if not any(entry.takes(value) for entry in known):
            raise SettingError(name, f": expected {' or '.join(known[-1].types) or 'a name'}, got {value!r}.")
    if SCHEDULE in table and not _is_schedule(table[SCHEDULE]):
        raise SettingError(
            f"speculation.{SCHEDULE}",
            ": give ranges as [first, last, tokens], from 1 on, with no overlap: [[1, 8, 3], [9, 256, 0]].",
        )


def _is_schedule(ranges: list[Any]) -> bool:
    if not ranges or not all(isinstance(one, list) and list(map(type, one)) == [int] * 3 for one in ranges):
        return False
    ordered = sorted(ranges)
    apart = all(one[1] < later[0] for one, later in pairwise(ordered))
    return apart and all(first <= last and n >= 0 for first, last, n in ordered) and ordered[0][0] == 1


def _sampling(
    table: Speculation, args: Sequence[str], installation: Installation | None
) -> Iterator[Observation]:
    if table.get(_HETEROGENEOUS) and table["method"] != "draft_model":
        yield "reject", "heterogeneous_vocab_unsupported", {"case": "method", "method": table["method"]}
    if table.get(_HETEROGENEOUS) and (way := table.get("draft_sample_method", "greedy")) != "greedy":
        yield "reject", "heterogeneous_vocab_sampling", {"way": way}
    if (way := table.get("rejection_sample_method")) in LOSSY_SAMPLERS:
        yield "reject", "lossy_sampling", {"way": way}
    if installation and not Traits.of(installation).refuses_min_p:
        return
    for arg, following in zip(args, [*args[1:], ""], strict=False):
        for name in ("min_p", "logit_bias"):
            if flag_name(arg) == "--override-generation-config" and name in arg + following:
                yield "reject" if installation else "note", "sampling_unsupported", {"name": name}
