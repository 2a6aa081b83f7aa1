"""The types of flags, and the flags that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path)


class Finite(click.FloatRange):
    """Click's own range lets nan and inf through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


POSITIVE, SHARE, COUNT = Finite(0, min_open=True), Finite(0, 1), click.IntRange(1)


class Levels(click.types.StringParamType):
    """Numbers with commas between them."""

    name = "N,N,..."

    def __init__(self, each: Any) -> None:
        self._each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return [self._each.convert(part.strip(), param, ctx) for part in str(value).split(",")]


OUT = click.option("--out", type=PATH, required=True, help="A new or empty folder for the result.")


def worker_options(command: _Command) -> _Command:
    command = click.option("--ray", metavar="ADDRESS", help="Run the workers on this Ray cluster.")(command)
    described = "Processes that share each load.  [default: 1, or one for each Ray node]"
    return click.option("--workers", type=click.IntRange(1, 1024), help=described)(command)


def hardware_options(command: _Command) -> _Command:
    command = click.option("--gpus", type=COUNT, help="How many GPUs an attached server uses.")(command)
    return click.option("--label", help="A name for the server's hardware, for `compare`.")(command)
