"""The command line. Each command imports what it needs, so that --help answers at once."""

import itertools
import sys
from pathlib import Path
from typing import Any

import click

from paircard import __version__
from paircard.cli.bench import bench, calibrate
from paircard.cli.compare import compare
from paircard.cli.support import (
    DONE,
    OUT,
    PATH,
    POSITIVE,
    REJECTED,
    SHARE,
    VERDICT_EXITS,
    Commands,
    Finite,
    hardware_options,
    show,
    worker_options,
)
from paircard.cli.tune import show_tuning, tune
from paircard.report import plain
from paircard_loadgen import InputError
from paircard_servers import Behaviour


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="paircard")
def main() -> None:
    """Find out whether speculative decoding makes your LLM service faster.

    Exit codes: 0 accepted or done, 1 rejected or a fault found, 2 bad input, 3 inconclusive,
    4 could not measure, 130 interrupted.
    """


for _command in (bench, calibrate, compare):
    main.add_command(_command)


@main.command()
@click.option("--out", type=PATH, help="A new or empty folder.  [default: paircard-demo, numbered if taken]")
def demo(out: Path | None) -> None:
    """Run the whole protocol on a SIMULATED pair, with no GPU."""
    from paircard.measure import demo
    from paircard.report import Progress

    names = (Path("paircard-demo" + (f"-{number}" if number > 1 else "")) for number in itertools.count(1))
    out = out or next(path for path in names if not path.exists())
    with Progress("SIMULATED: ") as progress:
        result = demo(out, progress)
    show(result, out)


@main.command()
@click.argument("path", type=PATH, default="plan.toml")
def init(path: Path) -> None:
    """Write a commented plan to PATH."""
    try:
        with path.open("xb") as file:
            file.write((Path(__file__).parents[1] / "plan" / "template.toml").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name a new file.") from None
    click.echo(f"Wrote {path}. Name your models in it, then: paircard run {path} --out DIR")


@main.command()
@click.argument("plan_path", metavar="PLAN", type=PATH)
def check(plan_path: Path) -> None:
    """Check a pair with no GPU and no weights."""
    from paircard.plan import located, read_plan
    from paircard.preflight import check

    plan, source = read_plan(plan_path)
    with located(plan_path, source):
        checked = check(plan, plan_path.parent)
    for role, pin in checked.pins.items():
        if pin.files:
            click.echo(plain(f"{role}: {pin.model} at {pin.revision or 'its folder'}"))
            click.echo("\n".join(f"  {digest[:16]}  {name}" for name, digest in pin.files.items()))
    for finding in checked.findings:
        click.echo(
            plain(f"{finding.status:<6} {finding.code}: {finding.message} {finding.remedy or ''}").rstrip()
        )
    refused = any(finding.blocks for finding in checked.findings)
    click.echo(
        "This pair cannot run as planned."
        if refused
        else "No fault found. `paircard run` measures its speed."
    )
    sys.exit(REJECTED if refused else DONE)


@main.command()
@click.argument("plan_path", metavar="PLAN", type=PATH)
@OUT
@click.option("--resume", is_flag=True, help="Continue the run in --out, as a new launch.")
@click.option(
    "--time-budget", type=POSITIVE, metavar="SECONDS", help="Begin no further round that would end later."
)
@worker_options
@hardware_options
def run(plan_path: Path, out: Path, resume: bool, time_budget: float | None, **flags: Any) -> None:
    """Launch or attach to a pair, measure it, and write its card."""
    from paircard.evidence import Declared
    from paircard.measure import RunOptions, run_pair
    from paircard.report import Progress
    from paircard_loadgen import fleet

    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        options = RunOptions(resume, time_budget, workers, Declared(flags["label"], flags["gpus"]))
        result = run_pair(plan_path, out, progress, options)
    show(result, out)
    assert result.card is not None
    sys.exit(VERDICT_EXITS[result.card.verdict])


main.add_command(tune)


@main.command()
@click.argument("path", metavar="DIR", type=PATH)
def report(path: Path) -> None:
    """Render a result again, or close one whose run was killed."""
    from paircard.evidence import locked
    from paircard.result import report
    from paircard.tuning import report_tuning

    with locked(path) as folder:
        if folder.is_tuning:
            show_tuning(report_tuning(folder))
        else:
            show(report(folder), path)


@main.command()
@click.argument("path", metavar="DIR", type=PATH)
def verify(path: Path) -> None:
    """Check a result's hashes and recompute it from its raw records."""
    from paircard.evidence import Folder
    from paircard.result import verify
    from paircard.tuning import Tuning, verify_tuning

    folder = Folder(path)
    result, faults = verify_tuning(folder) if folder.is_tuning else verify(folder)
    if faults or result is None:
        more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
        click.echo(plain("\n- ".join([f"{path} does not verify:", *faults[:20], *more])))
        sys.exit(REJECTED)
    if isinstance(result, Tuning):
        click.echo(f"{path} verifies: {'SIMULATED, ' if result.simulated else ''}tuning, {result.outcome}.")
        return
    what = f"verdict {result.card.verdict}" if result.card else "bench"
    click.echo(f"{path} verifies: {'SIMULATED, ' if result.summary.simulated else ''}{what}.")
    for name, data in result.renderings().items():
        if folder.has(name) and folder.read(name) != data:
            click.echo(f"But {name} is not what this version renders from it. `paircard report` renews it.")


@main.command()
@click.argument("path", metavar="DIR", type=PATH)
def pack(path: Path) -> None:
    """Compress a result's records in place. Every command still reads it."""
    from paircard.evidence import locked
    from paircard.result import pack
    from paircard.tuning import pack_tuning

    with locked(path) as folder:
        (pack_tuning if folder.is_tuning else pack)(folder)
    click.echo(f"Packed {path}.")


@main.command()
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option("--model", default=Behaviour.model)
@click.option("--ttft-ms", type=Finite(0), default=Behaviour.ttft_ms)
@click.option(
    "--step-ms", type=Finite(0), default=Behaviour.step_ms, help="One decoding step of one request."
)
@click.option(
    "--batch-cost", type=Finite(0), default=Behaviour.batch_cost, help="Of each further token, in steps."
)
@click.option(
    "--draft-tokens", type=click.IntRange(0), default=Behaviour.draft_tokens, help="0: no speculation."
)
@click.option(
    "--draft-cost", type=Finite(0), default=Behaviour.draft_cost, help="Of one draft token, in steps."
)
@click.option("--acceptance", type=SHARE, default=Behaviour.acceptance, help="Of each draft token in turn.")
@click.option("--open-acceptance", type=SHARE, help="The same for one-line prompts, such as those of `long`.")
def simulate(host: str, port: int, **behaviour: Any) -> None:
    """Serve a SIMULATED engine with vLLM's streams and counters."""
    from paircard_loadgen import run_async
    from paircard_servers import SimulatedEngine, Simulator, listen

    async def serve() -> None:
        try:
            server = await listen(Simulator(SimulatedEngine(Behaviour(**behaviour))).respond, host, port)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            ) from None
        click.echo(f"SIMULATED engine at http://{host}:{server.sockets[0].getsockname()[1]}")
        await server.serve_forever()

    run_async(serve())
