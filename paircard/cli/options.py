"""The types of flags, and the flags that several commands share."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., None])
PATH = click.Path(path_type=Path)
_LIMIT_NAMES = {"ttft": "ttft_ms", "tpot": "tpot_ms", "latency": "latency_ms", "e2el": "latency_ms"}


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


def limits_in_ms(_ctx: click.Context, _param: click.Parameter, texts: tuple[str, ...]) -> dict[str, float]:
    found = {}
    for part in re.findall(r"[^,\s]+", " ".join(texts).lower()):
        pair = re.fullmatch(r"([a-z2]+)(?:_ms)?[:=](\d*\.?\d+)(?:ms)?", part)
        if not pair or pair[1] not in _LIMIT_NAMES or not float(pair[2]):
            raise click.BadParameter(f"'{part}' is no limit. Write ms, as in ttft:200,tpot:20,latency:2000.")
        found[_LIMIT_NAMES[pair[1]]] = float(pair[2])
    if texts and not found:
        raise click.BadParameter("It is empty. Write ms, as in ttft:200,tpot:20,latency:2000.")
    return found


OUT = click.option("--out", type=PATH, required=True, help="A new or empty folder for the result.")

CHARTS = click.option(
    "--charts", type=PATH, metavar="DIR", help="A new or empty folder for every chart as SVG and PNG."
)


def worker_options(command: _Command) -> _Command:
    command = click.option("--ray", metavar="ADDRESS", help="Run the workers on this Ray cluster.")(command)
    described = "Processes that share each load.  [default: 1, or one for each Ray node]"
    return click.option("--workers", type=click.IntRange(1, 1024), help=described)(command)


def hardware_options(command: _Command) -> _Command:
    command = click.option("--gpus", type=COUNT, help="How many GPUs an attached server uses.")(command)
    return click.option("--label", help="A name for the server's hardware, for `compare`.")(command)
