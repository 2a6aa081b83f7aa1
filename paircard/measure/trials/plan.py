"""A plan for `tune`: a plan whose [speculation] lists its alternatives."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomli_w

from paircard.plan import (
    NO_SPECULATION,
    SPECULATION,
    PairStudy,
    located,
    parse_tables,
    read_plan_bytes,
    resolve_plan,
)
from paircard.preflight import check_arguments, refuse_forbidden_flags
from paircard.tuning import Setting, unscheduled
from paircard_loadgen import InputError, SettingError
from paircard_servers import DRAFT_LENGTH

_MOST_SETTINGS = 1000


@dataclass(frozen=True)
class TunePlan:
    source: bytes
    tables: dict[str, Any]
    settings: list[Setting]
    # Where its relative paths begin.
    base: Path
    # The addresses on the hub at which an earlier result read its files.
    hub_files: Sequence[str] = ()

    @classmethod
    def read(cls, path: Path, hub_files: Sequence[str] = ()) -> Self:
        source = read_plan_bytes(path, refuse_forbidden_flags)
        with located(path, source, always=True):
            tables = parse_tables(source)
            plan = cls(source, tables, _settings(tables.get("speculation")), path.parent, hub_files)
            plain = plan.study({"method": NO_SPECULATION})
            _require_tunable(plain, plan.settings)
            # What runs today is the alternative to every setting, and no setting itself.
            is_only_change = all(change.setting == SPECULATION for change in plain.changes)
            if is_only_change and plain.baseline.speculation in plan.settings:
                plan.settings.remove(plain.baseline.speculation)
            if not plan.settings:
                raise SettingError(SPECULATION, " lists only what the baseline has. Add another setting.")
            for setting in plan.settings:
                plan.study(setting)
        return plan

    def study(self, setting: Setting) -> PairStudy:
        """For the search, which needs no further arms."""
        tables = {name: table for name, table in self.tables.items() if name != "diagnosis"}
        study = resolve_plan(tables | {"speculation": setting}, self.base, self.hub_files)
        check_arguments(study)
        return study

    def confirmation(self, setting: Setting, used: dict[str, int]) -> bytes:
        """The winner's own plan. It skips the prompts that the search used, by workload."""
        planned = self.study(setting).traffic.workload
        written = self.tables.get("workload") or [{"name": workload.name} for workload in planned]
        workloads = [
            table | {"skip": workload.skip + max(used[name] for name in workload.cell_names)}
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
        tables = parse_tables(source)
        confirmed = resolve_plan(tables)
        setting = confirmed.candidate.speculation
        if not self.offers(setting):
            return False
        searched_workloads = self.study(setting).traffic.workload
        if len(confirmed.traffic.workload) != len(searched_workloads):
            return False
        used = {
            name: later.skip - earlier.skip
            for earlier, later in zip(searched_workloads, confirmed.traffic.workload, strict=True)
            for name in earlier.cell_names
        }
        return parse_tables(self.confirmation(setting, used)) == tables


def _require_tunable(plain: PairStudy, settings: list[Setting]) -> None:
    """`plain` is the plan's study with a candidate that does not speculate."""
    if plain.attached:
        raise SettingError("baseline.url", ": tune launches a server for each setting. Remove both URLs.")
    if plain.criteria.goal == "capacity":
        raise SettingError(
            "criteria.goal",
            ": tune ranks settings by latency. Remove it, and `run` the winner's plan with it.",
        )
    if plain.criteria.goal == "no-worse":
        raise SettingError("criteria.goal", ": tune seeks a gain, and this goal asks for none. Remove it.")
    if not plain.baseline.speculates and any(setting.get("method") == NO_SPECULATION for setting in settings):
        raise SettingError("speculation.method", f" '{NO_SPECULATION}' is always the alternative. Remove it.")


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
            continue
        if type(length := setting.get(DRAFT_LENGTH)) is not int or length < 1:
            raise SettingError(
                f"speculation.{DRAFT_LENGTH}", ": give the draft lengths to try, such as [1, 2, 4, 8]."
            )
    return settings


def _choices(key: str, value: object) -> list[object]:
    if value == []:
        raise SettingError(f"speculation.{key}", " is an empty list. Give at least one value.")
    # An engine's own list-valued keys hold lists in turn.
    return value if isinstance(value, list) and not isinstance(value[0], list) else [value]
