"""How a command ends: its result on the terminal, its exit code, and failures without tracebacks."""

import errno
import io
import re
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from paircard.result import Derived

DONE, REJECTED, BAD_INPUT, INCONCLUSIVE, NOT_MEASURED, INTERRUPTED = 0, 1, 2, 3, 4, 130


class Failure(click.ClickException):
    """Ends a command with a message and an exit code, and no traceback."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: object = None) -> None:
        say(f"Error: {self.message}" if self.exit_code == BAD_INPUT else self.message, error=True)


def say(text: str, error: bool = False) -> None:
    from paircard.report import fitted

    click.echo(fitted(text, sys.stderr if error else sys.stdout), err=error)


def say_charts(files: dict[str, bytes], folder: Path) -> None:
    say(
        f"Charts: {len(files) // 2}, as SVG and PNG, in {click.format_filename(folder)}"
        if files
        else "There is no chart: too few requests succeeded, or too few loads were played."
    )


class _Outlet(io.FileIO):
    """A standard stream that takes what is written, also when its reader has left."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EIO):
                raise
            return len(data)


class SafeGroup(click.Group):
    """Click would end with exit code 1, which means rejected, at a closed pipe or an early Ctrl-C."""

    def main(self, *args: Any, **options: Any) -> Any:
        for name in ("stdout", "stderr"):
            if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
                outlet = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
                setattr(
                    sys,
                    name,
                    io.TextIOWrapper(outlet, stream.encoding, "backslashreplace", line_buffering=True),
                )
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise Failure("Interrupted.", INTERRUPTED) from None


def _require_text(ctx: click.Context) -> None:
    """Bytes that are not UTF-8 can name a file, but cannot be sent or saved."""
    for parameter in ctx.command.params:
        value = ctx.params.get(parameter.name or "")
        for text in value if isinstance(value, tuple) else [value]:
            if isinstance(text, str) and re.search("[\ud800-\udfff]", text):
                raise click.BadParameter("It is not UTF-8 text. Type it again, or rename it.", ctx, parameter)


class SafeCommand(click.Command):
    """Whatever goes wrong in it becomes a Failure with the documented exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        from paircard_loadgen import InputError, MeasureError, on_stop_signal, raise_if_stopped

        _require_text(ctx)
        try:
            with on_stop_signal(raise_if_stopped):
                return super().invoke(ctx)
        except InputError as error:
            code, text = BAD_INPUT, str(error)
        except MeasureError as error:
            code, text = NOT_MEASURED, f"Could not measure. {error}"
        except KeyboardInterrupt:
            code, text = INTERRUPTED, "Interrupted. What had finished is saved; a run goes on with --resume."
        except (click.ClickException, click.exceptions.Exit):
            raise
        except OSError as error:
            code, text = NOT_MEASURED, f"Could not go on: {error}. Check the free space and permissions."
        except Exception:  # Python would exit 1, which a script takes for a rejected pair.
            code, text = (
                NOT_MEASURED,
                f"{traceback.format_exc()}This is a fault in paircard. Please report it.",
            )
        raise Failure(text, code)


def show(result: "Derived", folder: Path) -> None:
    from paircard.report import to_terminal
    from paircard.result import Analysis

    to_terminal(result.document(brief=True))
    if isinstance(result, Analysis):
        label = "SIMULATED result" if result.summary.simulated else "Result"
        say(f"\n{label}: {folder / ('card.md' if result.card else 'report.html')}")
