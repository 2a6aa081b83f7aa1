"""What is sent. Internal to paircard: nothing here is a stable interface."""

from paircard_workloads.builtin.sized import SHORTEST
from paircard_workloads.builtin.synthetic import WORKLOADS
from paircard_workloads.prompts import DEFAULT_MAX_TOKENS, Draw, Padding, Prompts, name_of_file
from paircard_workloads.sources import FileSource, ProseSource, Source

__all__ = [
    "DEFAULT_MAX_TOKENS", "SHORTEST", "WORKLOADS", "Draw", "FileSource", "Padding", "Prompts", "ProseSource",
    "Source", "name_of_file",
]  # fmt: skip
