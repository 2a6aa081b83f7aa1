"""Showing a command's progress on standard error.

A thread shows the status, so that a silent server cannot freeze it and a slow reader cannot hold up a load.
That thread shares the interpreter with the timed loop. So it joins a few strings and writes them once,
where a library of layouts would take milliseconds.
"""

import abc
import contextlib
import logging
import os
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from paircard.progress import events
from paircard.progress.sentences import sentence
from paircard.progress.status import SPEEDUPS_HEADING, Status, speedup_text
from paircard.report import fitted, plain

# What measuring code is given, to report its progress. It may block, so the timed loop never calls it.
Progress = Callable[[events.Event], None]
_log = logging.getLogger(__name__)
_TICK_S = 1.0
# A lone stream takes so little CPU that one tick a second would be 3% of it. Above this share of the
# process's CPU, the view leaves out every other tick.
_MOST_CPU_SHARE = 0.01
# A log gets the status after so long with no line. That leaves a busy machine time to keep within 10 s.
_QUIET_S = 7.0
_ERASE_BELOW = "\r\x1b[J"
_NO_WRAPPING = "\x1b[?7l"
_WRAPPING = "\x1b[?7h"


def unseen(event: events.Event) -> None:
    """The progress of work that nobody watches."""


@contextlib.contextmanager
def progress_on_stderr(prefix: str = "") -> Iterator[Progress]:
    """Each line that stays has `prefix`, and so has the status."""
    stream = sys.stderr
    if stream is None:
        yield unseen
        return
    # The lines of --verbose would run through a status that is redrawn.
    can_redraw = stream.isatty() and os.environ.get("TERM") != "dumb" and not _log.isEnabledFor(logging.DEBUG)
    with showing(TerminalView(stream, prefix) if can_redraw else LogView(stream, prefix)) as progress:
        yield progress


def _pauses() -> Iterator[float]:
    """How long the calling thread waits before each tick."""
    pause_s = _TICK_S
    own_s, whole_s = time.thread_time(), time.process_time()
    while True:
        yield pause_s
        own_before_s, whole_before_s = own_s, whole_s
        own_s, whole_s = time.thread_time(), time.process_time()
        is_cheap = own_s - own_before_s <= _MOST_CPU_SHARE * (whole_s - whole_before_s)
        pause_s = _TICK_S if is_cheap else 2 * _TICK_S


@contextlib.contextmanager
def showing(view: "View") -> Iterator[Progress]:
    """A lost terminal is no reason to lose a run."""
    lock = threading.Lock()
    stopped = threading.Event()

    def progress(event: events.Event) -> None:
        _log.debug("%r", event)
        with lock, contextlib.suppress(OSError):
            view.status.follow(event)
            view.show(event)

    def keep_ticking() -> None:
        for pause_s in _pauses():
            if stopped.wait(pause_s):
                return
            with lock, contextlib.suppress(OSError):
                view.tick()

    ticker = threading.Thread(target=keep_ticking, name="progress", daemon=True)
    ticker.start()
    try:
        yield progress
    finally:
        stopped.set()
        ticker.join()
        with contextlib.suppress(OSError):
            view.close()


class View(abc.ABC):
    def __init__(self, stream: TextIO, prefix: str = "") -> None:
        self.status = Status()
        self._stream = stream
        self._prefix = prefix

    @abc.abstractmethod
    def show(self, event: events.Event) -> None: ...

    @abc.abstractmethod
    def tick(self) -> None:
        """Shows the status, if that is due."""

    def close(self) -> None:  # noqa: B027
        """Takes away what is not to stay."""

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


class LogView(View):
    """For a file or a pipe: a dated line for each event with a sentence, and the status when none comes."""

    def __init__(self, stream: TextIO, prefix: str = "") -> None:
        super().__init__(stream, prefix)
        self._written_at = time.monotonic()

    def show(self, event: events.Event) -> None:
        if line := sentence(event):
            self._write_line(line)
        if isinstance(event, events.RoundsAdvanced) and event.speedups:
            cells = "; ".join(f"{speedup.cell}, {speedup_text(speedup)}" for speedup in event.speedups)
            self._write_line(f"{SPEEDUPS_HEADING} {cells}.")

    def tick(self) -> None:
        if time.monotonic() - self._written_at >= _QUIET_S:
            self._write_line(" ".join(self.status.lines(with_bar=False)))

    def _write_line(self, line: str) -> None:
        self._written_at = time.monotonic()
        date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._write(f"{date} {self._prefix}{plain(line)}\n")


class TerminalView(View):
    """The events' sentences stay, and the status is redrawn below them.

    The cursor rests on an empty line above the status. From there all of it can be erased, also after the
    window has changed its size or has echoed Ctrl-C.
    """

    _is_drawn = False

    def show(self, event: events.Event) -> None:
        if line := sentence(event):
            self._draw(fitted(self._prefix + line, self._stream) + "\n", self._status_rows())

    def tick(self) -> None:
        self._draw("", self._status_rows())

    def close(self) -> None:
        self._draw("", [])

    def _draw(self, staying: str, rows: list[str]) -> None:
        if self._is_in_background():  # The shell has the screen.
            self._is_drawn = False
            rows = []
        text = (_ERASE_BELOW if self._is_drawn else "") + staying
        if rows:  # A wide character must not wrap a row, or the cursor would not find its way back.
            text += _NO_WRAPPING + "".join(f"\n{row}" for row in rows) + f"{_WRAPPING}\r\x1b[{len(rows)}A"
        self._is_drawn = bool(rows)
        self._write(text)

    def _is_in_background(self) -> bool:
        try:
            return os.tcgetpgrp(self._stream.fileno()) != os.getpgrp()
        except OSError:  # It is not this process's controlling terminal.
            return False

    def _status_rows(self) -> list[str]:
        if not self.status.is_news:
            return []
        size = os.get_terminal_size(self._stream.fileno())
        width = size.columns or 80  # A terminal that knows no size gives 0.
        most_rows = max(1, (size.lines or 24) - 1)
        first, *others = self.status.lines(with_bar=True)
        lines = map(plain, [self._prefix + first, *others, *self.status.speedup_lines])
        rows = [row for line in lines for row in _wrapped(line, width)]
        if len(rows) > most_rows:
            rows[most_rows - 1 :] = ["..."]
        return rows


def _wrapped(line: str, width: int) -> list[str]:
    """Most lines fit, and are spared the time that wrapping takes."""
    return [line] if len(line) <= width and "\n" not in line else textwrap.wrap(line, width)
