"""What is sent. Internal to paircard: nothing here is a stable interface."""

from paircard_workloads.builtin.sized import SHORTEST
from paircard_workloads.builtin.synthetic import WORKLOADS
from paircard_workloads.prompts import DEFAULT_MAX_TOKENS, Draw, Prompts, default_max_tokens, name_of_file

__all__ = [
    "DEFAULT_MAX_TOKENS", "SHORTEST", "WORKLOADS", "Draw", "Prompts", "default_max_tokens", "name_of_file",
]  # fmt: skip
