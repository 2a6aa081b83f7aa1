"""What one server can do with a verdict: switch, not switch, or switch up to a load."""

import json
import math
import shlex
from collections.abc import Sequence

import msgspec

from paircard.evidence import Evidence
from paircard.plan import SPECULATION, Cell, PairStudy, flags_in
from paircard.verdict.cell_result import CellResult
from paircard.verdict.reasons import is_about_speed
from paircard_loadgen import without_secrets
from paircard_servers import SCHEDULE, SCHEDULE_PLACEHOLDER


class SwitchPoint(msgspec.Struct, frozen=True):
    """The heaviest load up to which every decisive workload was accepted."""

    # The requests in flight there.
    concurrency: int
    rate: float | None


def switch_point(cells: Sequence[CellResult]) -> SwitchPoint | None:
    """None unless the light loads win and heavier ones do not. A fault at any load rules it out."""
    decisive = [cell for cell in cells if cell.decisive]
    not_accepted = [cell for cell in decisive if cell.verdict != "accept"]
    rejections = [finding for cell in not_accepted for finding in cell.findings if finding.status == "reject"]
    if not not_accepted or not all(map(is_about_speed, rejections)):
        return None

    def is_lighter(cell: CellResult, other: CellResult) -> bool:
        if bool(cell.rate) == bool(other.rate) and Cell.of(cell).size >= Cell.of(other).size:
            return False
        return _in_flight(cell) < _in_flight(other)

    below = [cell for cell in decisive if all(is_lighter(cell, other) for other in not_accepted)]
    if {cell.workload for cell in below} != {cell.workload for cell in decisive}:
        return None
    heaviest = max(below, key=_in_flight)
    return SwitchPoint(int(_in_flight(heaviest)), heaviest.rate)


def _in_flight(cell: CellResult) -> float:
    """Under a rate, Little's law gives rate * latency. An overloaded arm's queue has no bound."""
    if cell.concurrency:
        return cell.concurrency
    if not cell.latency_ms:
        return math.inf
    return math.ceil((cell.rate or 0) * cell.latency_ms["candidate"] / 1e3)


def deploy_command(evidence: Evidence, accepted: bool, point: SwitchPoint | None) -> str | None:
    """What to add to one's own serving command. The rest of it, with its keys and TLS, stays as it is."""
    engine = evidence.engine_of("candidate")
    study = evidence.pair
    words: list[str] = []
    if point and (schedule := _schedule(study, point)):
        ranges = json.dumps(schedule)
        words = [word.replace(SCHEDULE_PLACEHOLDER, ranges) for word in engine.scheduled_deploy_words]
    if accepted and not words and not study.attached:
        changed = {change.setting for change in study.changes}
        flags = [flag for flag in flags_in(study.candidate.args) if changed & {flag.name, "engine"}]
        words = [word for flag in flags for word in flag.words]
        if changed & {SPECULATION, "engine"}:
            words += engine.deploy_words
    return shlex.join(without_secrets(words)) or None


def _schedule(study: PairStudy, point: SwitchPoint) -> list[list[int]] | None:
    """The candidate's draft lengths by batch size up to that load, and the baseline's above it."""
    last = point.concurrency
    length = study.candidate.draft_length(1)
    length_above = study.baseline.draft_length(last + 1)
    # No range may be longer than the candidate's own draft length.
    if not study.changes_only_draft_length or not length or length_above is None or length_above > length:
        return None
    planned = sorted(study.candidate.speculation.get(SCHEDULE) or [[1, last, length]])
    kept = [[first, min(end, last), tokens] for first, end, tokens in planned if first <= last]
    kept[-1][1] = last
    later = [
        list(each) for each in sorted(study.baseline.speculation.get(SCHEDULE) or []) if each[0] > last + 1
    ]
    # The last range also holds above its end.
    end = later[0][0] - 1 if later else last + 1
    return [*kept, [last + 1, end, length_above], *later]
