"""Gates on what a server said of its replies that did not fit what arrived, and on what it was not sent."""

from collections import Counter
from collections.abc import Iterator

from paircard.evidence import Evidence, Finding, Status, finding_of
from paircard.figures import ARMS, CellData
from paircard.verdict.speed import Judge


def flaws_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A candidate that reads less of the prompts than the baseline has less to do."""
    ours, theirs = (Counter(flaw for record in data.records(arm) for flaw in record.flaws) for arm in ARMS)
    for flaw in sorted(ours | theirs):
        unfair = flaw == "prompt_cut" and theirs[flaw] > ours[flaw] and judge.wins(data.rounds)
        status: Status = "inconclusive" if unfair else "note"
        yield finding_of(
            status, "reply_flaws", flaw={"case": flaw}, baseline=ours[flaw], candidate=theirs[flaw]
        )


def omitted_fields_gate(evidence: Evidence) -> Iterator[Finding]:
    if fields := sorted({name for arm in evidence.arms for name in arm.ready.settings.omitted}):
        yield finding_of("note", "fields_omitted", fields=fields)
