"""Find out whether speculative decoding makes an LLM service faster.

The stable interface is the command line, the plan file, the result folder and the names in `__all__`.
"""

from loadgen._errors import InputError, MeasureError
from paircard._api import Result, bench, load, run

__version__ = "0.1.0"
__all__ = ["InputError", "MeasureError", "Result", "__version__", "bench", "load", "run"]
