"""Whether a plan's loads need little working memory beside a server's weights and KV cache."""

import math
from collections.abc import Mapping

from paircard.plan import PairStudy
from paircard_servers.engines import Needs
from paircard_workloads import Prompts

# The working memory of a step grows with its requests and with its tokens.
_MOST_REQUESTS = 64
_MOST_STEP_TOKENS = 8192


def has_light_load(study: PairStudy, prompts: Mapping[str, Prompts], needs: Needs) -> bool:
    """An encoder of images has working memory of its own."""
    traffic = study.traffic
    may_rise = traffic.load.sweep or traffic.search_limits
    in_flight = math.inf if may_rise else max(cell.concurrency or math.inf for cell in traffic.cells)
    return (
        min(in_flight, needs.running_requests) <= _MOST_REQUESTS
        and (needs.step_tokens or 0) <= _MOST_STEP_TOKENS
        and not any(workload.has_images for workload in prompts.values())
    )
