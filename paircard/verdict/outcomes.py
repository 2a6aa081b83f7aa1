"""How a run ended: accepted, or stopped before its cells were decided."""

from paircard.evidence import Evidence, Facts, Finding, Status, Wording
from paircard.verdict.phrases import RESUME


class Accepted(Facts):
    code = "accepted"

    def wording(self, status: Status) -> Wording:
        return Wording("Every decisive cell passed every gate and criterion.")


class TimeBudgetEnded(Facts):
    code = "time_budget"
    category = "ending"
    rounds: int
    minimum: int

    def wording(self, status: Status) -> Wording:
        if status == "note":
            return Wording("The time budget ended while some cells were unclear.", RESUME)
        message = f"The time budget ended after {self.rounds} of at least {self.minimum} rounds."
        return Wording(message, RESUME)


class RunInterrupted(Facts):
    code = "interrupted"
    category = "ending"
    rounds: int

    def wording(self, status: Status) -> Wording:
        return Wording(f"The run was stopped after {self.rounds} whole rounds.", RESUME)


class NotMeasured(Facts):
    code = "not_measured"
    category = "ending"
    error: str | None

    def wording(self, status: Status) -> Wording:
        return Wording(str(self.error), "This says nothing about the pair's speed.")


class NotStarted(NotMeasured):
    code = "not_started"


def why_unfinished(evidence: Evidence, rounds: int, minimum: int) -> Finding | None:
    """Why a run ended while some cells needed more rounds. `rounds` is the fewest that any cell played."""
    stopped = evidence.stopped
    if stopped is None or stopped.outcome == "interrupted":
        return RunInterrupted(rounds).finding("inconclusive")
    if stopped.outcome == "budget":
        return TimeBudgetEnded(rounds, minimum).finding("note" if rounds >= minimum else "inconclusive")
    if stopped.outcome == "failed":
        failure = NotMeasured(stopped.message) if evidence.records else NotStarted(stopped.message)
        return failure.finding("inconclusive")
    return None  # The run did all that the criteria and the method of its time asked for.
