"""What the functions of the API give back."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paircard_loadgen import InputError

if TYPE_CHECKING:
    import pandas as pd

Where = str | os.PathLike[str]


class Result:
    """A result folder whose hashes hold. An unknown figure is None in a dict, and NaN in a frame."""

    def __init__(self, path: Where) -> None:
        from paircard.evidence import CARD, SUMMARY, Folder
        from paircard.result import Analysis, require_intact
        from paircard.verdict import goodput_met

        self._folder = Folder(Path(path).absolute())
        analysis = require_intact(self._folder, Analysis)
        self._goodput_met = None if analysis.card else goodput_met(analysis.summary)
        self.path: Path = self._folder.path
        self.summary: dict[str, Any] = self._folder.json(SUMMARY, dict[str, Any])
        self.card: dict[str, Any] | None = self._folder.json(CARD, dict[str, Any]) if analysis.card else None

    def __repr__(self) -> str:
        simulated = "SIMULATED " if self.summary["simulated"] else ""
        return f"<{simulated}paircard result at {self.path}: {self.verdict or 'bench'}>"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def goodput_met(self) -> bool | None:
        """What `bench --fail-on-goodput` judges. None if that cannot be told, and for a pair."""
        return self._goodput_met

    @property
    def verdict(self) -> str | None:
        """accept, reject or inconclusive; None for a bench."""
        return self.card["verdict"] if self.card else None

    @cached_property
    def cells(self) -> "pd.DataFrame":
        """Each arm's figures in each cell, as in summary.json, with names such as `ttft_ms_p50`."""
        return _frame(self.summary["cells"])

    @cached_property
    def ratios(self) -> "pd.DataFrame":
        """Each cell of the card, with names such as `latency_speedup_low`. Empty for a bench."""
        return _frame(self.card["cells"] if self.card else [])

    @cached_property
    def records(self) -> "pd.DataFrame":
        """Every request sent, with its prompt. `counted` marks those that the summary rests on."""
        from paircard.result import records_frame

        return records_frame(self._folder.evidence())


@dataclass(frozen=True)
class CheckResult:
    # False where the command exits with 1.
    ok: bool
    # As in card.json: each has a status, a code, facts, a message and a remedy.
    findings: list[dict[str, Any]]
    # How large the run is, in words. None if the pair cannot run.
    forecast: str | None


class TuneResult:
    """A tuning's folder whose hashes hold."""

    def __init__(self, path: Where) -> None:
        from paircard.evidence import Folder
        from paircard.result import require_intact
        from paircard.tuning import TuningResult

        if not (folder := Folder(Path(path).absolute())).is_tuning:
            raise InputError(f"{folder.path} holds no tuning. Open a pair or a bench with paircard.load.")
        self.path: Path = folder.path
        (name,) = require_intact(folder, TuningResult).files()
        saved = folder.json(name, dict[str, Any])
        self.tuning: dict[str, Any] = saved
        self.outcome: str = saved["outcome"]
        self.command: str | None = saved["command"]
        self._confirmations = TuningResult.inner_results(folder)

    def __repr__(self) -> str:
        return f"<{'SIMULATED ' * self.tuning['simulated']}paircard tuning at {self.path}: {self.outcome}>"

    @cached_property
    def confirmation(self) -> Result | None:
        """The winner's own pair run, if there was one."""
        return next((Result(folder.path) for folder in self._confirmations), None)


@dataclass(frozen=True, repr=False)
class CompareResult:
    # compare.json.
    comparison: dict[str, Any]

    def __repr__(self) -> str:
        simulated = any(result["setup"]["simulated"] for result in self.comparison["results"])
        return f"<{'SIMULATED ' * simulated}paircard comparison: {self.answer}>"

    @property
    def answer(self) -> str:
        return " ".join(self.comparison["answer"])

    @property
    def gate(self) -> str | None:
        """pass, regression or cannot tell; None without `fail_on_regression`."""
        return self.comparison["gate"]["outcome"] if self.comparison["gate"] else None

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """Each result's arms at each load, with names such as `ratios_latency_mean_ms_low`."""
        return _frame(self.comparison["rows"])


def _frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.json_normalize(rows, sep="_")
    return frame.astype({name: float for name in frame.columns if frame[name].isna().all()})
