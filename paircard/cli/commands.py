"""The group of commands, and those that have no file of their own."""

import atexit
import gc
import itertools
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paircard import __version__
from paircard.cli.bench import bench, calibrate
from paircard.cli.compare import compare
from paircard.cli.ending import (
    BAD_INPUT,
    DONE,
    INCONCLUSIVE,
    REJECTED,
    Failure,
    SafeCommand,
    SafeGroup,
    say,
    say_charts,
    show,
)
from paircard.cli.options import (
    CHARTS,
    COUNT,
    OUT,
    PATH,
    POSITIVE,
    SHARE,
    Finite,
    hardware_options,
    worker_options,
)

if TYPE_CHECKING:
    from paircard.evidence import Folder
    from paircard.result import Derived

_FOLDER = click.argument("path", metavar="DIR", type=PATH)
_PLAN = click.argument("plan_path", metavar="PLAN", type=PATH)
_EXITS = {"accept": DONE, "deploy": DONE, "reject": REJECTED, "off": REJECTED, "inconclusive": INCONCLUSIVE}


@click.group(cls=SafeGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="paircard")
def main() -> None:
    """Find out whether speculative decoding makes your LLM service faster.

    Exit codes: 0 accepted or done, 1 rejected or a fault found, 2 bad input, 3 inconclusive,
    4 could not measure, 130 interrupted.
    """
    # Collecting garbage among the libraries as they load, and again at the exit, would slow a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


main.command_class = SafeCommand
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
@click.option(
    "--from", "source", metavar="FILE", type=PATH,
    help="Your serving command, a script that holds it, or the engine's YAML; - is standard input.",
)  # fmt: skip
def init(path: Path, source: Path | None) -> None:
    """Write a commented plan to PATH."""
    from paircard.preflight import plan_from, template

    text, notes = plan_from(source) if source else (template(), [])
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror}. Name a new file.", BAD_INPUT) from None
    for note in notes:
        say(note)
    step = (
        f"Next: paircard check {path}"
        if source
        else f"Name your models in it, then: paircard run {path} --out DIR"
    )
    say(f"Wrote {path}. {step}")


@main.command()
@_PLAN
def check(plan_path: Path) -> None:
    """Check a pair with no GPU and no weights."""
    from paircard.measure import check_plan
    from paircard.report import Progress

    checked, forecast = check_plan(plan_path, Progress().say)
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


@main.command()
@_PLAN
@OUT
@click.option("--resume", is_flag=True, help="Continue the run in --out, also to a higher load.max_rounds.")
@click.option(
    "--time-budget", type=POSITIVE, metavar="SECONDS", help="Begin no further round that would end later."
)
@worker_options
@hardware_options
def run(plan_path: Path, out: Path, resume: bool, time_budget: float | None, **flags: Any) -> None:
    """Launch or attach to a pair, measure it, and write its card."""
    from paircard.evidence import Declared
    from paircard.measure import RunOptions, run_pair, tuning_around
    from paircard.report import Progress
    from paircard_loadgen import fleet

    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        options = RunOptions(resume, time_budget, workers, Declared(flags["label"], flags["gpus"]))
        with tuning_around(out):
            result = run_pair(plan_path, out, progress, options)
    show(result, out)
    assert result.card is not None
    sys.exit(_EXITS[result.card.verdict])


@main.command()
@_PLAN
@OUT
@click.option("--resume", is_flag=True, help="Continue the tuning in --out.")
@click.option("--time-budget", type=POSITIVE, metavar="SECONDS", help="For the search and the confirmation.")
@worker_options
def tune(plan_path: Path, out: Path, resume: bool, time_budget: float | None, **flags: Any) -> None:
    """Search methods and draft lengths, then confirm the winner on fresh prompts."""
    from paircard.measure import RunOptions, tune
    from paircard.report import Progress
    from paircard_loadgen import fleet

    with Progress() as progress, fleet(flags["workers"], flags["ray"]) as workers:
        result = tune(plan_path, out, progress, RunOptions(resume, time_budget, workers))
    show(result, out)
    sys.exit(_EXITS[result.tuning.outcome])


@main.command()
@_FOLDER
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True,
    help="A criterion, such as criteria.ttft_slack_ms=20, or the cells that decide: workload.decisive=1,8.",
)  # fmt: skip
@OUT
def rejudge(path: Path, settings: tuple[str, ...], out: Path) -> None:
    """Judge a pair's saved evidence by today's method or other criteria, without measuring again."""
    from paircard.evidence import Folder
    from paircard.result import rejudge

    show(result := rejudge(Folder(path), settings, out), out)
    assert result.card is not None
    sys.exit(_EXITS[result.card.verdict])


def _kind(folder: "Folder") -> "type[Derived]":
    from paircard.result import Analysis
    from paircard.tuning import TuningResult

    return TuningResult if folder.is_tuning else Analysis


def _refuse_comparison(path: Path, why: str) -> None:
    from paircard.comparison import is_comparison

    if is_comparison(path):
        raise Failure(f"{path} is a comparison, which {why}. Name a result that it compares.", BAD_INPUT)


@main.command()
@_FOLDER
@CHARTS
def report(path: Path, charts: Path | None) -> None:
    """Render a result again, or close one whose run was killed."""
    from paircard.comparison import is_comparison, render_comparison
    from paircard.evidence import locked, require_apart, write_folder
    from paircard.report import chart_files, to_terminal
    from paircard.result import Analysis, report

    if is_comparison(path):
        if charts:
            require_apart(charts, "--charts", [])
        to_terminal(document := render_comparison(path))
        say(f"\nComparison: {click.format_filename(path / 'compare.html')}")
        if charts:
            write_folder(charts, files := chart_files(document.blocks))
            say_charts(files, charts)
        return
    if charts:
        require_apart(charts, "--charts", [path])
    with locked(path) as folder:
        show(result := report(folder, _kind(folder)), path)
        if charts:
            drawn = [result, *map(Analysis.saved, result.inner_results(folder))]
            files = chart_files([block for one in drawn for block in one.document(charts=True).blocks])
            write_folder(charts, files)
            say_charts(files, charts)


@main.command()
@_FOLDER
def verify(path: Path) -> None:
    """Check a result's hashes and recompute it from its raw records."""
    from paircard.evidence import Folder
    from paircard.result import verify

    _refuse_comparison(path, "holds no records or hashes to verify")
    result, faults, remarks = verify(folder := Folder(path), _kind(folder))
    if result is None:
        more = [f"and {len(faults) - 20} more"] if len(faults) > 20 else []
        say("\n- ".join([f"{path} does not verify:", *faults[:20], *more]))
        sys.exit(REJECTED)
    say("\n".join([f"{path} verifies: {result.outcome()}.", *remarks]))


@main.command()
@_FOLDER
@OUT
def share(path: Path, out: Path) -> None:
    """Copy a result without your text, paths and logs. The copy still verifies."""
    from paircard.evidence import Folder
    from paircard.result import share

    _refuse_comparison(path, "holds no records to copy")
    result = share(folder := Folder(path), _kind(folder), out)
    say(f"Wrote {out} ({result.outcome()}), with no prompts, replies, paths, addresses or logs.")
    say("It keeps the names of models, workloads and files, and the engine's flags.")
    if (method := folder.recorded.header().method) != result.method:
        say(f"The evidence was measured by method {method}; the copy is judged by method {result.method}.")


@main.command()
@_FOLDER
def pack(path: Path) -> None:
    """Compress a result's records in place. Every command still reads it."""
    from paircard.evidence import locked
    from paircard.result import pack

    _refuse_comparison(path, "holds no records to pack")
    with locked(path) as folder:
        pack(folder, _kind(folder))
    say(f"Packed {path}.")


@main.command()
@click.option("--host", default="127.0.0.1")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
@click.option("--model", default="simulated")
@click.option("--ttft-ms", type=Finite(0), default=8.0)
@click.option("--step-ms", type=Finite(0), default=4.0, help="One decoding step of one request.")
@click.option("--batch-cost", type=Finite(0), default=0.005, help="Of each further token, in steps.")
@click.option("--max-batch", type=COUNT, help="Further requests wait in its queue.  [default: no limit]")
@click.option("--draft-tokens", type=click.IntRange(0), default=0, help="0: no speculation.")
@click.option("--draft-cost", type=Finite(0), default=0.2, help="Of one draft token, in steps.")
@click.option("--acceptance", type=SHARE, default=0.8, help="Of each draft token in turn.")
@click.option("--open-acceptance", type=SHARE, help="The same for one-line prompts, such as those of `long`.")
@click.option("--prefill-ms", type=Finite(0), default=0.0, help="Added to a step in which requests join.")
@click.option("--prefill-token-ms", type=Finite(0), default=0.0, help="And for each word of their prompts.")
def simulate(host: str, port: int, **behaviour: Any) -> None:
    """Serve a SIMULATED engine with a real one's streams and counters."""
    from paircard_loadgen import InputError, run_async
    from paircard_servers import Behaviour, SimulatedEngine, Simulator, listen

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
