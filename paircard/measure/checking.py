"""`check`: a plan's findings, and how large its run would be."""

from pathlib import Path

from paircard.measure.forecast import plan_forecast
from paircard.measure.launching.launcher import placement_here
from paircard.measure.sampling import as_served
from paircard.plan import located
from paircard.preflight import Checked, check, read_study
from paircard.progress import Progress, forecast_sentences
from paircard.report import sampling_sentence


def check_plan(path: Path, progress: Progress) -> tuple[Checked, str | None]:
    """The second is the forecast in words. There is none for a pair that cannot run."""
    study, source = read_study(path)
    with located(path, source):
        checked = check(study, path.parent, progress=progress, consult=True)
        served = as_served(study, source, checked, path.parent, ask_servers=False)
    if any(finding.blocks for finding in checked.findings):
        return checked, None
    if study.attached and served.sampling_from.get("temperature") != "plan":
        sampling = "`run` asks the servers how they sample."
    else:
        sampling = sampling_sentence(served.study.traffic.sampling, served.sampling_from)
    forecast = plan_forecast(served.study, placement_here(study, checked))
    return checked, f"{sampling} {forecast_sentences(forecast)}"
