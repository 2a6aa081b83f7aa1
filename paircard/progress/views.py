"""Showing a command's progress on standard error.

A view draws only when it gets an event, since a drawing thread would delay the client's clock.
"""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

from paircard.progress import events
from paircard.progress.sentences import sentence, time_left
from paircard.report import fitted

# What measuring code is given, to report its progress.
Progress = Callable[[events.Event], None]
_log = logging.getLogger(__name__)


def unseen(event: events.Event) -> None:
    """The progress of work that nobody watches."""


@contextlib.contextmanager
def progress_on_stderr(prefix: str = "") -> Iterator[Progress]:
    """Lines that stay, and on a terminal also a bar. Each line begins with `prefix`."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    view = TerminalView(prefix) if is_terminal else LogView(prefix)

    def progress(event: events.Event) -> None:
        _log.debug("%r", event)
        with contextlib.suppress(OSError):  # A lost terminal is no reason to lose a run.
            view.show(event)

    try:
        yield progress
    finally:
        with contextlib.suppress(OSError):
            view.close()


class LogView:
    """For a file or a pipe: one line for each event that has a sentence."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix

    def show(self, event: events.Event) -> None:
        if line := sentence(event):
            self._write(fitted(self._prefix + line, sys.stderr))

    def close(self) -> None:
        pass

    def _write(self, line: str) -> None:
        if sys.stderr:
            print(line, file=sys.stderr, flush=True)


class TerminalView(LogView):
    """The same lines, with a bar below them for the load or the rounds in play."""

    def __init__(self, prefix: str) -> None:
        from rich import progress as bars
        from rich.console import Console

        super().__init__(prefix)
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        columns = (bars.BarColumn(20), bars.TextColumn("{task.description}", markup=False))
        self._bar = bars.Progress(*columns, console=self._console, auto_refresh=False, transient=True)
        self._task = self._bar.add_task("", total=1.0)
        # While a pair plays its rounds: when those will probably end, on the monotonic clock.
        self._rounds_end: float | None = None
        self._bar.start()

    def show(self, event: events.Event) -> None:
        super().show(event)
        match event:
            case events.RoundsAdvanced(open_cells=[]):
                self._rounds_end = None
                self._draw("", 1.0)
            case events.RoundsAdvanced():
                self._rounds_end = time.monotonic() + event.remaining_s
                self._draw("", event.done / event.expected)
            case events.LoadBegan():
                self._draw(_load_name(event), None)
            case events.LoadAdvanced(load, done, elapsed_s, share) if self._rounds_end is None:
                remaining_s = elapsed_s * (1 / share - 1)
                self._draw(f"{_load_name(load)}: {done} done, about {remaining_s:.0f} s left", share)

    def close(self) -> None:
        self._bar.stop()

    def _write(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

    def _draw(self, text: str, share: float | None) -> None:
        """With no share, the bar keeps its length."""
        if self._rounds_end is not None:
            text += f" {time_left(self._rounds_end - time.monotonic())}"
        self._bar.update(self._task, description=self._prefix + text, completed=share)
        self._bar.refresh()


def _load_name(load: events.LoadBegan) -> str:
    return f"{load.phase}: {load.arm}, {load.cell}"
