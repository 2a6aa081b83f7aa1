"""Progress on standard error. It draws only when told: a drawing thread would delay the client's clock."""

import contextlib
import math
import sys
import time
from collections.abc import Callable
from typing import Any, Self

from rich.console import Console

from paircard.report.terminal import fitted


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


class Progress:
    def __init__(self, prefix: str = "", quiet: bool = False) -> None:
        self._prefix = prefix
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=quiet)
        self._bar: Any = None
        self._ends: float | None = None
        # The seconds spent in each stage; and the stage that is under way, with its beginning.
        self._spent: dict[str, float] = {}
        self._stage: tuple[str, float] | None = None

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            from rich import progress as bars

            columns = (bars.BarColumn(20), bars.TextColumn("{task.description}", markup=False))
            self._bar = bars.Progress(*columns, console=self._console, auto_refresh=False, transient=True)
            self._task = self._bar.add_task("", total=1.0)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            with contextlib.suppress(OSError):
                self._bar.stop()

    def say(self, text: str) -> None:
        """A line that stays."""
        with contextlib.suppress(OSError):  # A lost terminal is no reason to lose a run.
            self._console.print(fitted(self._prefix + text, sys.stderr), soft_wrap=True)

    def stage(self, name: str | None) -> None:
        """The time from now on is booked to this stage."""
        if self._stage:
            ended, began = self._stage
            self._spent[ended] = self._spent.get(ended, 0) + time.monotonic() - began
        self._stage = (name, time.monotonic()) if name else None

    def say_stages(self) -> None:
        self.stage(None)
        stages = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in self._spent.items())
        self.say(f"It took {sum(self._spent.values()):.0f} s: {stages}.")
        self._spent = {}

    def show(self, text: str, share: float | None = None) -> None:
        """What is happening now; on a terminal only."""
        if self._bar:
            with contextlib.suppress(OSError):
                self._bar.update(self._task, description=self._prefix + text + self._left(), completed=share)
                self._bar.refresh()

    def counting(self, text: str, requests: int, seconds: float | None) -> Callable[[float], None]:
        """Gives the function to call with the time at which each reply of a load ends. It seldom draws."""
        self.show(text)
        done, drawn_at = 0, 0.0

        def tick(ended_s: float) -> None:
            nonlocal done, drawn_at
            done += 1
            if ended_s > drawn_at + 1 and self._ends is None:
                drawn_at, share = ended_s, min(1.0, max(done / requests, ended_s / (seconds or math.inf)))
                self.show(f"{text}: {done} done, about {ended_s * (1 / share - 1):.0f} s left", share)

        return tick

    def advance(self, text: str, share: float, remaining_s: float | None) -> None:
        self._ends = None if remaining_s is None else time.monotonic() + remaining_s
        self.say(text + self._left())
        self.show("", share)

    def _left(self) -> str:
        return (
            "" if self._ends is None else f" About {_duration(max(1, self._ends - time.monotonic()))} left."
        )
