"""The commands that lead to a pair's card: `init`, `check`, `run`, `tune` and `demo`."""

import itertools
import sys
from pathlib import Path
from typing import Any

import click

from paircard.cli.ending import EXIT_CODES, REJECTED, SafeCommand, say, show
from paircard.cli.options import OUT, PATH, hardware_options, worker_options
from paircard.cli.outputs import Outputs, with_outputs

_PLAN = click.argument("plan", type=PATH)


@click.command(cls=SafeCommand)
@click.option("--out", type=PATH, help="A new or empty folder.  [default: paircard-demo, numbered if taken]")
def demo(out: Path | None) -> None:
    """Run the whole protocol on a SIMULATED pair, with no GPU."""
    from paircard.measure import demo
    from paircard.progress import progress_on_stderr

    names = itertools.chain(["paircard-demo"], (f"paircard-demo-{number}" for number in itertools.count(2)))
    out = out or next(path for path in map(Path, names) if not path.exists())
    with progress_on_stderr("SIMULATED: ") as progress:
        result = demo(out, progress)
    show(result, out)


@click.command(cls=SafeCommand)
@click.argument("path", type=PATH, default="plan.toml")
@click.option(
    "--from", "source", metavar="FILE", type=PATH,
    help="How you serve today: a command, a script, a Kubernetes, Helm or Compose file; - is standard input.",
)  # fmt: skip
@click.option("--to", metavar="FILE", type=PATH, help="The deployment to judge against that of --from.")
@click.option("--service", metavar="NAME", help="Which of a file's servers: its name, line or model.")
@click.option("--to-service", metavar="NAME", help="The same for --to.  [default: that of --service]")
def init(
    path: Path, source: Path | None, to: Path | None, service: str | None, to_service: str | None
) -> None:
    """Write a commented plan to PATH."""
    from paircard.preflight import plan_from, template
    from paircard_loadgen import InputError

    if not source and (to or service or to_service):
        raise InputError("--to, --service and --to-service need --from, the deployment that runs today.")
    if to_service and not to:
        to = source
    text, notes = plan_from(source, service, to, to_service) if source else (template(), [])
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a new file.") from None
    for note in notes:
        say(note)
    step = (
        f"Next: paircard check {path}"
        if source
        else f"Name your models in it, then: paircard run {path} --out DIR"
    )
    say(f"Wrote {path}. {step}")


@click.command(cls=SafeCommand)
@_PLAN
def check(plan: Path) -> None:
    """Check a pair with no GPU and no weights."""
    from paircard.measure import check_plan
    from paircard.progress import progress_on_stderr

    with progress_on_stderr() as progress:
        checked, forecast = check_plan(plan, progress)
    for role, pin in checked.pins.items():
        if pin.files:
            say(f"{role}: {pin.model}" + (f" at {pin.revision}" if pin.revision else ""))
            say("\n".join(f"  {digest[:16]}  {name}" for name, digest in pin.files.items()))
    for finding in checked.findings:
        say(f"{finding.status:<6} {finding.code}: {finding.message} {finding.remedy or ''}".rstrip())
    if forecast is None:
        say("This pair cannot run as planned.")
        sys.exit(REJECTED)
    say(f"{forecast}\nNo fault found. `paircard run` measures its speed.")


@click.command(cls=SafeCommand)
@_PLAN
@OUT
@click.option("--resume", is_flag=True, help="Continue the run in --out, also to a higher load.max_rounds.")
@click.option(
    "--time-budget", type=float, metavar="SECONDS", help="Begin no further round that would end later."
)
@worker_options
@hardware_options
@with_outputs
def run(plan: Path, out: Path, outputs: Outputs, **flags: Any) -> None:
    """Launch or attach to a pair, measure it, and write its card."""
    from paircard import measure
    from paircard.progress import progress_on_stderr

    with progress_on_stderr() as progress:
        result = measure.run(progress, plan, out, **flags)
    outputs.show(result, out)
    assert result.card is not None
    sys.exit(EXIT_CODES[result.card.verdict])


@click.command(cls=SafeCommand)
@_PLAN
@OUT
@click.option("--resume", is_flag=True, help="Continue the tuning in --out.")
@click.option(
    "--time-budget", type=float, metavar="SECONDS", help="The time for the search and the confirmation."
)
@worker_options
@with_outputs
def tune(plan: Path, out: Path, outputs: Outputs, **flags: Any) -> None:
    """Search methods and draft lengths, then confirm the winner on fresh prompts."""
    from paircard import measure
    from paircard.progress import progress_on_stderr

    with progress_on_stderr() as progress:
        result = measure.tune(progress, plan, out, **flags)
    outputs.show(result, out)
    sys.exit(EXIT_CODES[result.tuning.outcome])
