"""An accident costs one round, which is played again and disclosed. The same one twice is a fault."""

from collections.abc import Collection, Iterator

import msgspec

from paircard.evidence import Accident, Evidence, Facts, Finding, Played, SetAside, Status, Wording
from paircard.figures import ARMS, CellData, client_was_bound
from paircard.verdict.speed import Judge


class ArmAccident(msgspec.Struct):
    case: Accident
    arm: str

    def clause(self) -> str:
        match self.case:
            case "errors":
                return f"requests to the {self.arm} failed"
            case "worker_lost":
                return f"the client lost a worker while it loaded the {self.arm}"
            case "counters":
                return f"the {self.arm}'s counters could not be read"
            case "client_bound":
                return f"the client held up the {self.arm}"


class RoundReplayed(Facts):
    code = "round_replayed"
    worth_knowing = True
    accident: ArmAccident

    def wording(self, status: Status) -> Wording:
        return Wording(f"In one round {self.accident.clause()}, so another takes its place.")


def new_accidents(evidence: Evidence, rounds: Collection[int]) -> list[SetAside]:
    """The accidents in the timed loads of these rounds, of a kind that the arm has not been forgiven yet."""
    forgiven = {(entry.place.arm, entry.cause) for entry in evidence.entries(SetAside)}
    accidents = []
    for played in evidence.entries(Played):
        place = played.place
        if place.phase != "timed" or place.round not in rounds or place.arm not in ARMS:
            continue
        for cause in _accidents_in(evidence, played):
            if (place.arm, cause) not in forgiven:
                forgiven.add((place.arm, cause))
                accidents.append(SetAside(place, cause))
    return accidents


def _accidents_in(evidence: Evidence, played: Played) -> Iterator[Accident]:
    load = evidence.load_at(played.place, played)
    if played.timing.lost_workers:
        yield "worker_lost"
    if any(record.error for record in load.all_records) and not evidence.plan_sets("max_error_rate"):
        yield "errors"
    if client_was_bound(load):
        yield "client_bound"
    same_arm = (other for other in evidence.entries(Played) if other.place.arm == played.place.arm)
    if played.counter_rises is None and any(other.counter_rises is not None for other in same_arm):
        yield "counters"


def accidents_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    for entry in data.evidence.entries(SetAside):
        if entry.place.cell == data.cell:
            yield accident_finding(entry)


def accident_finding(entry: SetAside) -> Finding:
    return RoundReplayed(ArmAccident(entry.cause, entry.place.arm)).finding("note")
