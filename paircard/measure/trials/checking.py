"""Checking the settings of a tuning before any of them is tried."""

from collections.abc import Callable
from typing import NamedTuple

from paircard.measure.trials.plan import TunePlan
from paircard.plan import PairStudy
from paircard.preflight import Checked, Resolved, check
from paircard.progress import Progress
from paircard.tuning import Setting, family, unscheduled
from paircard_servers import Pin


class CheckedSetting(NamedTuple):
    """The pair that has one setting as its candidate."""

    study: PairStudy
    checked: Checked

    @property
    def setting(self) -> Setting:
        return self.study.candidate.speculation

    @property
    def faults(self) -> str:
        """Why it cannot run, in words. Empty if it can."""
        blocking = (finding for finding in self.checked.findings if finding.blocks)
        return " ".join(f"{each.code}: {each.message} {each.remedy or ''}".strip() for each in blocking)


class SettingChecker:
    """Checks each setting once. Settings differ only in their speculation, so much is shared."""

    def __init__(self, plan: TunePlan, progress: Progress, pins: dict[str, Pin]) -> None:
        """`pins` hold a resumed search to the models that it began with."""
        self._plan = plan
        self._progress = progress
        self._pins = pins
        self._known: list[CheckedSetting] = []

    def checked(
        self, setting: Setting, on_resolved: Callable[[Resolved], None] | None = None
    ) -> CheckedSetting:
        for known in self._known:
            if known.setting == setting:
                return known
        study = self._plan.study(setting)
        prompts = self._known[0].checked.prompts if self._known else None
        if sibling := self._sound_sibling(setting):
            # Asking the engine is slow, and it nearly always takes one draft length if it takes another.
            checked = check(study, self._plan.base, pinned=sibling.checked.pins, prompts=prompts)
        else:
            pins = {
                role: pin
                for role, pin in self._pins.items()
                if role != "draft" or pin.model == setting.get("model")
            }
            checked = check(
                study,
                self._plan.base,
                pinned=pins,
                prompts=prompts,
                progress=self._progress,
                consult=True,
                on_resolved=on_resolved,
            )
        self._known.append(CheckedSetting(study, checked))
        return self._known[-1]

    def _sound_sibling(self, setting: Setting) -> CheckedSetting | None:
        """A setting that can run, and differs from this one only in its draft lengths."""
        wanted = family(unscheduled(setting))
        sound = (known for known in self._known if not known.faults)
        return next((known for known in sound if family(unscheduled(known.setting)) == wanted), None)
