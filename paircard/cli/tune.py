"""The `tune` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paircard.cli.support import DONE, INCONCLUSIVE, OUT, PATH, POSITIVE, REJECTED, worker_options
from paircard.report import Document, plain, to_terminal

if TYPE_CHECKING:
    from paircard.tuning import Tuning

_EXITS = {"deploy": DONE, "off": REJECTED, "inconclusive": INCONCLUSIVE}


def show_tuning(tuning: "Tuning") -> None:
    from paircard.tuning import tuning_document

    document = tuning_document(tuning)
    to_terminal(Document(document.title, document.blocks[: -1 if tuning.command else None]))
    if tuning.command:  # On one line, to be copied.
        click.echo(plain(tuning.command))


@click.command()
@click.argument("plan_path", metavar="PLAN", type=PATH)
@OUT
@click.option("--time-budget", type=POSITIVE, metavar="SECONDS", help="For the search and the confirmation.")
@worker_options
def tune(plan_path: Path, out: Path, time_budget: float | None, **flags: Any) -> None:
    """Search methods and draft lengths, then confirm the winner on fresh prompts."""
    from paircard.measure import RunOptions
    from paircard.report import Progress
    from paircard.tuning import tune
    from paircard_loadgen import fleet

    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        tuning = tune(plan_path, out, progress, RunOptions(budget_s=time_budget, fleet=workers))
    show_tuning(tuning)
    sys.exit(_EXITS[tuning.outcome])
