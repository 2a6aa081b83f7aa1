"""How a pair's requests sample: as the plan says, and for the rest as the service would."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from paircard.measure.arms import attached_endpoints
from paircard.plan import Plan, parse_tables
from paircard.preflight import Checked
from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Sampling
from paircard_servers import LAUNCHED, SamplingSources, effective_config, engine_version, recognise, resolve


class ServedPlan(NamedTuple):
    """A plan whose sampling is fixed, with each field's source. `rows` is there if some set their own."""

    plan: Plan
    sampling_from: dict[str, str]


def as_served(
    plan: Plan, source: bytes, checked: Checked, base: Path, ask_servers: bool = True
) -> ServedPlan:
    """`source` is the plan's file, which tells a stated value from a default. `base` is its folder."""
    stated = {*parse_tables(source).get("sampling", {}), *plan.load.body}
    sampling_from = {name: "plan" for name in NEUTRAL_SAMPLING if name in stated}
    values = asdict(plan.sampling)
    for origin, given in _sources(plan, checked, base, ask_servers).items():
        for name, neutral in NEUTRAL_SAMPLING.items():
            value = given.get(name)
            if value is not None and name not in sampling_from:
                sampling_from[name] = origin
                # A field that changes nothing is not sent, since not every server knows it.
                values[name] = value if value != neutral or values[name] is not None else None
    try:
        sampling = msgspec.convert(values, Sampling, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The service's own sampling cannot be used: {error}. State that field under [sampling]."
        ) from None
    if any(row.sampling for prompts in checked.prompts.values() for row in prompts.rows()):
        sampling_from["rows"] = "file"
    return ServedPlan(replace(plan, sampling=sampling), sampling_from)


def _sources(plan: Plan, checked: Checked, base: Path, ask_servers: bool) -> SamplingSources:
    target = checked.serving.checkpoints.get("target")
    if not plan.attached:
        assert target is not None
        return LAUNCHED.launched_sampling(plan.engine.args, target)
    if ask_servers:
        baseline = attached_endpoints(plan, base)["baseline"]
        version, simulated = engine_version(baseline)
        if version and not simulated:
            with contextlib.suppress(InputError):  # The hub is asked only for the model of a real engine.
                target = target or resolve(plan.target.model, plan.target.revision, base)
            return recognise(version).attached_sampling(effective_config(baseline), target)
    return {"model": target.generation_config()} if target else {}
