"""A setting: one [speculation] table among those that a tuning tries."""

from typing import Any

from paircard_servers import DRAFT_LENGTH, SCHEDULE

Setting = dict[str, Any]


def family(setting: Setting) -> Setting:
    """What settings share that differ in their draft length alone."""
    return {key: value for key, value in setting.items() if key != DRAFT_LENGTH}


def unscheduled(setting: Setting) -> Setting:
    return {key: value for key, value in setting.items() if key != SCHEDULE}
