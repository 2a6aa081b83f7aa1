"""`check`: a plan's findings, and how large its run would be."""

from collections.abc import Callable
from pathlib import Path

from paircard.measure.forecast import plan_forecast
from paircard.measure.launcher import placement_here
from paircard.plan import located, read_plan
from paircard.preflight import Checked, check


def check_plan(path: Path, say: Callable[[str], None] = lambda _: None) -> tuple[Checked, str | None]:
    """There is no forecast for a pair that cannot run."""
    plan, source = read_plan(path)
    with located(path, source):
        checked = check(plan, path.parent, say=say)
    refused = any(finding.blocks for finding in checked.findings)
    return checked, None if refused else plan_forecast(plan, placement_here(plan, checked))
