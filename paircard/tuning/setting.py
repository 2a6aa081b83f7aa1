"""A setting: one [speculation] table among those that a tuning tries."""

import json
from typing import Any

from paircard_servers import DRAFT_LENGTH, SCHEDULE, draft_length

Setting = dict[str, Any]


def family(setting: Setting) -> Setting:
    """What settings share that differ in their draft length alone."""
    return {key: value for key, value in setting.items() if key != DRAFT_LENGTH}


def unscheduled(setting: Setting) -> Setting:
    return {key: value for key, value in setting.items() if key != SCHEDULE}


def describe(setting: Setting) -> str:
    """The setting in words, such as "ngram, 4 tokens, none from 33 requests on"."""
    other_keys = [
        str(value) if key in ("method", "model") else f"{key}={json.dumps(value)}"
        for key, value in setting.items()
        if key not in (DRAFT_LENGTH, SCHEDULE)
    ]
    first_batches = sorted(first for first, *_ in setting.get(SCHEDULE) or [])
    later_ranges = [
        f"{draft_length(setting, batch) or 'none'} from {batch} requests on" for batch in first_batches[1:]
    ]
    return ", ".join([" ".join(other_keys), f"{draft_length(setting, 1)} tokens", *later_ranges])
