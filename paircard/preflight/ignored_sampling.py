"""Refusing a candidate that would sample otherwise than the baseline, since it ignores a field."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from paircard.plan import PairStudy
from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Request
from paircard_servers import IGNORED_SAMPLING
from paircard_servers.engines import Identity
from paircard_workloads import Prompts

_PLAIN_REQUEST = Request(0, workload="", kind="", prompt="", max_tokens=1)


def newly_ignored(servers: Mapping[str, Identity]) -> list[str]:
    """The fields that the candidate's server shows itself to ignore, and the baseline's does not."""
    ignored = {
        name: (server.config or {}).get(f"speculative.{IGNORED_SAMPLING}", [])
        for name, server in servers.items()
    }
    if "baseline" not in ignored:  # The arms are launched in turn, and were checked before that.
        return []
    return [name for name in ignored.get("candidate", []) if name not in ignored["baseline"]]


def require_applied(study: PairStudy, prompts: Mapping[str, Prompts], ignored: Sequence[str]) -> None:
    for name in ignored:
        if any(fields.get(name) not in (None, NEUTRAL_SAMPLING[name]) for fields in _sampled(study, prompts)):
            raise InputError(
                f"The requests sample with {name}, which the candidate's engine ignores under speculation, "
                f"so its answers would differ. Upgrade the engine, or serve and measure without {name}."
            )


def _sampled(study: PairStudy, prompts: Mapping[str, Prompts]) -> Iterator[dict[str, Any]]:
    """The sampling fields of each kind of request that is not greedy."""
    traffic = study.traffic
    for workload in prompts.values():
        for request in list(workload.rows()) or [_PLAIN_REQUEST]:
            if traffic.sampling.samples(request):
                yield traffic.load.body | traffic.sampling.fields(request)
