"""Whether the keys of a [speculation] table and their values are valid, apart from any checkpoint."""

import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from paircard_loadgen import SettingError, unknown_choice, valid_instead
from paircard_servers.engines.draft_fit import SEPARATE
from paircard_servers.engines.observation import Observation
from paircard_servers.engines.opinions import KeyNotInRecording, KeyUnsupported
from paircard_servers.engines.vllm.asking import Knowledge
from paircard_servers.engines.vllm.drafts import WEIGHTLESS
from paircard_servers.engines.vllm.profile import recorded_profile
from paircard_servers.speculation import DRAFT_LENGTH, SCHEDULE, Speculation

# The key that lets a draft model have another vocabulary than the target.
HETEROGENEOUS_VOCAB = "use_heterogeneous_vocab"
_COUNTS = (DRAFT_LENGTH, "prompt_lookup_max", "prompt_lookup_min", "max_model_len")


class HeterogeneousUnsupported(KeyUnsupported):
    code = "heterogeneous_vocab_unsupported"


class HeterogeneousNotInRecording(KeyNotInRecording):
    code = "heterogeneous_vocab_unsupported"


def require_well_formed(table: Speculation) -> None:
    """Refuses the values that paircard itself could not work with, whatever the version of vLLM."""
    for key, value in table.items():
        name = f"speculation.{key}"
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise SettingError(name, f": {value} has no form in JSON. Give a number or text.") from None
        if key in _COUNTS and (type(value) is not int or value < 1):
            raise SettingError(name, f": expected a whole number of at least 1, got {value!r}.")
        if key == SCHEDULE and not _is_schedule(value):
            example = "[[1, 8, 3], [9, 256, 0]]"
            complaint = f": give ranges as [first, last, tokens], from 1 on, with no overlap: {example}."
            raise SettingError(name, complaint)


def _is_schedule(ranges: Any) -> bool:
    if not isinstance(ranges, list) or not ranges or not all(map(_is_range, ranges)):
        return False
    ordered = sorted(ranges)
    are_apart = all(last < next_first for (_, last, _), (next_first, _, _) in pairwise(ordered))
    return are_apart and ordered[0][0] == 1


def _is_range(entry: Any) -> bool:
    if not isinstance(entry, list) or list(map(type, entry)) != [int, int, int]:
        return False
    first, last, tokens = entry
    return bool(first <= last and tokens >= 0)


def check_keys(table: Speculation, knowledge: Knowledge) -> Iterator[Observation]:
    """An observation for each key or value that this vLLM lacks.

    With an installed vLLM, a typo raises. What another version takes is no typo, so it is a finding.
    """
    for key, value in table.items():
        error = _error(key, value, knowledge)
        if error is None:
            continue
        is_heterogeneous = key == HETEROGENEOUS_VOCAB
        if knowledge.is_guessed:
            not_recorded = HeterogeneousNotInRecording if is_heterogeneous else KeyNotInRecording
            yield not_recorded(knowledge.name, key, value, fault=str(error)).observation("note")
        elif _is_of_another_version(key, value, knowledge):
            unsupported = HeterogeneousUnsupported if is_heterogeneous else KeyUnsupported
            yield unsupported(knowledge.name, key, value).observation("reject")
        else:
            raise error


def _error(key: str, value: Any, knowledge: Knowledge) -> SettingError | None:
    name = f"speculation.{key}"
    valid_keys = knowledge.profile.speculation_keys
    if key not in valid_keys:
        return SettingError(name, f" is not a key of vLLM. {valid_instead(key, valid_keys, 'speculation.')}")
    valid = valid_keys[key]
    if not valid.takes_type_of(value):
        return SettingError(name, f": expected {' or '.join(valid.types) or 'a name'}, got {value!r}.")
    if not valid.choices or not isinstance(value, str) or value in valid.choices:
        return None
    if knowledge.opinion.takes_speculation:
        return None
    # A key that takes any text leaves room for the names of plug-ins. An unknown method is more likely a
    # typo, unless it is only that vLLM was not asked about this plan.
    may_be_a_plugin = "str" in valid.types and (key != "method" or knowledge.is_unconsulted)
    return None if may_be_a_plugin else unknown_choice(name, value, valid.choices)


def _is_of_another_version(key: str, value: Any, knowledge: Knowledge) -> bool:
    """Whether the recorded version takes this, or it is an older feature that paircard has checks for."""
    if key == HETEROGENEOUS_VOCAB or (key == "method" and value in (*SEPARATE, *WEIGHTLESS)):
        return True
    recorded = recorded_profile().speculation_keys.get(key)
    if recorded is None:
        return False
    return key not in knowledge.profile.speculation_keys or value in recorded.choices
