"""A run's first launch, which begins while its plan is still being checked."""

from collections.abc import Sequence
from typing import Self

from paircard.measure.launching.head_start import HeadStart
from paircard.measure.launching.launcher import Launcher
from paircard.plan import PairStudy
from paircard.preflight import Checked, Resolved


class FirstLaunch:
    """However its block is left, no server remains of those that it began."""

    def __init__(self, arms: Sequence[str]) -> None:
        self._arms = arms
        self._head_start = HeadStart()
        self._launcher: Launcher | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    def begin(self, resolved: Resolved) -> None:
        self._launcher = self._launcher or Launcher.begun(resolved, self._arms, self._head_start)

    def cancel(self) -> None:
        self._head_start.stop()

    def launcher(self, study: PairStudy, checked: Checked) -> Launcher:
        """For a plan that has passed its check."""
        if self._launcher:
            return self._launcher.confirmed(study, checked)
        return Launcher(study, checked, study.placement)
