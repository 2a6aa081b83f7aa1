"""What the commands share: exit codes, failures without tracebacks, and types of flags."""

import math
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from paircard.report import plain, to_terminal
from paircard_loadgen import InputError, MeasureError, on_stop_signal, raise_if_stopped

if TYPE_CHECKING:
    from paircard.result import Analysis

_Command = TypeVar("_Command", bound=Callable[..., None])
DONE, REJECTED, BAD_INPUT, INCONCLUSIVE, NOT_MEASURED, INTERRUPTED = 0, 1, 2, 3, 4, 130
VERDICT_EXITS = {"accept": DONE, "reject": REJECTED, "inconclusive": INCONCLUSIVE}
PATH = click.Path(path_type=Path)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(plain(message), err=True)
    raise SystemExit(status)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with on_stop_signal(raise_if_stopped):
                return super().invoke(ctx)
        except InputError as error:
            _fail(f"Error: {error}", BAD_INPUT)
        except MeasureError as error:
            _fail(f"Could not measure. {error}", NOT_MEASURED)
        except KeyboardInterrupt:
            _fail("Interrupted. What had finished is saved; a run continues with --resume.", INTERRUPTED)
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
            raise
        except OSError as error:
            _fail(
                f"Could not go on: {error}. Check the free space and permissions; nothing was deleted.",
                NOT_MEASURED,
            )
        except Exception:  # Python would exit 1, which a script takes for a rejected pair.
            _fail(f"{traceback.format_exc()}This is a fault in paircard. Please report it.", NOT_MEASURED)


class Finite(click.FloatRange):
    """Click's own range lets nan and inf through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number: float = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


POSITIVE, SHARE, COUNT = Finite(0, min_open=True), Finite(0, 1), click.IntRange(1)


class Levels(click.types.StringParamType):
    """Different numbers with commas between them."""

    name = "N,N,..."

    def __init__(self, each: Any) -> None:
        self._each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        levels = [self._each.convert(part.strip(), param, ctx) for part in str(value).split(",")]
        if len(set(levels)) < len(levels):
            self.fail(f"'{value}' names a value twice. Give different ones, such as 1,8,64.", param, ctx)
        return levels


OUT = click.option("--out", type=PATH, required=True, help="A new or empty folder for the result.")


def worker_options(command: _Command) -> _Command:
    command = click.option("--ray", metavar="ADDRESS", help="Run the workers on this Ray cluster.")(command)
    described = "Processes that share each load.  [default: 1, or one for each Ray node]"
    return click.option("--workers", type=click.IntRange(1, 1024), help=described)(command)


def hardware_options(command: _Command) -> _Command:
    command = click.option("--gpus", type=COUNT, help="How many GPUs an attached server uses.")(command)
    return click.option("--label", help="A name for the server's hardware, for `compare`.")(command)


def show(result: "Analysis", folder: Path) -> None:
    to_terminal(result.document(brief=True))
    label = "SIMULATED result" if result.summary.simulated else "Analysis"
    click.echo(plain(f"\n{label}: {folder / ('card.md' if result.card else 'report.html')}"))
