"""tune.json: what to deploy and where it holds, as a pure function of a tuning's folder."""

from typing import Literal, Self

import msgspec

from paircard.evidence import CONFIRM, HEADER, METHOD, SEARCH, Evidence, Folder
from paircard.plan import SPECULATION, Cell, Change, PairStudy
from paircard.result import Analysis
from paircard.tuning.by_load import LoadLength, choice, lengths_by_load
from paircard.tuning.model import Outlook, outlooks
from paircard.tuning.setting import Setting
from paircard.tuning.trials import Trials
from paircard.verdict import Card, CellResult
from paircard_servers import Hardware

WINNER = "winner.toml"
TRIALS = "trials.json"
TUNING = "tune.json"
_Outcome = Literal["deploy", "off", "inconclusive"]


class Confirmed(msgspec.Struct, frozen=True):
    """One cell of the winner's own pair run."""

    workload: str
    concurrency: int | None
    rate: float | None
    verdict: str
    # The value, and its lower and upper bounds.
    latency_speedup: list[float | None]
    decisive: bool = True

    @classmethod
    def of(cls, cell: CellResult, card: Card) -> Self:
        speedup = cell.latency_speedup
        decisive = cell.decisive or cell in card.past_gain  # A winner holds only up to the end of its gain.
        return cls(*Cell.of(cell), cell.verdict, [speedup.value, speedup.low, speedup.high], decisive)


class Tuning(msgspec.Struct, frozen=True):
    # "off": nothing pays. "inconclusive": nothing was shown to, so the baseline stays too.
    outcome: _Outcome
    simulated: bool
    model: str
    hardware: Hardware
    winner: Setting | None
    command: str | None
    # The loads at which the confirmation accepted every decisive workload.
    holds_at: list[str]
    confirmation: list[Confirmed]
    settings: list[Outlook]
    # The best draft length that the search measured at each load, for the winner's method and draft.
    by_load: list[LoadLength]
    # How many requests the search and the confirmation sent.
    requests: int
    # How many one baseline and every setting would take at the plan's least rounds.
    grid_requests: int
    evidence_sha256: str
    method: int
    # The baseline's speculation, if it has any, and what else every setting changes.
    baseline: Setting | None = None
    other_changes: list[Change] = []

    @classmethod
    def of(cls, folder: Folder) -> Self:
        search = folder.within(SEARCH)
        confirm = folder.within(CONFIRM)
        evidence = search.evidence()
        study = evidence.pair
        trials = search.json(TRIALS, Trials)
        settings = outlooks(evidence, trials)
        chosen = choice(settings, trials.schedule)
        card = None
        requests_sent = _requests_sent(evidence)
        if chosen and confirm.has(HEADER):
            card = Analysis.saved(confirm).card
            requests_sent += _requests_sent(confirm.evidence())
        accepted_levels = _accepted_levels(card) if card else set()
        # The confirmation plays other stretches of a log than the search did, and so has a rate of its own.
        all_levels = dict.fromkeys(Cell.of(cell).level for cell in card.cells) if card else {}
        refused_settings = sum(trial.launch is None for trial in trials.trials)
        return cls(
            outcome="deploy" if accepted_levels else _outcome_without_gain(settings, chosen, card),
            simulated=evidence.simulated,
            model=study.candidate.model,
            hardware=evidence.hardware,
            winner=chosen.speculation if chosen else None,
            command=card.deploy_command if card and accepted_levels else None,
            holds_at=[level for level in all_levels if level in accepted_levels],
            confirmation=[Confirmed.of(cell, card) for cell in card.cells] if card else [],
            settings=settings,
            by_load=lengths_by_load(study, settings),
            requests=requests_sent,
            grid_requests=_least_requests_of_an_arm(study) * (1 + len(settings) - refused_settings),
            evidence_sha256=search.evidence_sha256(),
            method=METHOD,
            baseline=study.baseline.speculation if study.baseline.speculates else None,
            other_changes=[change for change in study.changes if change.setting != SPECULATION],
        )


def _requests_sent(evidence: Evidence) -> int:
    return sum(map(len, evidence.records.values()))


def _least_requests_of_an_arm(study: PairStudy) -> int:
    traffic = study.traffic
    per_round = sum(traffic.with_padding(cell, traffic.requests_per_round(cell)) for cell in traffic.cells)
    return sum(traffic.warm_ups(traffic.cells).values()) + traffic.load.rounds * per_round


def _outcome_without_gain(settings: list[Outlook], chosen: Outlook | None, card: Card | None) -> _Outcome:
    statuses = {outlook.status for outlook in settings}
    search_is_complete = "measured" in statuses and "not_tried" not in statuses
    is_refuted = chosen is None or (card is not None and card.verdict == "reject")
    return "off" if search_is_complete and is_refuted else "inconclusive"


def _accepted_levels(card: Card) -> set[str]:
    """Loads count from the lightest up to the first that fails, so trying several costs no error."""
    if card.verdict != "accept" and not card.pays_up_to:
        return set()
    cells = [cell for cell in card.cells if cell.decisive or cell in card.past_gain]
    decisive = [Cell.of(cell) for cell in cells]
    failed = [Cell.of(cell) for cell in cells if cell.verdict != "accept"]
    return {
        cell.level
        for cell in decisive
        if all(cell.size < other.size for other in failed if bool(other.rate) == bool(cell.rate))
    }
