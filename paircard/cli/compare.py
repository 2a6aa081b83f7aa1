"""The command that sets results side by side: `compare`."""

import os
import sys
from pathlib import Path

import click

from paircard.cli.ending import DONE, INCONCLUSIVE, REJECTED, SafeCommand, say
from paircard.cli.options import PATH, Finite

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
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 on a regression, and 3 if it cannot tell.")
@click.option(
    "--tolerance",
    callback=_tolerance,
    metavar="SHARE",
    help="How much worse is no regression.  [default: 5%]",
)
def compare(
    paths: tuple[Path, ...],
    out: Path | None,
    prices: list[float],
    fail_on_regression: bool,
    tolerance: float | None,
) -> None:
    """Set results side by side; the first is the reference.

    Each is a folder of `run` or `bench`, or a JSON file of vllm bench serve, GuideLLM or AIPerf.
    """
    from paircard.comparison import compare, comparison_csv, comparison_document, contenders
    from paircard.evidence import require_unused, staged, write_file, write_json
    from paircard.report import to_html, to_markdown, to_terminal
    from paircard_loadgen import InputError

    if len(prices) not in (0, 1, len(paths)):
        raise InputError(
            f"--price has {len(prices)} values for {len(paths)} results. Give one for all, or one for each."
        )
    if tolerance is not None and not fail_on_regression:
        raise InputError("--tolerance is for the gate. Add --fail-on-regression.")
    if fail_on_regression and tolerance is None:
        tolerance = _DEFAULT_TOLERANCE
    if out:
        require_unused(out)
        for path in paths:
            if Path(os.path.realpath(out)).is_relative_to(os.path.realpath(path)):
                raise InputError(f"--out lies in {path}, which would then not verify. Choose another --out.")
    comparison = compare(contenders(paths, prices), tolerance)
    document = comparison_document(comparison)
    if out:
        texts = {"csv": comparison_csv(comparison), "md": to_markdown(document), "html": to_html(document)}
        with staged(out) as folder:
            write_json(folder.path / "compare.json", comparison)
            for suffix, text in texts.items():
                write_file(folder.path / f"compare.{suffix}", text.encode())
    to_terminal(document)
    if out:
        say(f"\nComparison: {click.format_filename(out / 'compare.html')}")
    sys.exit(_GATE_EXITS[comparison.gate.outcome] if comparison.gate else DONE)
