"""How a command ends: its result on the terminal, its exit code, and failures without tracebacks."""

import contextlib
import errno
import io
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from paircard.result import Derived

DONE = 0
REJECTED = 1
BAD_INPUT = 2
INCONCLUSIVE = 3
NOT_MEASURED = 4
INTERRUPTED = 130
# By the verdict on a pair, or the outcome of a tuning.
EXIT_CODES = {
    "accept": DONE,
    "deploy": DONE,
    "reject": REJECTED,
    "off": REJECTED,
    "inconclusive": INCONCLUSIVE,
}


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
    """It takes --verbose, and whatever goes wrong in it becomes a Failure with the documented exit code.

    Python itself would exit 1 at an unexpected error, which a script takes for a rejected pair.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.params.append(click.Option(["--verbose"], is_flag=True, help="Log each step, for a bug report."))

    def invoke(self, ctx: click.Context) -> Any:
        from paircard.api import INTERRUPTED_TEXT, explained_failures
        from paircard_loadgen import InputError, MeasureError, on_stop_signal, raise_if_stopped

        _require_text(ctx)
        try:
            with explained_failures(), _logging(ctx.params.pop("verbose")), on_stop_signal(raise_if_stopped):
                return super().invoke(ctx)
        except InputError as error:
            raise Failure(str(error), BAD_INPUT) from None
        except MeasureError as error:
            raise Failure(str(error), NOT_MEASURED) from None
        except KeyboardInterrupt:
            raise Failure(INTERRUPTED_TEXT, INTERRUPTED) from None


def _logging(verbose: bool) -> contextlib.AbstractContextManager[None]:
    if not verbose:
        return contextlib.nullcontext()
    from paircard.progress import verbose_logging

    return verbose_logging()


def show(result: "Derived", folder: Path) -> None:
    from paircard.report import to_terminal
    from paircard.result import Analysis

    to_terminal(result.document(brief=True))
    if isinstance(result, Analysis):
        label = "SIMULATED result" if result.summary.simulated else "Result"
        say(f"\n{label}: {folder / ('card.md' if result.card else 'report.html')}")
