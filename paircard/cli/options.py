"""The types of flags, and the flags that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path)
FOLDER = click.argument("path", metavar="DIR", type=PATH)
OUT = click.option("--out", type=PATH, required=True, help="A new or empty folder for the result.")
CHARTS = click.option(
    "--charts", type=PATH, metavar="DIR", help="A new or empty folder for every chart as SVG and PNG."
)


class Finite(click.FloatRange):
    """Click's own range lets nan and inf through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def worker_options(command: _Command) -> _Command:
    command = click.option("--ray", metavar="ADDRESS", help="Run the workers on this Ray cluster.")(command)
    help_text = "Processes that share each load.  [default: 1, or one for each Ray node]"
    return click.option("--workers", type=int, help=help_text)(command)


def hardware_options(command: _Command) -> _Command:
    command = click.option("--gpus", type=int, help="How many GPUs an attached server uses.")(command)
    return click.option("--label", help="The result's name in a comparison.")(command)
