"""A setting: one [speculation] table among those that a tuning tries."""

import json
from typing import Any

from msgspec.structs import replace

from paircard.plan import NO_SPECULATION, PairStudy
from paircard_servers import DRAFT_LENGTH, SCHEDULE, draft_length

Setting = dict[str, Any]


def family(setting: Setting) -> Setting:
    """What settings share that differ in their draft length alone."""
    return {key: value for key, value in setting.items() if key != DRAFT_LENGTH}


def unscheduled(setting: Setting) -> Setting:
    return {key: value for key, value in setting.items() if key != SCHEDULE}


def with_setting(study: PairStudy, setting: Setting) -> PairStudy:
    """A search's study names its first setting. This is the study of another."""
    return replace(study, arms=study.arms | {"candidate": replace(study.candidate, speculation=setting)})


def describe(setting: Setting) -> str:
    """The setting in words, such as "ngram, 4 tokens, none from 33 requests on"."""
    if setting["method"] == NO_SPECULATION:
        return "no speculation"
    other_keys = [
        str(value) if key in ("method", "model") else f"{key}={json.dumps(value)}"
        for key, value in setting.items()
        if key not in (DRAFT_LENGTH, SCHEDULE)
    ]
    first_batches = sorted(first for first, *_ in setting.get(SCHEDULE) or [])
    later_ranges = [
        f"{draft_length(setting, batch) or 'none'} from {batch} requests on" for batch in first_batches[1:]
    ]
    length = draft_length(setting, 1)
    tokens = [] if length is None else [f"{length} {'token' if length == 1 else 'tokens'}"]
    return ", ".join([" ".join(other_keys), *tokens, *later_ranges])
