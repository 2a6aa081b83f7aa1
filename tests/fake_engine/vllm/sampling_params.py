from types import SimpleNamespace as SamplingParams  # noqa: F401
