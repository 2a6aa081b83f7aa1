"""`rejudge --set`: other criteria or decisive cells for a plan that has been measured."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import tomli
from msgspec.structs import replace

from paircard.plan.criteria import Criteria, goal_problems
from paircard.plan.reading import round_problems
from paircard.plan.study import PairStudy
from paircard.plan.validation import converted_table, traffic_problems
from paircard.plan.workload import MIX, Workload
from paircard_loadgen import InputError, SettingError, nearest

# The criteria whose value is a word, which needs no quotes.
_CHOICES = ("goal", "answers")
_DECISIVE = re.compile(r"workload(?:\[(\d+)\]|\.(.+))?\.(decisive(?:_rates)?)")


class _Judgement(msgspec.Struct):
    """The tables of a plan in which --set may change something."""

    workload: list[Workload]
    criteria: Criteria


def changed_study(study: PairStudy, settings: Sequence[str]) -> tuple[PairStudy, list[str]]:
    """The study with each KEY=VALUE applied, and the criteria that they name."""
    tables = msgspec.to_builtins(_Judgement(study.traffic.workload, study.criteria))
    named = []
    for setting in settings:
        key, equals, text = map(str.strip, setting.partition("="))
        if not equals:
            raise InputError(
                f"--set '{setting}' has no value. Write KEY=VALUE, as in criteria.ttft_slack_ms=50."
            )
        value = _value(key, text)
        name = key.removeprefix("criteria.")
        if place := _DECISIVE.fullmatch(key):
            listed = [value] if isinstance(value, int | float) else value
            for workload in _workloads(tables["workload"], *place.groups()[:2]):
                workload[place[3]] = listed
        elif key == "candidate.differs":
            study = _with_differs(study, value)
        elif name in Criteria.__struct_fields__:
            tables["criteria"][name] = value
            named.append(name)
        else:
            raise _unchangeable(key)
    try:
        changed = converted_table(tables, _Judgement)
        study = replace(study.with_traffic(workload=changed.workload), criteria=changed.criteria)
        for problem in itertools.chain(
            traffic_problems(study.traffic),
            round_problems(study.traffic, study.criteria),
            goal_problems(study.criteria, named),
        ):
            raise problem
    except SettingError as error:
        raise InputError(f"--set {error}") from None
    return study, named


def _unchangeable(key: str) -> InputError:
    keys = {name: f"criteria.{name}" for name in Criteria.__struct_fields__}
    keys |= {name: f"workload.{name}" for name in ("decisive", "decisive_rates")}
    keys["differs"] = "candidate.differs"
    meant = nearest(key.rpartition(".")[2], keys)
    remedy = f"The nearest such key is {keys[meant]}." if meant else f"Those are {', '.join(keys.values())}."
    return InputError(
        f"--set {key}: only criteria and decisive cells can change without measuring again. {remedy}"
    )


def _with_differs(study: PairStudy, names: Any) -> PairStudy:
    if not study.attached:
        raise InputError(
            "--set candidate.differs is for attached servers, and these were launched. Leave it out."
        )
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError("""--set candidate.differs takes a list of settings, as in '["model.dtype"]'.""")
    return replace(study, differs=names)


def _value(key: str, text: str) -> Any:
    if text.lower() == "none":
        return None
    if key.removeprefix("criteria.") in _CHOICES:
        return text.strip("\"'")
    is_bare_list = "," in text and "[" not in text
    try:
        return tomli.loads(f"value = [{text}]" if is_bare_list else f"value = {text}")["value"]
    except (tomli.TOMLDecodeError, RecursionError):
        raise InputError(
            f"--set {key}: '{text}' is no value. Write a number, a list such as 1,8, or none."
        ) from None


def _workloads(tables: list[dict[str, Any]], index: str | None, name: str | None) -> list[dict[str, Any]]:
    chosen = [
        table
        for position, table in enumerate(tables)
        if index in (None, str(position)) and name in (None, table["name"], table["weight"] and MIX)
    ]
    if not chosen:
        raise InputError(
            f"--set: there is no workload {name or index}. It has {', '.join(t['name'] for t in tables)}."
        )
    return chosen
