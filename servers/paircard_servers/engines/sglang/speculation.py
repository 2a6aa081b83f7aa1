"""A plan's [speculation] as SGLang's flags, and SGLang's settings as such a table.

`method`, `model`, `revision` and `num_speculative_tokens` mean what they do for any engine. Every other key
NAME is the flag --speculative-NAME.
"""

import math
from collections.abc import Mapping
from typing import Any

from paircard_loadgen import SettingError
from paircard_servers.engines.sglang.flags import SPECULATION_PREFIX
from paircard_servers.speculation import DRAFT_LENGTH, SCHEDULE, Speculation

COMMON_KEYS = ("method", "model", "revision", DRAFT_LENGTH)
# These need a checkpoint apart from the target's.
SEPARATE = ("draft_model", "eagle", "eagle3", "dflash")
# Any other method is the algorithm of its own name.
_ALGORITHMS = {"draft_model": "STANDALONE", "mtp": "NEXTN"}
_METHODS = {"STANDALONE": "draft_model", "NEXTN": "mtp", "FROZEN_KV_MTP": "mtp"}
# These run their draft once for each token of a chain. The others draft a block at once.
_STEPWISE = ("draft_model", "eagle", "eagle3", "mtp")
_THRESHOLDS = ("accept_threshold_single", "accept_threshold_acc")
_COUNTS = (DRAFT_LENGTH, "eagle_topk", "num_draft_tokens", "ngram_max_bfs_breadth")
# The keys of SGLang's that another key stands for.
SPELT_OTHERWISE = {
    "algorithm": "method",
    "draft_model": "model",
    "draft_model_path": "model",
    "draft_model_revision": "revision",
    "num_steps": DRAFT_LENGTH,
    "dflash_block_size": DRAFT_LENGTH,
    "dspark_block_size": DRAFT_LENGTH,
    "dfly_block_size": DRAFT_LENGTH,
}
_NO_LOOKUP_WINDOW = "its lookup takes the longest match, up to ngram_max_trie_depth"
# The keys that other engines take, and why SGLang does not.
_NOT_TAKEN = {
    SCHEDULE: "it has no schedule by batch size; adaptive = true is the nearest",
    "prompt_lookup_min": _NO_LOOKUP_WINDOW,
    "prompt_lookup_max": _NO_LOOKUP_WINDOW,
}


def family(method: str) -> str:
    """A plan may name multi-token prediction by its model, as in `deepseek_mtp`."""
    return "mtp" if method.endswith("_mtp") else method


def algorithm_of(method: str) -> str:
    return _ALGORITHMS.get(family(method), method.upper())


def method_of(algorithm: str, has_own_draft: bool = True) -> str:
    """EAGLE without a checkpoint of its own drafts with the target's layers for multi-token prediction."""
    method = _METHODS.get(algorithm.upper(), algorithm.lower())
    return "mtp" if method == "eagle" and not has_own_draft else method


def flag_of(key: str) -> str:
    return SPECULATION_PREFIX + key.replace("_", "-")


def is_tree(table: Speculation) -> bool:
    return bool(table.get("ngram_max_bfs_breadth" if table["method"] == "ngram" else "eagle_topk", 1) > 1)


def lossy_keys(table: Speculation) -> list[str]:
    """A threshold below 1 accepts drafted tokens that the target would not have drawn."""
    return [key for key in _THRESHOLDS if isinstance(table.get(key), int | float) and table[key] < 1]


def require_well_formed(table: Speculation) -> None:
    """Refuses what no version of SGLang could be given."""
    for key, value in table.items():
        name = f"speculation.{key}"
        if key in _NOT_TAKEN:
            raise SettingError(name, f" is not a key of SGLang: {_NOT_TAKEN[key]}. Remove it.")
        if key in SPELT_OTHERWISE:
            raise SettingError(name, f" follows from {SPELT_OTHERWISE[key]}. Write that key in its place.")
        if key in _COUNTS and (type(value) is not int or value < 1):
            raise SettingError(name, f": expected a whole number of at least 1, got {value!r}.")
        if not isinstance(value, str | int | float) or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise SettingError(name, f": expected a number, text, true or false, got {value!r}.")
    if table:
        _require_one_shape(table)


def _require_one_shape(table: Speculation) -> None:
    """SGLang would overrule or ignore each of these, with at most a line in its log."""
    method = family(table["method"])
    if method == "ngram" and table.get("model", "ngram") != "ngram":
        raise SettingError("speculation.model", ": ngram drafts without a model. Remove it.")
    if "eagle_topk" in table and method in ("ngram", "dflash", "dspark"):
        remedy = "Write ngram_max_bfs_breadth for a tree." if method == "ngram" else "Remove it."
        raise SettingError("speculation.eagle_topk", f" has no effect on {method}. {remedy}")
    is_stepwise_tree = method in _STEPWISE and is_tree(table)
    if is_stepwise_tree and not {DRAFT_LENGTH, "num_draft_tokens"} <= table.keys():
        complaint = (
            f" makes a tree. Give its depth as {DRAFT_LENGTH}, and the nodes to verify as num_draft_tokens."
        )
        raise SettingError("speculation.eagle_topk", complaint)
    if "num_draft_tokens" in table and not is_stepwise_tree:
        complaint = f" follows from {DRAFT_LENGTH}, unless eagle_topk makes a tree. Remove it."
        raise SettingError("speculation.num_draft_tokens", complaint)


def speculation_flags(table: Speculation, target_revision: str | None) -> list[list[str]]:
    """Each flag with its value."""
    method = family(table["method"])
    settings: dict[str, Any] = {"algorithm": algorithm_of(method)}
    if method != "ngram":
        settings["draft_model_path"] = table.get("model")
        # SGLang would load a drafter that lies in the target's checkpoint from the main branch.
        settings["draft_model_revision"] = table.get(
            "revision", None if "model" in table else target_revision
        )
    settings |= _shape(method, table.get(DRAFT_LENGTH))
    settings |= {key: value for key, value in table.items() if key not in COMMON_KEYS}
    return [
        [flag_of(key)] if value is True else [flag_of(key), str(value)]
        for key, value in settings.items()
        if value is not None and value is not False
    ]


def _shape(method: str, length: int | None) -> dict[str, int]:
    """A chain of drafts. SGLang counts the token that the chain begins at among its draft tokens."""
    shape = {"ngram_max_bfs_breadth": 1} if method == "ngram" else {}
    if length is None:
        return shape
    if method == "dspark":
        return {"dspark_block_size": length}
    if method in _STEPWISE:
        shape = {"num_steps": length, "eagle_topk": 1}
    return shape | {"num_draft_tokens": length + 1}


def draft_length_in(method: str, settings: Mapping[str, Any]) -> int | None:
    """The plan's draft length, from SGLang's own settings. Their names have no prefix."""
    if method in _STEPWISE:
        steps = settings.get("num_steps")
        return steps if isinstance(steps, int) else None
    if isinstance(drafted := settings.get("dspark_block_size"), int):
        return drafted
    verified = next(filter(None, map(settings.get, ("num_draft_tokens", f"{method}_block_size"))), None)
    return verified - 1 if isinstance(verified, int) else None
