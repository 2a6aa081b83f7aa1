"""Whether a plan's launches can show a candidate to be no worse, within its tolerance."""

import math
from dataclasses import replace

from paircard.plan import PairStudy
from paircard.verdict import Estimate, planned_analyses
from paircard_loadgen import SettingError

_MOST_LAUNCHES = 100


def require_decidable(study: PairStudy) -> None:
    """Refuses a tolerance that not even equal servers and noiseless rounds would clear."""
    tolerance = study.criteria.tolerance
    if tolerance is None or study.attached:
        return
    analyses = planned_analyses(study, study.placement)
    # Without noise, alpha counts only between launches, and a plan with several has no opening rounds.
    alpha = replace(analyses, opening_rounds=0).alpha(analyses.maximum)
    allowance = study.criteria.launch_allowance

    def least_tolerance(launches: int) -> float:
        rounds = [launch for launch in range(launches) for _ in range(2)]
        return math.expm1(Estimate.of([0.0] * len(rounds), rounds, allowance).margin(alpha))

    planned = analyses.maximum // (analyses.per_launch or analyses.maximum)
    if tolerance > least_tolerance(planned):
        return
    remedy = f"Raise it above {math.ceil(100 * least_tolerance(planned)) / 100:g}"
    enough = (count for count in range(planned, _MOST_LAUNCHES) if least_tolerance(count) < tolerance)
    if launches := next(enough, None):
        remedy += f", or set load.launches and load.rounds to at least {launches}"
    raise SettingError(
        "criteria.tolerance",
        f": {tolerance:g} cannot be decided, since two launches of one server differ by about "
        f"{allowance:.0%} (criteria.launch_allowance). {remedy}.",
    )
