"""Which LoRA adapters the traffic asks for, and whether each server has them.

A name that the user states must exist. A name in a row may also be a gateway's word for the base model.
"""

import secrets
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Self

from msgspec.structs import replace

from paircard.plan import PairStudy
from paircard_loadgen import (
    Endpoint,
    InputError,
    Load,
    Request,
    ServedModel,
    SettingError,
    Settings,
    records_of,
)
from paircard_servers.engines import adapter_model, engine_named
from paircard_workloads import Prompts

_PROBE = Request(-1, "probe", "probe", "Name one colour.", 16)
_MOST_NAMES = 12


class AskedModels(NamedTuple):
    # By workloads.
    stated: frozenset[str]
    # How many rows name each model, in the workloads that state none.
    by_rows: Counter[str]

    @classmethod
    def of(cls, workloads: Iterable[Prompts]) -> Self:
        parts = [part for workload in workloads for part in workload.parts]
        rows = (row for part in parts if not part.models for row in part.rows())
        stated = frozenset(name for part in parts for name in part.models)
        return cls(stated, Counter(row.model for row in rows if row.model))

    @property
    def names(self) -> set[str]:
        return {*self.stated, *self.by_rows}

    def choices(self, served: list[ServedModel]) -> list[ServedModel]:
        """Those that may be the served model. Once the traffic asks for adapters, they are not among them."""
        asks_adapters = self.stated or any(model.parent and model.id in self.by_rows for model in served)
        return [model for model in served if not (asks_adapters and model.parent)]

    def unknown_in_rows(self, settings: Settings, base_names: Collection[str] = ()) -> Counter[str]:
        """The names in rows that mean nothing to that server. Their rows go to its served model."""
        known = {settings.model, *base_names, *settings.adapters}
        return Counter({name: rows for name, rows in self.by_rows.items() if name not in known})


def _quoted_names(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(
        [repr(name[:80]) for name in ordered[:_MOST_NAMES]] + ["..."] * (len(ordered) > _MOST_NAMES)
    )


def unknown_models_note(unknown: Counter[str], settings: Settings, named: bool) -> str:
    """The names are the user's own words, so they are not for saving."""
    names = f" ({_quoted_names(unknown)})" if named else ""
    return (
        f"{unknown.total()} row(s) name a model{names} that the server lists as no LoRA adapter, so they go "
        f"to {settings.model}."
    )


def with_adapters(
    endpoint: Endpoint,
    settings: Settings,
    served: list[ServedModel],
    asked: AskedModels,
    timeout_s: float,
    base_names: Collection[str] = (),
) -> Settings:
    """The settings with each adapter that is asked for. `base_names` all stand for the served model."""
    listed = {model.id: adapter_model(model) for model in served if model.parent}
    wanted = {*asked.names, settings.model}
    adapters = {name: model for name, model in listed.items() if name in wanted}
    for name in sorted(asked.stated - {*listed, *base_names, settings.model}):
        # A gateway lists an adapter like any model, and vLLM may load one only when it is first asked for.
        is_listed = any(model.id == name for model in served)
        if not (is_listed or _tells_apart(endpoint, settings, name, timeout_s)):
            remedy = f"Name one of {_quoted_names(listed)}, or load it" if listed else "Load it there first"
            raise InputError(f"{endpoint.url} lists no LoRA adapter '{name}'. {remedy}.")
        adapters[name] = name
    return replace(settings, adapters=adapters)


def _tells_apart(endpoint: Endpoint, settings: Settings, name: str, timeout_s: float) -> bool:
    """Whether the server answers to that name. It proves nothing if the server answers to any."""

    def answers(model: str) -> bool:
        (record,) = records_of(Load(endpoint, replace(settings, model=model), [_PROBE], timeout_s=timeout_s))
        return record.error is None

    return answers(name) and not answers(f"no-such-adapter-{secrets.token_hex(4)}")


def base_names_of(study: PairStudy) -> set[str]:
    """The plan's names for the arms' models. Asked for by one of these, each arm answers with its own."""
    arms = (study.baseline, study.candidate)
    return {name for arm in arms for name in (arm.model, arm.address and arm.address.model) if name}


def require_same_adapters(asked: AskedModels, by_arm: Mapping[str, Collection[str]]) -> None:
    """A request that meets an adapter in one arm and the base model in another compares nothing."""
    for arm, adapters in by_arm.items():
        for other, others in by_arm.items():
            if missing := asked.names & set(others) - set(adapters):
                raise InputError(
                    f"The {arm} lacks the LoRA adapter {_quoted_names(missing)}, which the {other} has and "
                    "requests ask for. Give both arms the same adapters."
                )


def require_adapters_named(study: PairStudy, prompts: Mapping[str, Prompts]) -> None:
    """Before a launch. A draft that suits the base model may not suit an adapter, so the plan must choose."""
    if study.attached:
        return
    by_arm = {
        name: engine_named(arm.engine).needs(arm.args).adapters
        for name, arm in (("baseline", study.baseline), ("candidate", study.candidate))
    }
    adapters = list(dict.fromkeys(name for names in by_arm.values() for name in names))
    choices = f"Say which of {', '.join(map(repr, [*adapters, study.candidate.model]))} its requests ask."
    parts = {part.name: part for workload in prompts.values() for part in workload.parts}
    for index, workload in enumerate(study.traffic.workload):
        key = f"workload[{index}].model"
        for name in workload.model_weights:
            if name not in {*adapters, *base_names_of(study)}:
                raise SettingError(key, f": the server will have no '{name}'. {choices}")
        rows = parts[workload.name].rows() if workload.name in parts else ()
        if adapters and not workload.model and not any(row.model for row in rows):
            raise SettingError(key, f" is missing. {choices}")
    require_same_adapters(AskedModels.of(prompts.values()), by_arm)
