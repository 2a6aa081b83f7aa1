"""Do the arms answer their minimal requests, whole and streamed, in the usual format?"""

from collections.abc import Iterator
from typing import Literal

import msgspec

from paircard.evidence import ArmLaunch, Facts, Finding, Status, Wording
from paircard_servers import Exchange


class ReplyFailed(msgspec.Struct):
    # The name of the minimal request, such as "whole" or "streamed".
    reply: str
    error: str
    case: Literal["failed"] = "failed"

    def predicate(self) -> str:
        return f"failed ({self.error})"


class FieldMissing(msgspec.Struct):
    reply: str
    field: str
    case: Literal["field"] = "field"

    def predicate(self) -> str:
        return f"lacks the field '{self.field}'"


class OddFinishes(msgspec.Struct):
    reply: str
    finishes: list[str]
    case: Literal["finishes"] = "finishes"

    def predicate(self) -> str:
        return f"has finish reasons {self.finishes}"


class ContentFault(msgspec.Struct):
    reply: str
    case: Literal["no_text", "no_usage", "past_max_tokens", "past_stop"]

    def predicate(self) -> str:
        match self.case:
            case "no_text":
                return "has no text"
            case "no_usage":
                return "has no usage"
            case "past_max_tokens":
                return "ran past max_tokens"
            case "past_stop":
                return "ran past its stop string"


_FormatFault = ReplyFailed | FieldMissing | OddFinishes | ContentFault


class FormatAsExpected(Facts):
    code = "reply_format"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "Whole and streamed replies have the expected fields, finish reasons and usage in both arms."
        )


class FormatFaulty(Facts):
    code = "reply_format"
    faults: list[_FormatFault]

    def wording(self, status: Status) -> Wording:
        arms: dict[Status, str] = {
            "reject": "the candidate only",
            "inconclusive": "the baseline",
            "note": "both arms",
        }
        faults = "; ".join(f"the {fault.reply} reply {fault.predicate()}" for fault in self.faults)
        return Wording(f"In {arms[status]}, {faults}.", "See minimal.json under evidence/.")


def format_finding(baseline: ArmLaunch, candidate: ArmLaunch) -> Finding:
    in_baseline = _faults_of(baseline)
    in_candidate = _faults_of(candidate)
    in_candidate_only = [fault for fault in in_candidate if fault not in in_baseline]
    if in_candidate_only:
        return FormatFaulty(in_candidate_only).finding("reject")
    if in_baseline:
        # A quirk that both share is the engine's, and the timed replies are checked on their own.
        return FormatFaulty(in_baseline).finding("note" if in_baseline == in_candidate else "inconclusive")
    return FormatAsExpected().finding("pass")


def _faults_of(arm: ArmLaunch) -> list[_FormatFault]:
    return [
        fault
        for name, exchange in arm.exchanges.items()
        for fault in _faults_in(name.removesuffix("_stop"), exchange)
    ]


def _faults_in(name: str, exchange: Exchange) -> Iterator[_FormatFault]:
    if exchange.error:
        yield ReplyFailed(name, exchange.error)
        return
    if stops := exchange.request.get("stop"):
        if any(stop in exchange.text() for stop in stops):
            yield ContentFault(name, "past_stop")
        return
    for field in ("id", "object", "model"):
        if not all(field in reply for reply in exchange.replies):
            yield FieldMissing(name, field)
    if not exchange.text(("content", "reasoning", "reasoning_content")):
        yield ContentFault(name, "no_text")
    finishes = [choice["finish_reason"] for choice in exchange.choices() if choice.get("finish_reason")]
    if finishes not in (["stop"], ["length"]):
        yield OddFinishes(name, finishes)
    usages = [reply["usage"] for reply in exchange.replies if isinstance(reply.get("usage"), dict)]
    tokens = usages[-1].get("completion_tokens") if usages else None
    if not isinstance(tokens, int):
        yield ContentFault(name, "no_usage")
    elif tokens > exchange.max_tokens:
        yield ContentFault(name, "past_max_tokens")
