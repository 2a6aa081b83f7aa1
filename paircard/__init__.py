"""Find out whether speculative decoding makes an LLM service faster.

The stable interface is the command line, the plan file, the result folder and the names in `__all__`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paircard.api import CheckResult, CompareResult, InputError, MeasureError, Result, TuneResult
    from paircard.api import bench, check, compare, load, rejudge, run, tune

__version__ = "0.2.0"
__all__ = [
    "CheckResult", "CompareResult", "InputError", "MeasureError", "Result", "TuneResult", "__version__",
    "bench", "check", "compare", "load", "rejudge", "run", "tune",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """The names are imported on first use, so that `paircard --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'paircard' has no attribute '{name}'")
    from paircard import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
