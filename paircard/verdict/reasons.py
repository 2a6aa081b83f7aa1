"""Questions about a finding that its reason code answers. A code that this release lacks is a plain gate."""

from paircard.evidence import REASONS, WORTH_KNOWING, Finding
from paircard.verdict.criteria import Undecided


def is_about_speed(finding: Finding) -> bool:
    return REASONS.get(finding.code) == "speed"


def is_worth_knowing(finding: Finding) -> bool:
    return finding.status == "note" and finding.code in WORTH_KNOWING


def is_curable(finding: Finding) -> bool:
    """Whether more rounds can clear it up. Where that depends on what was seen, the fact `curable` says."""
    if finding.code == Undecided.code or REASONS.get(finding.code) == "curable":
        return True
    return bool(finding.facts.get("curable"))
