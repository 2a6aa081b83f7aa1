"""A sweep: the listed concurrencies, and then higher ones until the server is full."""

from collections.abc import Mapping
from typing import Any

# What a plan or a flag writes in place of a list of concurrencies.
SWEEP = "sweep"
_FIRST_LOADS = [1, 4, 16, 64]
# Each further load has this many times the slots of the one before, up to the highest.
SWEEP_STEP = 4
HIGHEST_SWEPT = 4096


def with_sweep_spelt_out(tables: Mapping[str, Any]) -> dict[str, Any]:
    """`load.concurrency = "sweep"` is short for the first loads and `load.sweep = true`."""
    load = tables.get("load")
    if not isinstance(load, dict) or load.get("concurrency") != SWEEP:
        return dict(tables)
    return {**tables, "load": {"sweep": True} | load | {"concurrency": list(_FIRST_LOADS)}}
