"""How a pair's requests sample: as the plan says, and for the rest as the service would."""

import contextlib
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from paircard.measure.serving import attached_endpoints
from paircard.plan import PairStudy, parse_tables
from paircard.preflight import Checked
from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Sampling
from paircard_servers import resolve
from paircard_servers.engines import SamplingSources, identify


class ServedStudy(NamedTuple):
    """A study whose sampling is fixed, with each field's source. `rows` is there if some set their own."""

    study: PairStudy
    sampling_from: dict[str, str]


def as_served(
    study: PairStudy, source: bytes, checked: Checked, base: Path, ask_servers: bool = True
) -> ServedStudy:
    """`source` is the plan's file, which tells a stated value from a default. `base` is its folder."""
    stated = {*parse_tables(source).get("sampling", {}), *study.traffic.load.body}
    sampling_from = {name: "plan" for name in NEUTRAL_SAMPLING if name in stated}
    values = asdict(study.traffic.sampling)
    for origin, given in _sources(study, checked, base, ask_servers).items():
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
    return ServedStudy(study.with_traffic(sampling=sampling), sampling_from)


def _sources(study: PairStudy, checked: Checked, base: Path, ask_servers: bool) -> SamplingSources:
    """The service is the baseline, so its sampling counts for both arms."""
    baseline = checked.arms["baseline"]
    target = baseline.serving.checkpoints.get("target")
    if not study.attached:
        assert target is not None
        return baseline.engine.launched_sampling(study.baseline.args, target)
    if ask_servers:
        server = identify(attached_endpoints(study, base)["baseline"])
        if server.version and not server.simulated:
            with contextlib.suppress(InputError):  # The hub is asked only for the model of a real engine.
                target = target or resolve(study.baseline.model, study.baseline.revision, base)
            return server.engine.attached_sampling(server.config, target)
    return {"model": target.generation_config()} if target else {}
