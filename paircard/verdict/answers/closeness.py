"""Whether the candidate must give the baseline's answers, or only answers that are close to them."""

from msgspec.structs import replace

from paircard.evidence import Evidence, Finding
from paircard.plan import AnswersMode, Criteria
from paircard.verdict.differences import same_numerics

# Close answers may differ in their lengths, endings and parts, but not by more than this share.
GROSS_SHIFT = 0.25
# The code with which each engine's checks report a sampler that changes the answers.
_LOSSY = "lossy_sampling"


def answers_mode(evidence: Evidence) -> AnswersMode:
    """The plan's, or else the one that the arms call for. Only "close" has a margin that a plan can state."""
    criteria = evidence.pair.criteria
    if criteria.answers:
        return criteria.answers
    return "same" if criteria.max_answer_drift is None and same_numerics(evidence) else "close"


def wording_may_differ(evidence: Evidence) -> bool:
    return answers_mode(evidence) == "close"


def with_loss_allowed(check: Finding, criteria: Criteria) -> Finding:
    """A lossy sampler is refused unless the plan itself says that close answers will do."""
    if check.code != _LOSSY:
        return check
    if criteria.answers == "close":
        return replace(check, status="note", remedy=None)
    return replace(
        check, remedy=f'{check.remedy} To measure it all the same, set criteria.answers = "close".'
    )


def has_lossy_sampler(evidence: Evidence) -> bool:
    return any(check.code == _LOSSY for check in evidence.header.checks)
