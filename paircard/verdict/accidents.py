"""An accident costs one round, which is played again and disclosed. The same one twice is a fault."""

from collections.abc import Collection, Iterator

from paircard.evidence import Accident, Evidence, Finding, Played, SetAside, finding_of
from paircard.figures import ARMS, CellData, client_was_bound
from paircard.verdict.speed import Judge


def new_accidents(evidence: Evidence, rounds: Collection[int]) -> list[SetAside]:
    """Those in the timed loads of these rounds, of a kind that the arm has not been forgiven yet."""
    forgiven, found = {(entry.place.arm, entry.cause) for entry in evidence.entries(SetAside)}, []
    for played in evidence.entries(Played):
        place = played.place
        if place.phase == "timed" and place.round in rounds and place.arm in ARMS:
            for cause in _accidents(evidence, played):
                if (place.arm, cause) not in forgiven:
                    forgiven.add((place.arm, cause))
                    found.append(SetAside(place, cause))
    return found


def _accidents(evidence: Evidence, played: Played) -> Iterator[Accident]:
    load = evidence.load_at(played.place, played)
    if played.timing.lost_workers:
        yield "worker_lost"
    if any(record.error for record in load.all_records) and not evidence.plan_sets("max_error_rate"):
        yield "errors"
    if client_was_bound(load):
        yield "client_bound"
    others = (other for other in evidence.entries(Played) if other.place.arm == played.place.arm)
    if played.counter_rises is None and any(other.counter_rises is not None for other in others):
        yield "counters"


def accidents_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    for entry in data.evidence.entries(SetAside):
        if entry.place.cell == data.cell:
            yield accident_finding(entry)


def accident_finding(entry: SetAside) -> Finding:
    return finding_of("note", "round_replayed", accident={"case": entry.cause, "arm": entry.place.arm})
