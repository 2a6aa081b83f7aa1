"""Gates on one cell's measurement: errors, lengths, stop rules and the client."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from typing import Literal, Self

import msgspec

from paircard.evidence import Facts, Finding, SetAside, Status, Wording, ran_past_stop
from paircard.figures import (
    ARMS,
    CellData,
    ClientLoad,
    client_load,
    client_was_bound,
    length_ratio,
    succeeded,
    total_tokens,
)
from paircard.verdict.answers.closeness import GROSS_SHIFT, wording_may_differ
from paircard.verdict.phrases import EQUAL_LENGTHS
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# The gate on lengths is met at every look, and rejects, so it is given little room for error.
_LENGTH_ALPHA = 0.0005


class ArmErrors(msgspec.Struct):
    arm: str
    failed: int
    requests: int
    # How many requests failed with each kind of error, and the message of the first.
    kinds: dict[str, int]
    first: str | None
    case: Literal["arm"] = "arm"

    def sentence(self) -> str:
        kinds = ", ".join(f"{count} {kind}" for kind, count in self.kinds.items())
        message = f': "{self.first}"' if self.first else ""
        return f"The {self.arm} failed {self.failed} of {self.requests} requests ({kinds}){message}."


class RequestErrors(Facts):
    code = "errors"
    arms: list[ArmErrors]
    limit: float

    def wording(self, status: Status) -> Wording:
        if status == "pass":
            return Wording("No request failed.")
        failures = " ".join(arm.sentence() for arm in self.arms)
        if status == "note":
            return Wording(failures)
        return Wording(f"{failures} The plan allows {self.limit:.1%}.", "Find the cause in the server's log.")


class BaselineErrors(RequestErrors):
    code = "baseline_errors"


def errors_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    limit = judge.criteria.max_error_rate
    arms = [errors for arm in ARMS for errors in _errors_of(data, arm)]
    over_limit = [errors.arm for errors in arms if errors.failed / errors.requests > limit]
    if "baseline" in over_limit:
        yield BaselineErrors(arms, limit).finding("inconclusive")
    elif over_limit:
        yield RequestErrors(arms, limit).finding("reject")
    else:
        yield RequestErrors(arms, limit).finding("note" if arms else "pass")


def _errors_of(data: CellData, arm: str) -> Iterator[ArmErrors]:
    evidence = data.evidence
    loads = list(data.loads(arm))
    # A limit that `rejudge` states holds for the rounds that were set aside, too.
    if evidence.plan_sets("max_error_rate"):
        set_aside = dict.fromkeys(entry.place for entry in evidence.entries(SetAside))
        loads += [
            evidence.load_at(place) for place in set_aside if place.cell == data.cell and place.arm == arm
        ]
    records = [record for load in loads for record in load.all_records if not record.cut]
    failed = [record for record in records if record.error]
    if failed:
        kinds = Counter(sorted(str(record.error) for record in failed))
        yield ArmErrors(arm, len(failed), len(records), dict(kinds), first=failed[0].message)


class _Lengths(Facts):
    # Each arm's output tokens, and the candidate's over the baseline's, less one.
    baseline: int
    candidate: int
    change: float
    limit: float

    @property
    def observation(self) -> str:
        return (
            f"The candidate wrote {self.candidate} tokens for the baseline's {self.baseline} "
            f"({self.change:+.1%})."
        )


class LengthsAgree(_Lengths):
    code = "length"

    def wording(self, status: Status) -> Wording:
        return Wording(f"The output lengths agree within {self.limit:.0%}.")


class LengthsDiffer(_Lengths):
    code = "length_mismatch"

    def wording(self, status: Status) -> Wording:
        return Wording(
            self.observation,
            "Check that both arms serve one model the same way, or raise criteria.max_length_difference.",
        )


class LengthsUndecided(_Lengths):
    code = "length_undecided"
    category = "curable"

    def wording(self, status: Status) -> Wording:
        if status == "note":
            return Wording(f"{self.observation} Chance explains that, and no gain is counted from it.")
        return Wording(self.observation, EQUAL_LENGTHS)


class LengthsShifted(_Lengths):
    code = "length_shifted"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.observation} The speeds are those for answers of equal length.")


class LengthsUnknown(Facts):
    code = "length_unknown"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The output tokens could not be counted.",
            "Use servers that answer and report usage in their streams.",
        )


def lengths_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    pairs = data.replies or data.all_replies  # An overloaded arm has only its lead-in to show.
    baseline = total_tokens([pair[0] for pair in pairs])
    candidate = total_tokens([pair[1] for pair in pairs])
    if not baseline or candidate is None:
        yield LengthsUnknown().finding("inconclusive")
        return
    limit = judge.criteria.max_length_difference
    change = candidate / baseline - 1
    if abs(change) <= limit + 1e-12:
        yield LengthsAgree(baseline, candidate, change, limit).finding("pass")
    elif data.rounds_as_measured and _lengths_differ_beyond_chance(data, judge, limit):
        may_shift = wording_may_differ(data.evidence) and not data.evidence.plan_sets("max_length_difference")
        if may_shift and not _lengths_differ_beyond_chance(data, judge, GROSS_SHIFT):
            yield LengthsShifted(baseline, candidate, change, GROSS_SHIFT).finding("note")
        else:
            yield LengthsDiffer(baseline, candidate, change, limit).finding("reject")
    else:
        status: Status = "note" if data.rounds_as_measured or data.lengths_vary else "inconclusive"
        yield LengthsUndecided(baseline, candidate, change, limit).finding(status)


def _lengths_differ_beyond_chance(data: CellData, judge: Judge, limit: float) -> bool:
    without_allowance = dataclasses.replace(judge, attached=True)  # Launches do not shift lengths.
    estimate = without_allowance.estimate(data.rounds_as_measured, length_ratio)
    margin = estimate.margin(min(judge.alpha, _LENGTH_ALPHA), family=judge.decisive_cells)
    return not math.log(max(1 - limit, 1e-9)) - margin <= estimate.mean <= math.log(1 + limit) + margin


class StopFault(msgspec.Struct):
    case: Literal["past_max_tokens", "past_stop", "early"]

    def predicate(self) -> str:
        match self.case:
            case "past_max_tokens":
                return "ran past max_tokens"
            case "past_stop":
                return "ran past a stop string"
            case "early":
                return "stopped early despite ignore_eos"


class OddFinishReason(msgspec.Struct):
    reason: str | None
    case: Literal["finish_reason"] = "finish_reason"

    def predicate(self) -> str:
        return f"ended with finish reason {self.reason!r}"


class StopRulesKept(Facts):
    code = "stop_rules"

    def wording(self, status: Status) -> Wording:
        return Wording("Every reply kept to max_tokens and the stop rules.")


class StopRulesBroken(Facts):
    code = "stop_rules"
    arm: str
    count: int
    first: StopFault | OddFinishReason
    case: Literal["broken"] = "broken"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.count} of the {self.arm}'s replies broke the stop rules; "
            f"the first {self.first.predicate()}.",
            "See the records; try another engine version.",
        )


def stop_rules_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    faults_by_arm = {
        arm: list(filter(None, (_stop_fault(data, reply) for reply in succeeded(data.records(arm)))))
        for arm in ARMS
    }
    status: Status = "inconclusive" if faults_by_arm["baseline"] else "reject"
    for arm, faults in faults_by_arm.items():
        if faults:
            yield StopRulesBroken(arm, count=len(faults), first=faults[0]).finding(status)
    if not any(faults_by_arm.values()):
        yield StopRulesKept().finding("pass")


def _stop_fault(data: CellData, reply: Record) -> StopFault | OddFinishReason | None:
    sampling = data.evidence.pair.traffic.sampling
    request = data.evidence.requests[reply.request]
    stops = request.stops(sampling)
    if (reply.output_tokens or 0) > request.max_tokens:
        return StopFault("past_max_tokens")
    if ran_past_stop(reply, stops):
        return StopFault("past_stop")
    if reply.finish_reason not in ("stop", "length", "tool_calls"):
        return OddFinishReason(reply.finish_reason)
    if sampling.ignore_eos and not stops and reply.finish_reason == "stop":
        return StopFault("early")
    return None


# Other programs hold up a client as its own work does, and then more workers do not help.
CLIENT_REMEDY = "Free a core for it, or add --workers."


class ClientEffort(msgspec.Struct):
    cpu_share: float
    lag_mean_ms: float
    lag_max_ms: float
    # Only requests that have a due time can be late.
    late_mean_ms: float | None
    case: Literal["lag", "late"]

    @classmethod
    def of(cls, load: ClientLoad) -> Self:
        return cls(
            cpu_share=load.cpu_share,
            lag_mean_ms=load.lag_mean_ms,
            lag_max_ms=load.lag_max_ms,
            late_mean_ms=load.late_mean_ms,
            case="lag" if load.late_mean_ms is None else "late",
        )

    def phrase(self) -> str:
        lag = (
            f"{self.cpu_share:.0%} of a core, with {self.lag_mean_ms:.1f} ms of lag on average and "
            f"{self.lag_max_ms:.0f} ms at worst"
        )
        if self.late_mean_ms is None:
            return lag
        return f"{lag}, and sends {self.late_mean_ms:.1f} ms late on average"


class ClientKeptUp(Facts):
    code = "client"

    def wording(self, status: Status) -> Wording:
        return Wording("The client kept up.")


class ClientBound(Facts):
    code = "client_bound"
    arm: str
    effort: ClientEffort
    case: Literal["hiccup", "workers"]

    def wording(self, status: Status) -> Wording:
        if self.case == "hiccup":
            return Wording(
                f"The client held up the {self.arm} in a few rounds: {self.effort.phrase()}. "
                "The verdict does not rest on them."
            )
        return Wording(f"The client held up the {self.arm}: {self.effort.phrase()}.", CLIENT_REMEDY)


class WorkersLost(Facts):
    code = "worker_lost"
    arm: str
    lost: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The client lost {self.lost} workers, so the {self.arm} did not get the planned load.",
            "Check their machines, and run again.",
        )


def client_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    for arm in ARMS:
        load = client_load([played.timing for played in data.plays(arm)], data.records(arm))
        if load and load.lost_workers:
            yield WorkersLost(arm, load.lost_workers).finding("inconclusive")
            return
        if load and load.bound:
            if _is_harmless_hiccup(data, judge):
                yield ClientBound(arm, ClientEffort.of(load), case="hiccup").finding("note")
            else:
                yield ClientBound(arm, ClientEffort.of(load), case="workers").finding("inconclusive")
            return
    yield ClientKeptUp().finding("pass")


def _is_harmless_hiccup(data: CellData, judge: Judge) -> bool:
    """Whether the client held up at most a third of the rounds, and the verdict does not need those."""
    held_up = {load.place.round for arm in ARMS for load in data.loads(arm) if client_was_bound(load)}
    calm = [paired for paired in data.rounds if paired.round not in held_up]
    return 0 < 3 * len(held_up) <= len(data.loads("baseline")) and not judge.leans_on(data.rounds, calm)
