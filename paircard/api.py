"""The Python API: run a plan, bench an endpoint, load a result.

Measuring happens in a child process. So it works inside a running event loop, and nothing else that this
process does can delay a timestamp.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paircard_loadgen import InputError, MeasureError

if TYPE_CHECKING:
    import pandas as pd

Where = str | os.PathLike[str]
_ERRORS: dict[int, type[BaseException]] = {2: InputError, 4: MeasureError, 130: KeyboardInterrupt}
_REPEATED_FLAGS = ("stop", "header")


class Result:
    """A result folder that has been verified. An unknown figure is None in a dict, and NaN in a frame."""

    def __init__(self, path: Where) -> None:
        from paircard.evidence import CARD, SUMMARY, Folder
        from paircard.result import Analysis, require_intact, saved_files

        self._folder = Folder(Path(path).absolute())
        files = saved_files(require_intact(self._folder, Analysis))
        self.path: Path = self._folder.path
        self.summary: dict[str, Any] = files[SUMMARY]
        self.card: dict[str, Any] | None = files.get(CARD)

    def __repr__(self) -> str:
        simulated = "SIMULATED " if self.summary["simulated"] else ""
        return f"<{simulated}paircard result at {self.path}: {self.verdict or 'bench'}>"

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


def _frame(rows: list[dict[str, Any]]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.json_normalize(rows, sep="_")
    return frame.astype({name: float for name in frame.columns if frame[name].isna().all()})


def load(path: Where) -> Result:
    """Opens what `run` or `bench` wrote. Raises InputError if it does not verify."""
    return Result(path)


def run(plan: Where, out: Where, **flags: Any) -> Result:
    """`paircard run`. Keywords are its flags: `resume=True`, `time_budget=600`. Any verdict is returned."""
    return _measure("run", os.fspath(plan), out, flags, {})


def bench(url: str, out: Where, *, api_key: str | None = None, **flags: Any) -> Result:
    """`paircard bench`. Keywords are its flags: `concurrency=[1, 8]`, `goodput={"ttft": 200}`."""
    return _measure("bench", url, out, flags, {"OPENAI_API_KEY": api_key} if api_key else {})


def _words(flags: Mapping[str, Any]) -> Iterator[str]:
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if value is None or isinstance(value, bool):
            yield from [flag] if value else []
        elif isinstance(value, Mapping) and name == "body":
            yield f"{flag}={json.dumps(value)}"
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}:{member}" for key, member in value.items())
        elif isinstance(value, str | os.PathLike | int | float) or not hasattr(value, "__iter__"):
            yield f"{flag}={value}"
        elif name in _REPEATED_FLAGS:
            yield from (f"{flag}={member}" for member in value)
        else:
            yield f"{flag}={','.join(map(str, value))}"


def _measure(command: str, subject: str, out: Where, flags: Mapping[str, Any], env: dict[str, str]) -> Result:
    from paircard_loadgen import own_module

    argv = own_module("paircard.cli.child")
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | env,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as child:
        assert child.stdin and child.stdout and child.stderr
        try:
            words = [command, *_words({**flags, "out": os.fspath(out)}), "--", subject]
            print(json.dumps(words), file=child.stdin, flush=True)
            for line in child.stderr:
                print(line, end="", file=sys.stderr)
            answer = child.stdout.read()
        except BaseException:
            child.terminate()  # It stops its servers and saves what had finished.
            with contextlib.suppress(OSError):
                child.stderr.read()
            child.wait()
            raise
    if child.returncode:
        raise MeasureError(
            f"The measuring process ended with status {child.returncode}. Check the free memory."
        )
    if failure := json.loads(answer):
        raise _ERRORS[failure["exit_code"]](failure["message"])
    return Result(out)
