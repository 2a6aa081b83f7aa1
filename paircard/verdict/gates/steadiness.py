"""Gates on whether the loads were steady: an arm that cannot hold a rate, and slots that do not add up."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Self

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import CellData, RoundFigures, latency_speedup, length_ratio, throughput_ratio
from paircard.verdict.gates.bias import tails_above_limits
from paircard.verdict.speed import Judge, with_candidate

# Throughput and latency may part by this much, as a log-ratio, beyond what chance explains.
_APART = math.log(1.1)


class _OverloadCounts(Facts):
    # In how many of the rounds each arm was overloaded.
    baseline: int
    candidate: int
    rounds: int

    @classmethod
    def counted_in(cls, data: CellData) -> Self:
        return cls(
            baseline=sum(load.overloaded for load in data.loads("baseline")),
            candidate=sum(load.overloaded for load in data.loads("candidate")),
            rounds=len(data.loads("candidate")),
        )

    @property
    def in_most_rounds(self) -> bool:
        return self.rounds >= 2 and 2 * max(self.baseline, self.candidate) > self.rounds

    @property
    def observation(self) -> str:
        return (
            f"The queue kept growing in {self.baseline} of the baseline's {self.rounds} rounds and "
            f"{self.candidate} of the candidate's"
        )


class ArmOverloaded(_OverloadCounts):
    code = "overloaded"
    category = "speed"

    @property
    def every_round_agrees(self) -> bool:
        return {self.baseline, self.candidate} <= {0, self.rounds}

    def wording(self, status: Status) -> Wording:
        if status == "pass":
            return Wording(
                "The candidate holds this rate. The baseline does not: its queue kept growing in "
                f"{self.baseline} of {self.rounds} rounds."
            )
        if status == "reject":
            return Wording(
                f"The candidate cannot hold this rate: its queue kept growing in {self.candidate} of "
                f"{self.rounds} rounds, and the baseline's in none.",
                "Keep the baseline at this rate.",
            )
        return Wording(f"{self.observation}, so there is no latency to compare.", "Test a lower rate.")


def overload_finding(data: CellData) -> Finding | None:
    """It replaces the criteria on speed where an arm was overloaded in most rounds, and so has no latency."""
    overloaded = ArmOverloaded.counted_in(data)
    if not overloaded.in_most_rounds:
        return None
    if not overloaded.baseline:
        return overloaded.finding("reject")
    if overloaded.candidate or data.evidence.pair.is_self_comparison or list(tails_above_limits(data)):
        return overloaded.finding("inconclusive")
    return overloaded.finding("pass")


class SomeRoundsOverloaded(_OverloadCounts):
    code = "overloaded_rounds"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.observation}. Those rounds have no figures.",
            "This rate is near the limit. Test a lower one.",
        )


def overloaded_rounds_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Such a round has no figures, and leaving it out flatters the arm that was overloaded."""
    overloaded = SomeRoundsOverloaded.counted_in(data)
    if (overloaded.baseline or overloaded.candidate) and not overloaded.in_most_rounds:
        flattered_verdict = "accept" if overloaded.candidate > overloaded.baseline else "reject"
        yield overloaded.finding(
            "inconclusive" if judge.verdict(data.rounds) == flattered_verdict else "note"
        )


class LoadSteady(Facts):
    code = "steady"

    def wording(self, status: Status) -> Wording:
        return Wording("Throughput and latency agree, as they must under a steady load.")


class LoadNotSteady(Facts):
    code = "not_steady"
    apart: float

    def wording(self, status: Status) -> Wording:
        observation = f"The throughput ratio is {self.apart:+.0%} off what the latencies imply"
        if status == "note":
            return Wording(f"{observation}. The verdict holds by either.")
        return Wording(
            f"{observation}, so the load was not steady.",
            "Send more requests in each round, and look for a stall or a queue outside the server.",
        )


def littles_law_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """By Little's law, request rate * mean latency is the number of busy slots, the same in both arms."""
    rounds = data.rounds_as_measured
    if data.cell.rate or len(rounds) < 2 or not all(load.padding for load in data.loads("baseline")):
        return
    if any(data.evidence.requests[record.request].think_s for record in data.records("baseline")):
        return  # A slot is idle while its user thinks.
    without_allowance = dataclasses.replace(judge, attached=True)
    estimate = without_allowance.estimate(rounds, _throughput_over_implied)
    if abs(estimate.mean) - estimate.margin(judge.alpha) <= _APART:
        yield LoadSteady().finding("pass")
        return
    # Either figure may be the true one. The verdict stands if it would by each of them.
    factor = math.exp(estimate.mean)
    by_throughput = [
        with_candidate(paired, latency_ms=paired.candidate.latency_ms / factor) for paired in data.rounds
    ]
    by_latency = [
        with_candidate(paired, throughput=paired.candidate.throughput / factor) for paired in data.rounds
    ]
    verdict = judge.verdict(data.rounds)
    stands = verdict == "inconclusive" or verdict == judge.verdict(by_throughput) == judge.verdict(by_latency)
    yield LoadNotSteady(apart=factor - 1).finding("note" if stands else "inconclusive")


def _throughput_over_implied(baseline: RoundFigures, candidate: RoundFigures) -> float:
    implied = latency_speedup(baseline, candidate) * length_ratio(baseline, candidate)
    return throughput_ratio(baseline, candidate) / implied
