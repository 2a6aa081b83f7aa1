"""A plan for `tune`: a plan whose [speculation] lists its alternatives."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from paircard.plan import NO_SPECULATION, Plan, located, parse_tables, read_plan_bytes, resolve_plan
from paircard_loadgen import InputError, SettingError
from paircard_servers import LAUNCHED

LENGTH = "num_speculative_tokens"
Setting = dict[str, Any]
_MOST_SETTINGS = 1000


@dataclass(frozen=True)
class TunePlan:
    source: bytes
    tables: dict[str, Any]
    settings: list[Setting]
    # Where its relative paths begin.
    base: Path

    @classmethod
    def read(cls, path: Path) -> Self:
        source = read_plan_bytes(path)
        with located(path, source, always=True):
            tables = parse_tables(source)
            found = cls(source, tables, _settings(tables.get("speculation")), path.parent)
            for setting in found.settings:
                if found.plan(setting).attached:
                    raise InputError(
                        "tune launches a server for each setting. Remove [baseline] and [candidate]."
                    )
        return found

    def plan(self, setting: Setting) -> Plan:
        """For the search, which needs no further arms."""
        tables = {name: table for name, table in self.tables.items() if name != "diagnosis"}
        return resolve_plan(tables | {"speculation": setting}, self.base)

    def confirmation(self, setting: Setting, used: dict[str, int]) -> bytes:
        """The winner's own plan. It skips the prompts that the search used, by workload."""
        planned = self.plan(setting).workload
        written = self.tables.get("workload") or [{"name": workload.name} for workload in planned]
        workloads = [
            table | {"skip": workload.skip + max(used[name] for name in workload.played_as)}
            for table, workload in zip(written, planned, strict=True)
        ]
        tables: dict[str, Any] = self.tables | {"speculation": setting, "workload": workloads}
        if "diagnosis" in tables and setting["method"] != "draft_model":
            tables["diagnosis"] = tables["diagnosis"] | {"draft_alone": False}
        return tomli_w.dumps(tables).encode()

    def offers(self, setting: Setting) -> bool:
        """Whether it is one of these settings, perhaps with a schedule added."""
        return setting in self.settings or unscheduled(setting) in self.settings

    def confirms(self, source: bytes) -> bool:
        """Whether that is the plan of a confirmation that could have come from this one."""
        if not self.offers((saved := resolve_plan(parse_tables(source))).speculation):
            return False
        own = self.plan(saved.speculation).workload
        pairs = zip(own, saved.workload, strict=False)
        used = {name: later.skip - one.skip for one, later in pairs for name in one.played_as}
        return len(saved.workload) == len(own) and parse_tables(
            self.confirmation(saved.speculation, used)
        ) == parse_tables(source)


def _settings(written: Any) -> list[Setting]:
    tables = written if isinstance(written, list) else [written]
    if not tables or not all(isinstance(table, dict) for table in tables):
        raise InputError("[[speculation]] is missing. Add one for each method to try.")
    settings: list[Setting] = []
    for table in tables:
        choices = {key: _choices(key, value) for key, value in table.items()}
        for values in itertools.islice(itertools.product(*choices.values()), _MOST_SETTINGS + 1):
            if (setting := dict(zip(choices, values, strict=True))) not in settings:
                settings.append(setting)
    if len(settings) > _MOST_SETTINGS:
        raise InputError(f"[[speculation]] lists over {_MOST_SETTINGS} settings. List fewer.")
    for setting in settings:
        if setting.get("method") == NO_SPECULATION:
            raise SettingError(
                "speculation.method", f" '{NO_SPECULATION}' is always the alternative. Remove it."
            )
        if type(length := setting.get(LENGTH)) is not int or length < 1:
            raise SettingError(
                f"speculation.{LENGTH}", ": give the draft lengths to try, such as [1, 2, 4, 8]."
            )
    return settings


def _choices(key: str, value: object) -> list[object]:
    if value == []:
        raise SettingError(f"speculation.{key}", " is an empty list. Give at least one value.")
    # An engine's own list-valued keys hold lists in turn.
    return value if isinstance(value, list) and not isinstance(value[0], list) else [value]


def family(setting: Setting) -> Setting:
    """What settings share that differ in their draft length alone."""
    return {key: value for key, value in setting.items() if key != LENGTH}


def unscheduled(setting: Setting) -> Setting:
    return {key: value for key, value in setting.items() if key != LAUNCHED.schedule_key}
