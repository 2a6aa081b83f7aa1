"""What a plan will take, as far as that is known beforehand: starts, requests and tokens."""

import itertools

from paircard.figures import ARMS
from paircard.plan import PairStudy, Workload
from paircard.progress import events
from paircard.verdict import InterimAnalyses, planned_analyses


def plan_forecast(study: PairStudy, placement: str | None) -> events.Forecast:
    """`placement` is None where it cannot be known yet."""
    analyses = planned_analyses(study, placement)
    alternating = planned_analyses(study, "alternate")
    return events.Forecast(
        sizes=[
            _run_size(study, analyses, rounds)
            for rounds in dict.fromkeys((analyses.minimum, analyses.maximum))
        ],
        placement=placement,
        starts_if_alternating=_run_size(study, alternating, alternating.minimum).server_starts,
        searches=study.traffic.search_limits is not None,
        sweeps=study.traffic.load.sweep and any(not cell.rate for cell in study.traffic.cells),
    )


def _run_size(study: PairStudy, analyses: InterimAnalyses, rounds: int) -> events.RunSize:
    traffic = study.traffic
    further_arms = len(study.arms) - len(ARMS)  # They decide nothing, so they play only the fewest rounds.
    starts = len(study.arms)
    if analyses.per_launch:
        starts = len(ARMS) * (rounds // analyses.per_launch) + further_arms * (
            analyses.minimum // analyses.per_launch
        )
    sent = [(cell, starts * requests) for cell, requests in traffic.warm_ups(traffic.cells).items()]
    for done, cell in itertools.product(range(rounds), traffic.cells):
        arms = len(study.arms if done < analyses.minimum else ARMS)
        judged = traffic.requests_in_round(cell, analyses.is_opening(done))
        sent.append((cell, arms * traffic.with_padding(cell, judged)))
    for cell, requests in (*traffic.greedy_requests().items(), *traffic.sampled_requests().items()):
        sent.append((cell, len(ARMS) * requests))
    tokens = sum(requests * traffic.max_tokens(cell.workload) for cell, requests in sent)
    return events.RunSize(
        rounds=rounds,
        server_starts=starts,
        requests=sum(requests for _, requests in sent),
        output_tokens=None if any(map(_has_own_limits, traffic.workload)) else tokens,
    )


def _has_own_limits(workload: Workload) -> bool:
    """A stated max_tokens caps the limits of a log, but not those of a file."""
    return workload.sends_rows and not (workload.trace and workload.max_tokens)
