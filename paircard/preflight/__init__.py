"""What can be checked before a server is launched or loaded."""

from paircard.preflight.arm import Resolved
from paircard.preflight.adapters import AskedModels, base_names_of, require_same_adapters
from paircard.preflight.adapters import unknown_models_note, with_adapters
from paircard.preflight.counting import TokenCounter
from paircard.preflight.first_plan import plan_from, template
from paircard.preflight.fit import require_fit
from paircard.preflight.keys import keys_of_arm
from paircard.preflight.ignored_sampling import newly_ignored, require_applied
from paircard.preflight.pair import Checked, check
from paircard.preflight.plan_file import check_arguments, read_study, refuse_forbidden_flags

__all__ = [
    "AskedModels",
    "Checked",
    "Resolved",
    "TokenCounter",
    "base_names_of",
    "check",
    "check_arguments",
    "keys_of_arm",
    "newly_ignored",
    "plan_from",
    "read_study",
    "refuse_forbidden_flags",
    "require_applied",
    "require_fit",
    "require_same_adapters",
    "template",
    "unknown_models_note",
    "with_adapters",
]  # fmt: skip
