"""What is asked for: the study that a plan or the flags of a bench describe."""

from paircard.plan.arguments import flags_in
from paircard.plan.cell import Cell, Located
from paircard.plan.changes import changed_study
from paircard.plan.criteria import (
    AnswersMode,
    DEFAULT_LAUNCH_ALLOWANCE,
    DEFAULT_TOLERANCE,
    Criteria,
    criteria_from,
)
from paircard.plan.flags import TrafficFlag, flags_of, resolve_flags, traffic_flags
from paircard.plan.goodput import TIME_NAMES, Axis, Limits, Objective
from paircard.plan.notation import Pairs, flag_value, header_values, limits_in_ms
from paircard.plan.pair_traffic import FEWEST_REQUESTS_TO_WIN, PairTraffic
from paircard.plan.reading import read_plan, resolve_plan
from paircard.plan.secrets import refuse_secrets
from paircard.plan.study import ENDPOINT, NO_SPECULATION, Address, Arm, BenchStudy, Launch, PairStudy
from paircard.plan.study import SPECULATION, Change, Placement, Study
from paircard.plan.sweep import HIGHEST_SWEPT, SWEEP, SWEEP_STEP, with_sweep_spelt_out
from paircard.plan.tables import Plan
from paircard.plan.text import decoded, located, parse_tables, read_plan_bytes, shortened
from paircard.plan.traffic import BenchTraffic, LoadTable, Traffic
from paircard.plan.workload import PROMPT_SHAPE, Count, Workload

__all__ = [
    "DEFAULT_LAUNCH_ALLOWANCE", "DEFAULT_TOLERANCE", "ENDPOINT", "FEWEST_REQUESTS_TO_WIN", "HIGHEST_SWEPT",
    "NO_SPECULATION", "PROMPT_SHAPE", "SPECULATION", "SWEEP", "SWEEP_STEP", "TIME_NAMES", "Address",
    "AnswersMode", "Arm", "Axis", "BenchStudy", "BenchTraffic", "Cell", "Change", "Count", "Criteria",
    "Launch", "Limits", "LoadTable", "Located", "Objective", "PairStudy", "PairTraffic", "Pairs", "Placement",
    "Plan", "Study", "Traffic", "TrafficFlag", "Workload", "changed_study", "criteria_from", "decoded",
    "flag_value", "flags_in", "flags_of", "header_values", "limits_in_ms", "located", "parse_tables",
    "read_plan", "read_plan_bytes", "refuse_secrets", "resolve_flags", "resolve_plan", "shortened",
    "traffic_flags", "with_sweep_spelt_out",
]  # fmt: skip
