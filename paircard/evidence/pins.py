"""run.json keeps the pins of both arms in one table: the candidate's by role, and the baseline's prefixed."""

from collections.abc import Mapping

from paircard_servers import Pin

_OF_BASELINE = "baseline."
# An arm has these only if it speculates, so the baseline never takes them from the candidate.
_DRAFT_ROLES = ("draft", "head")


def joined_pins(baseline: Mapping[str, Pin], candidate: Mapping[str, Pin]) -> dict[str, Pin]:
    """What the baseline shares with the candidate stands once."""
    return dict(candidate) | {
        _OF_BASELINE + role: pin
        for role, pin in baseline.items()
        if role in _DRAFT_ROLES or pin != candidate.get(role)
    }


def pins_of_arm(pins: Mapping[str, Pin], arm: str) -> dict[str, Pin]:
    """By role. The control is a copy of the baseline."""
    of_candidate = {role: pin for role, pin in pins.items() if not role.startswith(_OF_BASELINE)}
    if arm not in ("baseline", "control"):
        return of_candidate
    shared = {role: pin for role, pin in of_candidate.items() if role not in _DRAFT_ROLES}
    return shared | {
        role.removeprefix(_OF_BASELINE): pin for role, pin in pins.items() if role.startswith(_OF_BASELINE)
    }
