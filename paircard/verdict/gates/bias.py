"""Things other than the change that move a cell's speed. They block only a verdict that leans on them."""

from collections.abc import Iterator
from typing import Literal

from paircard.evidence import Facts, Finding, Status, Wording, ends_in_loop
from paircard.figures import CellData, ReplyPair, latency_of, latency_speedup, length_ratio, ttft_of
from paircard.verdict.phrases import interval_text
from paircard.verdict.speed import Judge, with_candidate
from paircard.verdict.statistics import Interval


class ArmsAlike(Facts):
    code = "no_speculation"
    case: Literal["any"] = "any"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The arms do not differ: this measures the baseline against itself.", "Any gain here is noise."
        )


def self_comparison_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    study = data.evidence.pair
    if study.is_self_comparison:
        is_false_gain = study.criteria.goal != "no-worse" and judge.wins(data.rounds)
        yield ArmsAlike().finding("inconclusive" if is_false_gain else "note")


class LengthAdvantage(Facts):
    code = "length_advantage"
    category = "curable"
    speedup: Interval

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Per output token the speed-up is only {interval_text(self.speedup)}.",
            "Set ignore_eos to compare equal lengths.",
        )


def shorter_answers_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Answers within the allowed difference can still be shorter by as much as the gain."""
    if not judge.wins(data.rounds):
        return
    per_token = []
    for paired in data.rounds:
        latency_ms = paired.candidate.latency_ms / length_ratio(paired.baseline, paired.candidate)
        per_token.append(with_candidate(paired, latency_ms=latency_ms))
    if judge.leans_on(data.rounds, per_token):
        yield LengthAdvantage(judge.interval(per_token, latency_speedup)).finding("inconclusive")


class TailAboveLimit(Facts):
    code = "tail_undecided"
    category = "curable"
    measure: Literal["latency", "ttft"]
    p99: float
    limit: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Over all rounds the candidate's p99 {self.measure} is {self.p99:.0f} ms; "
            f"the plan allows {self.limit:g}.",
            "Send more requests in each round.",
        )


def tails_above_limits(data: CellData) -> Iterator[TailAboveLimit]:
    """The candidate's p99 over all of its requests, where that breaks a limit of the plan."""
    criteria = data.evidence.pair.criteria
    records = data.records("candidate")
    latency = latency_of(records).p99
    if latency and criteria.max_p99_latency_ms and latency > criteria.max_p99_latency_ms:
        yield TailAboveLimit("latency", p99=latency, limit=criteria.max_p99_latency_ms)
    ttft = ttft_of(records).p99
    if ttft and criteria.max_p99_ttft_ms and ttft > criteria.max_p99_ttft_ms:
        yield TailAboveLimit("ttft", p99=ttft, limit=criteria.max_p99_ttft_ms)


def pooled_tails_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A small round's p99 is only its maximum, and a rare slow request barely moves the mean of those."""
    for tail in tails_above_limits(data):
        if judge.wins(data.rounds):
            yield tail.finding("inconclusive")


class LoopingReplies(Facts):
    code = "looping"
    looping: int
    replies: int

    @property
    def observation(self) -> str:
        return f"{self.looping} of {self.replies} replies ended in a loop, which any draft predicts well."

    def wording(self, status: Status) -> Wording:
        if status == "pass":
            return Wording("No reply ended in a loop.")
        return Wording(f"{self.observation} The verdict does not rest on them.")


class GainMadeOnLoops(LoopingReplies):
    # The speed-up without those replies.
    speedup: Interval
    curable: bool

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.observation} Without them the speed-up is {interval_text(self.speedup)}.",
            "Turn ignore_eos off, or sample as you do in service.",
        )


def _loops(pair: ReplyPair) -> bool:
    return any(map(ends_in_loop, pair))


def looping_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    if not data.evidence.pair.changes_speculation:
        return  # A loop flatters only drafts.
    looping = {pair[0].request for pair in data.replies if _loops(pair)}
    if looping and judge.wins(data.rounds):
        without_loops = data.paired(keep=lambda pair: not _loops(pair))
        if judge.leans_on(data.rounds, without_loops):
            yield GainMadeOnLoops(
                looping=len(looping),
                replies=len(data.replies),
                speedup=judge.interval(without_loops, latency_speedup),
                curable=len(without_loops) > 1 and judge.verdict(without_loops) == "inconclusive",
            ).finding("inconclusive")
            return
    yield LoopingReplies(len(looping), len(data.replies)).finding("note" if looping else "pass")
