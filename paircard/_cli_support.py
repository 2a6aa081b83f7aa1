"""What the commands share: exit codes, failures without tracebacks, and types of flags."""

import math
import traceback
from pathlib import Path
from typing import Any, NoReturn

import click

from loadgen._errors import InputError, MeasureError
from loadgen._signals import on_stop_signal, raise_if_stopped
from paircard._document import plain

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


def concurrencies(_ctx: click.Context, _param: click.Parameter, text: str) -> list[int]:
    parts = [part.strip() for part in text.split(",")]
    levels = [int(part) for part in parts if part.isdecimal()]
    if len(set(levels) - {0}) != len(parts):
        raise click.BadParameter(
            f"'{text}' is not a list of different positive whole numbers, such as 1,8,64."
        )
    return levels
