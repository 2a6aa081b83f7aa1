"""The prompts of a plan's workloads."""

from pathlib import Path

from paircard._plan import Plan
from workloads._prompts import Prompts


def load_prompts(plan: Plan, base: Path) -> dict[str, Prompts]:
    """`base` is the plan's folder."""
    return {workload.name: plan.prompts(workload.name) for workload in plan.workload}
