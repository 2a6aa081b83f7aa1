"""What is asked for: the load that flags or plan keys describe, and the pair that a plan compares."""

from paircard.plan.cell import Cell, Located
from paircard.plan.changes import changed_plan
from paircard.plan.criteria import DEFAULT_LAUNCH_ALLOWANCE, Criteria, criteria_from
from paircard.plan.first_plan import plan_from, template
from paircard.plan.flags import flags_of, resolve_flags
from paircard.plan.goodput import Axis, Limits
from paircard.plan.reading import read_plan, resolve_plan
from paircard.plan.tables import NO_SPECULATION, Attached, Placement, Plan
from paircard.plan.text import located, parse_tables, read_plan_bytes
from paircard.plan.traffic import BenchTraffic, LoadTable, Traffic
from paircard.plan.workload import PROMPT_SHAPE, Workload

__all__ = [
    "DEFAULT_LAUNCH_ALLOWANCE", "NO_SPECULATION", "PROMPT_SHAPE", "Attached", "Axis", "BenchTraffic", "Cell",
    "Criteria", "Limits", "LoadTable", "Located", "Placement", "Plan", "Traffic", "Workload", "changed_plan",
    "criteria_from", "flags_of", "located", "parse_tables", "plan_from", "read_plan", "read_plan_bytes",
    "resolve_flags", "resolve_plan", "template",
]  # fmt: skip
