"""How a pair's requests sample: as the plan says, and for the rest as the service would."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from paircard.figures import ARMS
from paircard.measure.serving import attached_endpoints
from paircard.plan import PairStudy, parse_tables
from paircard.preflight import Checked, keys_of_arm, require_applied
from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Sampling, SettingError
from paircard_servers import resolve
from paircard_servers.engines import SamplingSources, identify


class ServedStudy(NamedTuple):
    """A study whose sampling is fixed, with each field's source.

    `rows` is there if some set their own. It is "all" if none leaves its temperature to the study.
    """

    study: PairStudy
    sampling_from: dict[str, str]


def as_served(
    study: PairStudy, source: bytes, checked: Checked, base: Path, ask_servers: bool = True
) -> ServedStudy:
    """`source` is the plan's file, which tells a stated value from a default. `base` is its folder."""
    stated = {*parse_tables(source).get("sampling", {}), *study.traffic.load.body}
    sampling_from = {name: "plan" for name in NEUTRAL_SAMPLING if name in stated}
    values = asdict(study.traffic.sampling)
    of_baseline, of_candidate = (_sources(study, arm, checked, base, ask_servers) for arm in ARMS)
    for name, neutral in NEUTRAL_SAMPLING.items():
        if name in stated:
            continue
        _require_same_in_commands(study, name, of_baseline, of_candidate)
        # A field that changes nothing is not sent, since not every server knows it. But the candidate must
        # not fall back on a default of its own.
        if values[name] is None and any(
            given.get(name) not in (None, neutral) for given in of_candidate.values()
        ):
            values[name] = neutral
    for origin, given in of_baseline.items():  # The service is the baseline, so its sampling counts for both.
        for name, neutral in NEUTRAL_SAMPLING.items():
            value = given.get(name)
            if value is not None and name not in sampling_from:
                sampling_from[name] = origin
                values[name] = value if value != neutral or values[name] is not None else None
    try:
        sampling = msgspec.convert(values, Sampling, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The service's own sampling cannot be used: {error}. State that field under [sampling]."
        ) from None
    if any(row.sampling for prompts in checked.prompts.values() for row in prompts.rows()):
        are_all = all(prompts.states_every_temperature for prompts in checked.prompts.values())
        sampling_from["rows"] = "all" if are_all else "file"
    study = study.with_traffic(sampling=sampling)
    require_applied(study, checked.prompts, checked.abilities.ignored_sampling)
    return ServedStudy(study, sampling_from)


def _require_same_in_commands(
    study: PairStudy, field: str, baseline: SamplingSources, candidate: SamplingSources
) -> None:
    """Both arms get the same requests, so a card would vouch for a change that it never measured."""
    if not study.attached and baseline.get("command", {}).get(field) != candidate.get("command", {}).get(
        field
    ):
        raise SettingError(
            "candidate.args" if "args" in study.candidate.stated_keys else "baseline.args",
            f" changes the default of {field}, and both arms must sample alike. State sampling.{field}.",
        )


def _sources(study: PairStudy, name: str, checked: Checked, base: Path, ask_servers: bool) -> SamplingSources:
    """How that arm samples a request that does not say."""
    arm = study.arms[name]
    target = checked.arms[name].serving.checkpoints.get("target")
    if not study.attached:
        assert target is not None
        with keys_of_arm(study, name):
            return checked.arms[name].engine.launched_sampling(arm.args, target)
    if ask_servers:
        server = identify(attached_endpoints(study, base)[name])
        if server.version and not server.simulated:
            with contextlib.suppress(InputError):  # The hub is asked only for the model of a real engine.
                target = target or resolve(arm.model, arm.revision, base)
            return server.engine.attached_sampling(server.config, target)
    return {"model": target.generation_config()} if target else {}
