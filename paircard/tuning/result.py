"""tune.json: what to deploy and where it holds, as a pure function of a tuning's folder."""

import json
import shlex
from itertools import takewhile
from typing import Any, Literal, Self

import msgspec

from paircard.evidence import CONFIRM, FORMAT, HEADER, MANIFEST, SEARCH, Folder, write_file, write_json
from paircard.plan import Cell, Plan
from paircard.report import to_html, to_markdown
from paircard.result import Analysis, Manifest, compress, first_difference, hash_faults, seal, verify
from paircard.tuning.model import Outlook, Trial, outlooks, winner
from paircard.tuning.plan import LENGTH, Setting
from paircard.verdict import Card
from paircard_loadgen import InputError
from paircard_servers import Hardware, option

WINNER, TRIALS, TUNING = "winner.toml", "trials.json", "tune.json"


class Trials(msgspec.Struct, frozen=True):
    settings: list[Setting]
    trials: list[Trial]


class Confirmed(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    verdict: str
    latency_speedup: list[float | None]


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
    # All that were sent; and what one baseline and every setting would take at the plan's least rounds.
    requests: int
    grid_requests: int
    evidence_sha256: str

    @classmethod
    def of(cls, folder: Folder) -> Self:
        search, confirm = folder.within(SEARCH), folder.within(CONFIRM)
        evidence, trials = search.evidence(), search.json(TRIALS, Trials)
        found, plan = outlooks(evidence, trials.settings, trials.trials), evidence.plan
        best, card, sent = winner(found), None, sum(map(len, evidence.records.values()))
        if best and confirm.has(HEADER):
            card = Analysis.of(confirm).card
            sent += sum(map(len, confirm.evidence().records.values()))
        holds = _holds(card, best.levels) if card and best else []
        statuses = {outlook.status for outlook in found}
        searched = "measured" in statuses and "not_tried" not in statuses
        refuted = best is None or (card is not None and _refuted(card, best.levels))
        per_arm = sum(
            plan.warm_up_requests(c) + plan.load.rounds * plan.requests_per_round(c) for c in plan.cells
        )
        runnable = len(found) - sum(trial.launch is None for trial in trials.trials)
        return cls(
            outcome="deploy" if holds else "off" if searched and refuted else "inconclusive",
            simulated=evidence.simulated,
            model=plan.target.model,
            hardware=evidence.hardware,
            winner=best.speculation if best else None,
            command=_command(plan, card) if card and holds else None,
            holds_at=list(dict.fromkeys(cell.level for cell in plan.cells if cell.level in holds)),
            confirmation=[
                Confirmed(*Cell.of(cell), cell.verdict, list(msgspec.structs.astuple(cell.latency_speedup)))
                for cell in (card.cells if card else [])
            ],
            settings=found,
            requests=sent,
            grid_requests=per_arm * (runnable + 1),
            evidence_sha256=search.evidence_sha256(),
        )


def _verdicts(card: Card, level: str) -> set[str]:
    return {cell.verdict for cell in card.cells if cell.decisive and Cell.of(cell).level == level}


def _holds(card: Card, levels: list[str]) -> list[str]:
    """In the order that the search fixed, up to the first that fails: so trying several costs no error."""
    return list(takewhile(lambda level: _verdicts(card, level) == {"accept"}, levels))


def _refuted(card: Card, levels: list[str]) -> bool:
    return all("reject" in _verdicts(card, level) for level in levels)


def _command(plan: Plan, card: Card) -> str:
    speculation = dict(card.speculation)
    if card.draft and card.draft.revision:
        speculation["revision"] = card.draft.revision
    flags = ["--revision", card.target.revision] if card.target.revision else []
    flags += (
        ["--generation-config", "vllm"] if option(card.engine_args, "--generation-config") is None else []
    )
    flags += [*card.engine_args, "--speculative-config", json.dumps(speculation)]
    variables = [f"{name}={shlex.quote(value)}" for name, value in plan.engine.env.items()]
    return " ".join([*variables, shlex.join(["vllm", "serve", card.target.model, *flags])])


def describe(setting: Setting) -> str:
    rest = [
        str(value) if key in ("method", "model") else f"{key}={json.dumps(value)}"
        for key, value in setting.items()
        if key != LENGTH
    ]
    return f"{' '.join(rest)}, {setting[LENGTH]} tokens"


def render_tuning(folder: Folder, tuning: Tuning) -> None:
    from paircard.tuning.report import tuning_document

    document = tuning_document(tuning)
    write_file(folder.path / "tune.md", to_markdown(document).encode())
    write_file(folder.path / "report.html", to_html(document).encode())


def seal_tuning(folder: Folder) -> Tuning:
    if (confirm := folder.within(CONFIRM)).has(HEADER) and not confirm.has(MANIFEST):
        seal(confirm)
    tuning = Tuning.of(folder)
    write_json(folder.path / TUNING, tuning)
    render_tuning(folder, tuning)
    write_json(folder.path / MANIFEST, Manifest.of(folder))
    return tuning


def verify_tuning(folder: Folder) -> tuple[Tuning | None, list[str]]:
    if not folder.has(MANIFEST):
        return None, [f"There is no {MANIFEST}: the run is still going or was killed. `report` closes it."]
    faults = list(hash_faults(folder))
    if (confirm := folder.within(CONFIRM)).has(HEADER):
        faults += [f"{CONFIRM}: {fault}" for fault in verify(confirm)[1]]
    if faults:
        return None, faults
    tuning = Tuning.of(folder)
    due = {"format": FORMAT} | msgspec.json.decode(msgspec.json.encode(tuning))
    if change := first_difference(folder.json(TUNING, dict[str, Any]), due):
        return None, [f"{TUNING} differs from what the records give: {change}."]
    return tuning, []


def _intact(folder: Folder) -> Tuning:
    tuning, faults = verify_tuning(folder)
    if tuning is None:
        raise InputError(
            f"{folder.path} does not verify, so it is left alone. {faults[0]} Restore it from a copy."
        )
    return tuning


def report_tuning(folder: Folder) -> Tuning:
    if not folder.has(MANIFEST):
        return seal_tuning(folder)
    render_tuning(folder, tuning := _intact(folder))
    return tuning


def pack_tuning(folder: Folder) -> None:
    _intact(folder)
    compress(folder.within(SEARCH))
    if (confirm := folder.within(CONFIRM)).has(HEADER):
        compress(confirm)
        write_json(confirm.path / MANIFEST, Manifest.of(confirm))
    write_json(folder.path / MANIFEST, Manifest.of(folder))
