"""What is asked for: the load that flags or plan keys describe, and the pair that a plan compares."""

from paircard.plan.cell import Cell, Located
from paircard.plan.goodput import Axis, Limits
from paircard.plan.prompts import load_prompts
from paircard.plan.reading import read_plan, resolve_plan, unknown_choice
from paircard.plan.tables import (
    DEFAULT_LAUNCH_ALLOWANCE,
    NO_SPECULATION,
    Attached,
    Criteria,
    Placement,
    Plan,
    Workload,
    default_requests,
)
from paircard.plan.text import located, parse_tables

__all__ = [
    "DEFAULT_LAUNCH_ALLOWANCE", "NO_SPECULATION", "Attached", "Axis", "Cell", "Criteria", "Limits", "Located",
    "Placement", "Plan", "Workload", "default_requests", "load_prompts", "located", "parse_tables",
    "read_plan", "resolve_plan", "unknown_choice",
]  # fmt: skip
