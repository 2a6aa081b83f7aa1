"""How many decoding steps the requests of a small cell took, beside what their prompts usually take."""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paircard_loadgen import Record, Request

# Two columns: the baseline's and the candidate's. There is a row for each request.
ByArm = NDArray[np.float64]
_Pairs = Sequence[tuple[Record, Record]]


class Work(NamedTuple):
    """The requests of one round. A step is a chunk after the first."""

    steps: ByArm
    decoding_ms: ByArm
    # How many more steps than its round's mean the same prompt took under the heavy load.
    excess: ByArm


def steps_of(pairs: _Pairs, at_equal_length: bool) -> ByArm:
    return _by_arm(pairs, [[reply.later_chunks for reply in pair] for pair in pairs], at_equal_length)


def decoding_ms_of(pairs: _Pairs, at_equal_length: bool) -> ByArm:
    times = [[sum(reply.gaps_us) / 1e3 for reply in pair] for pair in pairs]
    return _by_arm(pairs, times, at_equal_length)


def _by_arm(pairs: _Pairs, amounts: Sequence[Sequence[float]], at_equal_length: bool) -> ByArm:
    """At equal length, the candidate's amounts add up to their total times the ratio of the arms' tokens."""
    by_arm = np.array(amounts, float)
    if at_equal_length:
        baseline, candidate = np.array([[reply.output_tokens or 1 for reply in pair] for pair in pairs]).T
        per_token = by_arm[:, 1].sum() / candidate.sum()
        beyond_usual = by_arm[:, 1] - per_token * candidate
        by_arm[:, 1] = per_token * baseline + beyond_usual * baseline.sum() / candidate.sum()
    return by_arm


def _stall_variance(replies: Sequence[Record]) -> float:
    """The mean square of the requests' stalls, in ms.

    A stall is the time beyond what a request's steps usually take, if that is a whole mean latency or more.
    """
    latencies = np.array([reply.latency_ms or 0 for reply in replies])
    waits = np.array([reply.ttft_ms or reply.latency_ms or 0 for reply in replies])
    steps = np.array([reply.later_chunks for reply in replies])
    step_ms = np.median((latencies - waits) / np.maximum(steps, 1))
    beyond_ms = latencies - np.median(waits) - step_ms * steps
    return float(np.mean(np.where(beyond_ms >= latencies.mean(), beyond_ms, 0) ** 2))


class Reference:
    """The steps that a workload's requests took under its heavy load, and how they stalled there."""

    def __init__(
        self, rounds: Sequence[_Pairs], requests: Mapping[int, Request], at_equal_length: bool
    ) -> None:
        # Each request is held against its own round, so what a whole round shares is no prompt's luck.
        by_round = [steps_of(pairs, at_equal_length) for pairs in rounds]
        self.excess: ByArm = np.concatenate([steps - steps.mean(axis=0) for steps in by_round])
        pairs = [pair for each in rounds for pair in each]
        self.stall_variances = np.array([_stall_variance(arm) for arm in zip(*pairs, strict=True)])
        self._round_ids = [{pair[0].request for pair in each} for each in rounds]
        self._by_id = {pair[0].request: row for pair, row in zip(pairs, self.excess, strict=True)}
        kinds = np.array([requests[pair[0].request].kind for pair in pairs])
        self._by_kind = {kind: self.excess[kinds == kind].mean(axis=0) for kind in set(kinds)}

    def effective_size(self, request_ids: Set[int]) -> float:
        """Against how many of its requests these are held: those of their own rounds, or else all."""
        sizes = np.array(list(map(len, self._round_ids)))
        shares = np.array([len(request_ids & ids) for ids in self._round_ids]) / len(request_ids)
        shares += (1 - shares.sum()) * sizes / sizes.sum()
        return float(1 / np.sum(shares**2 / sizes))

    def excess_of(self, requests: Sequence[Request]) -> ByArm:
        """For a request that the heavy load did not play, the mean of its kind stands in."""
        unknown = np.zeros(2)
        rows = [self._by_id.get(each.id, self._by_kind.get(each.kind, unknown)) for each in requests]
        return np.array(rows)
