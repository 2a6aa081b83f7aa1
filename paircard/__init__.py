"""Find out whether speculative decoding makes an LLM service faster.

The stable interface is the command line, the plan file, the result folder and the names in `__all__`.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from paircard.api import Result, bench, load, run
    from paircard_loadgen import InputError, MeasureError

__version__ = "0.1.0"
__all__ = ["InputError", "MeasureError", "Result", "__version__", "bench", "load", "run"]


def __getattr__(name: str) -> object:
    """The names are imported on first use, so that `paircard --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module 'paircard' has no attribute '{name}'")
    from paircard import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
