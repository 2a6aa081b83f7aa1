"""Which of vLLM's methods have a checkpoint, and how far it reaches."""

from typing import Any

from paircard_servers.engines.draft_fit import SEPARATE as SEPARATE
from paircard_servers.speculation import LOOKUP_METHODS

# For these methods the key `model` holds something other than a checkpoint.
WEIGHTLESS = (*LOOKUP_METHODS, "custom_class")
# With any other kind of rope, a head's number of positions also sets its frequencies.
_STRETCHABLE_ROPES = ("default", "linear", "llama3", "ntk", "proportional")


def is_stretchable(method: str, config: dict[str, Any]) -> bool:
    """Whether a vLLM that stretches heads raises this one's positions to the target's."""
    rope = config.get("rope_scaling") or config.get("rope_parameters")
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else "default"
    return method != "draft_model" and kind in _STRETCHABLE_ROPES
