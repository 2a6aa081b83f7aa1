"""tune.json: what to deploy and where it holds, as a pure function of a tuning's folder."""

import json
from typing import Literal, Self

import msgspec

from paircard.evidence import CONFIRM, HEADER, METHOD, SEARCH, Folder
from paircard.plan import Cell
from paircard.result import Analysis
from paircard.tuning.by_load import LoadLength, choice, lengths_by_load
from paircard.tuning.model import Outlook, Trials, outlooks
from paircard.tuning.setting import Setting
from paircard.verdict import Card, CellResult
from paircard_servers import DRAFT_LENGTH, SCHEDULE, Hardware, draft_length

WINNER, TRIALS, TUNING = "winner.toml", "trials.json", "tune.json"


class Confirmed(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    verdict: str
    # Its value, and its lower and upper bounds.
    latency_speedup: list[float | None]
    decisive: bool = True

    @classmethod
    def of(cls, cell: CellResult) -> Self:
        speedup = cell.latency_speedup
        return cls(*Cell.of(cell), cell.verdict, [speedup.value, speedup.low, speedup.high], cell.decisive)


class Tuning(msgspec.Struct, frozen=True):
    # "off": nothing pays. "inconclusive": nothing was shown to, so speculation stays off too.
    outcome: Literal["deploy", "off", "inconclusive"]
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
    # All that were sent; and what one baseline and every setting would take at the plan's least rounds.
    requests: int
    grid_requests: int
    evidence_sha256: str
    method: int

    @classmethod
    def of(cls, folder: Folder) -> Self:
        search, confirm = folder.within(SEARCH), folder.within(CONFIRM)
        evidence, trials = search.evidence(), search.json(TRIALS, Trials)
        found, study = outlooks(evidence, trials), evidence.pair
        best, card, sent = choice(found, trials.schedule), None, sum(map(len, evidence.records.values()))
        if best and confirm.has(HEADER):
            card = Analysis.saved(confirm).card
            sent += sum(map(len, confirm.evidence().records.values()))
        holds = _holds(card) if card else []
        statuses = {outlook.status for outlook in found}
        searched = "measured" in statuses and "not_tried" not in statuses
        refuted = best is None or (card is not None and card.verdict == "reject")
        per_arm = sum(
            study.traffic.warm_up_requests(c)
            + study.traffic.load.rounds * study.traffic.with_padding(c, study.traffic.requests_per_round(c))
            for c in study.traffic.cells
        )
        runnable = len(found) - sum(trial.launch is None for trial in trials.trials)
        return cls(
            outcome="deploy" if holds else "off" if searched and refuted else "inconclusive",
            simulated=evidence.simulated,
            model=study.candidate.model,
            hardware=evidence.hardware,
            winner=best.speculation if best else None,
            command=card.deploy_command if card and holds else None,
            holds_at=list(dict.fromkeys(cell.level for cell in study.traffic.cells if cell.level in holds)),
            confirmation=[Confirmed.of(cell) for cell in (card.cells if card else [])],
            settings=found,
            by_load=lengths_by_load(study, found),
            requests=sent,
            grid_requests=per_arm * (runnable + 1),
            evidence_sha256=search.evidence_sha256(),
            method=METHOD,
        )


def _holds(card: Card) -> list[str]:
    """Loads count from the lightest up to the first that fails, so trying several costs no error."""
    if card.verdict != "accept" and not card.pays_up_to:
        return []
    decisive = [(Cell.of(cell), cell.verdict) for cell in card.cells if cell.decisive]
    failed = [cell for cell, verdict in decisive if verdict != "accept"]
    return [
        cell.level
        for cell, _ in decisive
        if all(cell.size < other.size for other in failed if bool(other.rate) == bool(cell.rate))
    ]


def describe(setting: Setting) -> str:
    rest = [
        str(value) if key in ("method", "model") else f"{key}={json.dumps(value)}"
        for key, value in setting.items()
        if key not in (DRAFT_LENGTH, SCHEDULE)
    ]
    ranges = sorted(setting.get(SCHEDULE) or [[1, 1, setting[DRAFT_LENGTH]]])
    later = [f"{draft_length(setting, first) or 'none'} from {first} requests on" for first, *_ in ranges[1:]]
    return ", ".join([" ".join(rest), f"{draft_length(setting, 1)} tokens", *later])
