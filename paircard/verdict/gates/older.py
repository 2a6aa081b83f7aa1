"""What evidence that an older method measured cannot show."""

from collections.abc import Iterator

from paircard.evidence import Evidence, Finding, finding_of


def not_recorded_gate(evidence: Evidence) -> Iterator[Finding]:
    for what in evidence.header.not_recorded:
        yield finding_of("note", "not_recorded", case=what)
