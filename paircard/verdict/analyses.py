"""The interim analyses that a study's plan, its placement and its resumptions call for."""

import math

from paircard.evidence import Evidence, MoreRounds
from paircard.plan import PairStudy
from paircard.verdict.statistics import InterimAnalyses

# Where every turn of an arm costs a start, a turn has this many rounds if the plan's maximum allows.
_ROUNDS_FOR_A_START = 3


def planned_analyses(study: PairStudy, placement: str | None) -> InterimAnalyses:
    load = study.traffic.load
    maximum = load.max_rounds or load.rounds
    if load.launches == 1 and placement != "alternate":
        # Their number is even, so that each arm goes first in as many as the other.
        has_opening = any(workload.opening_requests for workload in study.traffic.workload)
        opening_rounds = load.rounds + load.rounds % 2 if has_opening else 0
        return InterimAnalyses(load.rounds, maximum, per_launch=None, opening_rounds=opening_rounds)
    # Arms that never run side by side need two launches, so that each goes first once.
    launches = load.launches if load.launches > 1 else min(2, load.rounds)
    per_launch = math.ceil(load.rounds / launches)
    if load.launches == 1:
        per_launch = max(per_launch, min(_ROUNDS_FOR_A_START, maximum // launches))
    most_launches = max(launches, maximum // per_launch)
    return InterimAnalyses(per_launch * launches, per_launch * most_launches, per_launch)


def analyses_of(evidence: Evidence) -> InterimAnalyses:
    """The planned ones, and those that resuming with a higher `max_rounds` added."""
    analyses = planned_analyses(evidence.pair, evidence.header.placement)
    for extension in evidence.entries(MoreRounds):
        analyses = analyses.extended_to(extension.max_rounds)
    return analyses
