"""What can be checked before a server is launched or loaded."""

from paircard.preflight.counting import TokenCounter
from paircard.preflight.fit import require_fit
from paircard.preflight.pair import Checked, check

__all__ = ["Checked", "TokenCounter", "check", "require_fit"]
