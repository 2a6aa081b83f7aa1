"""`check`: a plan's findings, and how large its run would be."""

from collections.abc import Callable
from pathlib import Path

from paircard.measure.forecast import plan_forecast
from paircard.measure.launcher import placement_here
from paircard.measure.sampling import as_served
from paircard.plan import located
from paircard.preflight import Checked, check, read_study
from paircard.report import sampling_sentence


def check_plan(path: Path, say: Callable[[str], None] = lambda _: None) -> tuple[Checked, str | None]:
    """There is no forecast for a pair that cannot run."""
    study, source = read_study(path)
    with located(path, source):
        checked = check(study, path.parent, say=say)
        served = as_served(study, source, checked, path.parent, ask_servers=False)
    if any(finding.blocks for finding in checked.findings):
        return checked, None
    forecast = plan_forecast(served.study, placement_here(study, checked))
    if study.attached and served.sampling_from.get("temperature") != "plan":
        return checked, f"`run` asks the servers how they sample. {forecast}"
    return checked, f"{sampling_sentence(served.study.traffic.sampling, served.sampling_from)} {forecast}"
