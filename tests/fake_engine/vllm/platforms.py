"""FAKE_PROBE=fails makes the stand-in like a vLLM that starts, but cannot be asked."""

import os
from types import SimpleNamespace

if os.environ.get("FAKE_PROBE") == "fails":
    raise ImportError("This module has moved.")

current_platform = SimpleNamespace(is_unspecified=lambda: False)
