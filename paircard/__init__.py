"""Find out whether speculative decoding makes an LLM service faster.

The stable interface is the command line, the plan file, the result folder and the names in `__all__`.
"""

__version__ = "0.1.0"
__all__ = ["__version__"]
