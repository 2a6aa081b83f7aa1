"""The prompts of a plan's workloads."""

from dataclasses import replace
from pathlib import Path

from paircard.plan.tables import Plan
from paircard_workloads import Prompts


def load_prompts(plan: Plan, base: Path) -> dict[str, Prompts]:
    """`base` is the plan's folder."""
    found = {}
    for workload in plan.workload:
        prompts = plan.prompts(workload.name)
        if workload.file:
            path = base / Path(workload.file).expanduser()
            prompts = replace(prompts, shuffled=True).from_file(path, plan.load.api)
        found[workload.name] = prompts
    return found
