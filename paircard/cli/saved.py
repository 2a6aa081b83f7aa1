"""The commands for a saved result: `rejudge`, `report`, `verify`, `share`, `pack` and `schema`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from paircard.cli.ending import EXIT_CODES, REJECTED, SafeCommand, say, say_charts, show
from paircard.cli.options import CHARTS, FOLDER, OUT

if TYPE_CHECKING:
    from paircard.evidence import Folder
    from paircard.result import Derived

_MOST_FAULTS_SHOWN = 20


@click.command(cls=SafeCommand)
@FOLDER
@click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True,
    help="A criterion, such as criteria.ttft_slack_ms=20, or the cells that decide: workload.decisive=1,8.",
)  # fmt: skip
@OUT
def rejudge(path: Path, settings: tuple[str, ...], out: Path) -> None:
    """Judge a pair's saved evidence by today's method or other criteria, without measuring again."""
    from paircard.evidence import Folder
    from paircard.result import rejudge

    result = rejudge(Folder(path), settings, out)
    show(result, out)
    assert result.card is not None
    sys.exit(EXIT_CODES[result.card.verdict])


def _kind(folder: "Folder") -> "type[Derived]":
    from paircard.result import Analysis
    from paircard.tuning import TuningResult

    return TuningResult if folder.is_tuning else Analysis


def _refuse_comparison(path: Path, why: str) -> None:
    from paircard.comparison import is_comparison
    from paircard_loadgen import InputError

    if is_comparison(path):
        raise InputError(f"{path} is a comparison, which {why}. Name a result that it compares.")


@click.command(cls=SafeCommand)
@FOLDER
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
        document = render_comparison(path)
        to_terminal(document)
        say(f"\nComparison: {click.format_filename(path / 'compare.html')}")
        if charts:
            files = chart_files(document.blocks)
            write_folder(charts, files)
            say_charts(files, charts)
        return
    if charts:
        require_apart(charts, "--charts", [path])
    with locked(path) as folder:
        result = report(folder, _kind(folder))
        show(result, path)
        if charts:
            drawn = [result, *map(Analysis.saved, result.inner_results(folder))]
            files = chart_files([block for each in drawn for block in each.document(charts=True).blocks])
            write_folder(charts, files)
            say_charts(files, charts)


@click.command(cls=SafeCommand)
@FOLDER
def verify(path: Path) -> None:
    """Check a result's hashes and recompute it from its raw records."""
    from paircard.evidence import Folder
    from paircard.result import verify

    _refuse_comparison(path, "holds no records or hashes to verify")
    folder = Folder(path)
    result, faults, remarks = verify(folder, _kind(folder))
    if result is None:
        lines = faults[:_MOST_FAULTS_SHOWN]
        if len(faults) > len(lines):
            lines.append(f"and {len(faults) - len(lines)} more")
        say("\n- ".join([f"{path} does not verify:", *lines]))
        sys.exit(REJECTED)
    say("\n".join([f"{path} verifies: {result.outcome()}.", *remarks]))


@click.command(cls=SafeCommand)
@FOLDER
@OUT
def share(path: Path, out: Path) -> None:
    """Copy a result without your text, paths and logs. The copy still verifies."""
    from paircard.evidence import Folder
    from paircard.result import share

    _refuse_comparison(path, "holds no records to copy")
    folder = Folder(path)
    result = share(folder, _kind(folder), out)
    say(f"Wrote {out} ({result.outcome()}), with no prompts, replies, paths, addresses or logs.")
    say("It keeps the names of models, workloads and files, and the engine's flags.")
    if (method := folder.recorded.header().method) != result.method:
        say(f"The evidence was measured by method {method}; the copy is judged by method {result.method}.")


@click.command(cls=SafeCommand)
@FOLDER
def pack(path: Path) -> None:
    """Compress a result's records and logs in place. Every command still reads it."""
    from paircard.evidence import locked
    from paircard.result import pack

    _refuse_comparison(path, "holds no records to pack")
    with locked(path) as folder:
        pack(folder, _kind(folder))
    say(f"Packed {path}.")


@click.command(cls=SafeCommand)
@click.argument("file", type=click.Choice(["card", "summary"]))
def schema(file: str) -> None:
    """Print the JSON Schema of card.json or summary.json."""
    from paircard.api import json_schema

    click.echo(json.dumps(json_schema(file), indent=2))
