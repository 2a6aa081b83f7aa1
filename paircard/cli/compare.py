"""The command that sets results side by side: `compare`."""

import sys
from pathlib import Path
from typing import Any

import click

from paircard.cli.ending import DONE, INCONCLUSIVE, REJECTED, SafeCommand, say, say_charts
from paircard.cli.options import CHARTS, PATH, Finite, limits_in_ms

_DEFAULT_TOLERANCE = 0.05
_GATE_EXITS = {"pass": DONE, "regression": REJECTED, "cannot tell": INCONCLUSIVE}


def _prices(ctx: click.Context, param: click.Parameter, texts: tuple[str, ...]) -> list[float]:
    return [
        Finite(1e-9, 1e12).convert(part.strip(), param, ctx) for text in texts for part in text.split(",")
    ]


def _tolerance(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    share = Finite(0).convert(text.removesuffix("%"), param, ctx) / (100 if text.endswith("%") else 1)
    if share >= 1:
        raise click.BadParameter(f"'{text}' is 100% or more. Write a share or a percentage: 0.05 or 5%.")
    return share


@click.command(cls=SafeCommand)
@click.argument("paths", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="A new or empty folder for compare.csv, .md, .html and .json.")
@click.option(
    "--price",
    "prices",
    multiple=True,
    callback=_prices,
    metavar="PRICE,...",
    help="Of the whole server for an hour: one for all results, or one for each.",
)
@CHARTS
@click.option(
    "--goodput", multiple=True, callback=limits_in_ms, metavar="LIMITS",
    help="Give each one's throughput within these, in ms: ttft:200,tpot:20.  [default: the reference's]",
)  # fmt: skip
@click.option(
    "--attainment",
    type=Finite(0, 1, min_open=True),
    help="The share that must keep to them.  [default: 0.95]",
)
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 on a regression, and 3 if it cannot tell.")
@click.option(
    "--tolerance",
    callback=_tolerance,
    metavar="SHARE",
    help="How much worse is no regression.  [default: 5%]",
)
@click.option("--rehearse", is_flag=True, help="Let the gate judge results that are all SIMULATED.")
def compare(
    paths: tuple[Path, ...], out: Path | None, charts: Path | None, prices: list[float], **flags: Any
) -> None:
    """Set results side by side; the first is the reference.

    Each is a folder of `run` or `bench`, or a JSON file of vllm bench serve, GuideLLM or AIPerf.
    """
    from paircard.comparison import compare, comparison_document, comparison_files, contenders
    from paircard.evidence import require_apart, write_folder
    from paircard.plan import Limits
    from paircard.report import chart_files, to_terminal
    from paircard_loadgen import InputError

    _require_sense(len(paths), prices, flags)
    for flag, folder in {"--out": out, "--charts": charts}.items():
        if folder:
            require_apart(folder, flag, paths)
    share = {"attainment": flags["attainment"]} if flags["attainment"] else {}
    limits = Limits(**flags["goodput"], **share, search="none") if flags["goodput"] else None
    entries = contenders(paths, prices, limits)
    if flags["rehearse"] and (real := [entry.name for entry in entries if not entry.source.setup.simulated]):
        raise InputError(f"--rehearse is for simulated results, and {real[0]} is real. Leave it out.")
    tolerance = _DEFAULT_TOLERANCE if flags["tolerance"] is None else flags["tolerance"]
    comparison = compare(entries, tolerance if flags["fail_on_regression"] else None, flags["rehearse"])
    drawn = comparison_document(comparison, charts=bool(out or charts))
    pictures = chart_files(drawn.blocks) if charts else {}
    folders = {charts.resolve(): pictures} if charts else {}
    if out:
        folders[out.resolve()] = folders.get(out.resolve(), {}) | comparison_files(comparison, drawn)
    for folder in sorted(folders):  # If one lies in the other, the outer one comes first.
        write_folder(folder, folders[folder])
    to_terminal(comparison_document(comparison))
    if out:
        say(f"\nComparison: {click.format_filename(out / 'compare.html')}")
    if charts:
        say_charts(pictures, charts)
    sys.exit(_GATE_EXITS[comparison.gate.outcome] if comparison.gate else DONE)


def _require_sense(results: int, prices: list[float], flags: dict[str, Any]) -> None:
    from paircard_loadgen import InputError

    if len(prices) not in (0, 1, results):
        raise InputError(
            f"--price has {len(prices)} values for {results} results. Give one for all, or one for each."
        )
    for flag, given in {
        "--tolerance": flags["tolerance"] is not None,
        "--rehearse": flags["rehearse"],
    }.items():
        if given and not flags["fail_on_regression"]:
            raise InputError(f"{flag} is for the gate. Add --fail-on-regression.")
    if flags["attainment"] and not flags["goodput"]:
        raise InputError("--attainment needs limits. Add --goodput, as in ttft:200,tpot:20.")
