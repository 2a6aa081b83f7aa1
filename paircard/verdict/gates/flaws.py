"""Gates on what a server said of its replies that did not fit what arrived, and on what it was not sent."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from paircard.evidence import Evidence, Facts, Finding, Status, Wording
from paircard.figures import CellData
from paircard.verdict.speed import Judge
from paircard_loadgen import Flaw


class ReplyFlaw(msgspec.Struct):
    case: Flaw

    def predicate(self) -> str:
        """What the replies with this flaw did."""
        match self.case:
            case "burst":
                return "came in one burst, as from a gateway that buffers, so their TPOT is unknown"
            case "empty":
                return "were empty, so they have no times and only add to the requests/s"
            case "ended_early":
                return (
                    "stopped before max_tokens in spite of ignore_eos, so they are shorter and quicker than "
                    "was asked"
                )
            case "miscounted":
                return (
                    "had more chunks than the server counted tokens, so one of the two is off; a count that "
                    "cannot be right is dropped"
                )
            case "prompt_cut":
                return (
                    "counted fewer prompt tokens than the prompt has words, so the server may have cut it "
                    "short"
                )
            case "unshown":
                return (
                    "counted far more tokens than their text can hold, so their TPOT is unknown and their "
                    "tokens/s unproven"
                )


class FlawedReplies(Facts):
    code = "reply_flaws"
    worth_knowing = True
    flaw: ReplyFlaw
    baseline: int
    candidate: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.baseline} replies of the baseline and {self.candidate} of the candidate "
            f"{self.flaw.predicate()}.",
            None if status == "note" else "Give both servers the same context length.",
        )


def flaws_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    baseline = Counter(flaw for record in data.records("baseline") for flaw in record.flaws)
    candidate = Counter(flaw for record in data.records("candidate") for flaw in record.flaws)
    for flaw in sorted(baseline | candidate):
        # A candidate that reads less of the prompts than the baseline has less to do.
        is_unfair = flaw == "prompt_cut" and candidate[flaw] > baseline[flaw] and judge.wins(data.rounds)
        facts = FlawedReplies(ReplyFlaw(flaw), baseline[flaw], candidate[flaw])
        yield facts.finding("inconclusive" if is_unfair else "note")


class SilentReplies(Facts):
    code = "silent_replies"
    worth_knowing = True
    baseline: int
    candidate: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.baseline} replies of the baseline and {self.candidate} of the candidate had tokens and "
            "no text. They count to their end, and have no TTFT.",
            "A parser may hold back a tool call that max_tokens cut short.",
        )


def silence_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    baseline = sum(record.silent for record in data.records("baseline"))
    candidate = sum(record.silent for record in data.records("candidate"))
    if baseline or candidate:
        yield SilentReplies(baseline, candidate).finding("note")


class FieldsOmitted(Facts):
    code = "fields_omitted"
    worth_knowing = True
    fields: list[str]

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"A server refuses requests that hold {' or '.join(self.fields)}, so none did, and its own "
            "default applies."
        )


def omitted_fields_gate(evidence: Evidence) -> Iterator[Finding]:
    fields = {name for arm in evidence.arms for name in arm.ready.settings.capabilities.omitted}
    if fields:
        yield FieldsOmitted(sorted(fields)).finding("note")


class AdaptersAsked(Facts):
    code = "adapters"
    worth_knowing = True
    adapters: list[str]

    def wording(self, status: Status) -> Wording:
        return Wording(f"LoRA adapters that answered in both arms: {', '.join(self.adapters)}.")


class RowsToServedModel(Facts):
    code = "adapters"
    worth_knowing = True
    rows: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.rows} rows name a model that the servers list as no LoRA adapter, so they went to each "
            "arm's served model.",
            "If that is not a gateway's name for it, load the adapter in both arms.",
        )


def adapters_gate(evidence: Evidence) -> Iterator[Finding]:
    ready = [launch.ready for launch in evidence.launches_of("candidate")]
    adapters = {
        name for launch in ready for name in launch.settings.adapters if name != launch.settings.model
    }
    if adapters:
        yield AdaptersAsked(sorted(adapters)).finding("note")
    if rows := max((launch.rows_of_unknown_models for launch in ready), default=0):
        yield RowsToServedModel(rows).finding("note")
