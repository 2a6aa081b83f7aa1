"""The command that sets results side by side: `compare`."""

import sys
from pathlib import Path
from typing import Any

import click

from paircard.cli.ending import DONE, INCONCLUSIVE, REJECTED, SafeCommand, say, say_charts
from paircard.cli.options import CHARTS, PATH
from paircard.cli.outputs import Outputs, with_outputs

_GATE_EXITS = {"pass": DONE, "regression": REJECTED, "cannot tell": INCONCLUSIVE}


@click.command(cls=SafeCommand)
@click.argument("paths", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, help="A new or empty folder for compare.csv, .md, .html and .json.")
@click.option(
    "--price",
    multiple=True,
    metavar="PRICE,...",
    help="What the whole server costs an hour: one price for all results, or one for each.",
)
@CHARTS
@click.option(
    "--goodput",
    multiple=True,
    metavar="LIMITS",
    help="Find each one's best load within limits in ms: ttft:200,tpot:20.  [default: the reference's]",
)
@click.option(
    "--attainment", type=float, help="The share of requests that must keep the limits.  [default: 0.95]"
)
@click.option(
    "--demand", type=float, help="Count the GPUs for so many requests a second.  [default: the reference's]"
)
@click.option(
    "--gpu-price", metavar="PRICE,...", help="What one GPU costs an hour.  [default: each result's own]"
)
@click.option("--price-note", metavar="TEXT", help="Where the prices come from. It stands beside the costs.")
@click.option(
    "--same-model",
    metavar="NAME,NAME",
    help="Take these names for one model, such as a checkpoint and its FP8 copy.",
)
@click.option(
    "--history",
    is_flag=True,
    help="Order them by date, and tell when each figure moved. DIR may be a folder of results.",
)
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 on a regression, and 3 if it cannot tell.")
@click.option(
    "--tolerance", metavar="SHARE", help="How much worse a figure may get and still pass.  [default: 5%]"
)
@click.option("--rehearse", is_flag=True, help="Let the gate judge results that are all SIMULATED.")
@with_outputs
def compare(
    paths: tuple[Path, ...],
    outputs: Outputs,
    out: Path | None,
    charts: Path | None,
    price: tuple[str, ...],
    **flags: Any,
) -> None:
    """Set results side by side; the first is the reference.

    Each is a folder of `run` or `bench`, or a JSON file of vllm bench serve, SGLang, GuideLLM or AIPerf.
    """
    from paircard.comparison import compare_results, comparison_document, comparison_summary
    from paircard.report import to_terminal

    prices = ",".join(price) if price else None
    comparison, pictures = compare_results(paths, out=out, charts=charts, price=prices, **flags)
    to_terminal(comparison_document(comparison))
    outputs.keep(comparison_summary(comparison), comparison, out and out / "compare.html")
    if out:
        say(f"\nComparison: {click.format_filename(out / 'compare.html')}")
    if charts:
        say_charts(pictures, charts)
    sys.exit(_GATE_EXITS[comparison.gate.outcome] if comparison.gate else DONE)
