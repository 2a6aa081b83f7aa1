"""Are the candidate's replies as usable as the baseline's, and made of the same parts?

Both arms answer the same requests, so only those on which they disagree tell anything: a sign test.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from paircard.evidence import (
    PARTS,
    Evidence,
    Finding,
    Phase,
    Status,
    defect_of,
    finding_of,
    reply_parts,
    shows_marker,
)
from paircard.figures import ARMS, CellData, ReplyPair, reply_pairs
from paircard.verdict.gates.answers import answer_checks, untimed
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import fisher_test, sign_test
from paircard_loadgen import MOST_TOKEN_IDS, Record, joined_fields

# One-sided chances below which a difference rejects the pair, or keeps it from being accepted.
_SURE, _SUSPECT = 1e-4, 0.005
# A part or a finish reason may shift by this share of replies, as where the last token meets max_tokens.
_TRIFLE = 0.02
# Under greedy decoding so many defects are suspect already, if the baseline has none at all.
_GREEDY_DEFECTS = 3
# The same for replies that show a special token's text.
_GREEDY_MARKERS, _SAMPLED_MARKERS = 2, 4
# So many replies with the same text in other parts are no odd chunk of the baseline's own.
_SPLIT_REPLIES = 3
# Rounding may part timed answers by this share more than the untimed ones, in which it was checked.
_DRIFT_SHARE, _DRIFT_ALPHA = 0.35, 1e-3


def _all_pairs(evidence: Evidence) -> list[ReplyPair]:
    phases: tuple[Phase, ...] = ("answers", "samples")
    before = (reply_pairs(*(untimed(evidence, phase, arm) for arm in ARMS)) for phase in phases)
    return list(
        itertools.chain(
            *before, *(CellData(evidence, cell).all_replies for cell in evidence.pair.traffic.cells)
        )
    )


def replies_gate(evidence: Evidence) -> Iterator[Finding]:
    """On every whole reply, timed or not. It holds for every cell: broken replies rule a pair out."""
    if evidence.completed_loads("timed") and (pairs := _all_pairs(evidence)):
        found = [
            *_markers(evidence),
            *_defects(evidence, pairs),
            *_shifts(pairs),
            *_misparsed(evidence, pairs),
        ]
        yield from found or [finding_of("pass", "replies", compared=len(pairs))]


def _markers(evidence: Evidence) -> Iterator[Finding]:
    """A sound server hardly ever shows a special token's text, so replies that were cut off count too."""
    shown = {arm: set[int]() for arm in ARMS}
    for place, records in evidence.records.items():
        if place.arm in ARMS and place.phase not in ("repeat", "search"):
            shown[place.arm] |= {record.request for record in records if shows_marker(record)}
    ours, theirs = shown.values()
    chance = sign_test(len(ours - theirs), len(theirs - ours))
    alone = not ours and len(theirs) >= (_SAMPLED_MARKERS if _samples(evidence) else _GREEDY_MARKERS)
    if theirs - ours:
        yield finding_of(_status(chance, alone), "markers_shown", baseline=len(ours), candidate=len(theirs))


def _samples(evidence: Evidence) -> bool:
    return any(CellData(evidence, cell).lengths_vary for cell in evidence.pair.traffic.cells)


def _status(chance: float, in_candidate_alone: bool) -> Status:
    return (
        "reject" if chance < _SURE else "inconclusive" if chance < _SUSPECT or in_candidate_alone else "note"
    )


def _defects(evidence: Evidence, pairs: Sequence[ReplyPair]) -> Iterator[Finding]:
    def defect(record: Record) -> str | None:
        return defect_of(
            record, joined_fields(evidence.pair.traffic.load.body, evidence.requests[record.request].extra)
        )

    seen = Counter((defect(ours), defect(theirs)) for ours, theirs in pairs)
    for kind in sorted({kind for both in seen for kind in both if kind}):
        baseline, candidate = (sum(n for both, n in seen.items() if both[side] == kind) for side in (0, 1))
        chance = sign_test(baseline - seen[kind, kind], candidate - seen[kind, kind])
        status = _status(chance, not baseline and candidate >= _GREEDY_DEFECTS and not _samples(evidence))
        counts = {"baseline": baseline, "candidate": candidate, "compared": len(pairs)}
        yield finding_of(status, "replies_unusable", defect={"case": kind}, **counts)


def _shifts(pairs: Sequence[ReplyPair]) -> Iterator[Finding]:
    def traits(record: Record) -> set[tuple[str, str]]:
        present = {("part", name) for name, text in zip(PARTS, reply_parts(record), strict=True) if text}
        return present | {("finish", str(record.finish_reason))}

    both = [(traits(ours), traits(theirs)) for ours, theirs in pairs]
    lost, gained = (Counter(trait for two in both for trait in two[side] - two[1 - side]) for side in (0, 1))
    for trait in sorted(lost | gained):
        fewer, more = sorted((lost[trait], gained[trait]))
        if sign_test(fewer, more) < _SURE and more - fewer > _TRIFLE * len(pairs):
            counts = {"baseline": lost[trait], "candidate": gained[trait], "compared": len(pairs)}
            yield finding_of("reject", "parts_differ", case=trait[0], name=trait[1], **counts)
            return


def _unequal_parts(ours: Record, theirs: Record) -> list[str]:
    """A reply that was cut short may end inside a tag, so only reasoning that both had closed is compared."""
    parts = dict(zip(PARTS, zip(reply_parts(ours), reply_parts(theirs), strict=True), strict=True))
    if ours.finish_reason == "length":
        parts = {"reasoning": parts["reasoning"]} if all(parts["content"]) else {}
    return [name for name, (one, other) in parts.items() if one != other]


def _misparsed(evidence: Evidence, pairs: Sequence[ReplyPair]) -> Iterator[Finding]:
    """The same tokens must come out as the same parts. Timed replies have no token ids, but their text."""

    def unequal(phase: Phase, arm: str) -> list[str]:
        return [
            name
            for ours, theirs in reply_pairs(
                untimed(evidence, "answers", "baseline"), untimed(evidence, phase, arm)
            )
            if 0 < len(ours.token_ids) < MOST_TOKEN_IDS and ours.token_ids == theirs.token_ids
            for name in _unequal_parts(ours, theirs)
        ]

    own_quirks = unequal("repeat", "baseline")
    by_tokens = Counter(unequal("answers", "candidate"))
    by_text = Counter(
        name for pair in pairs if pair[0].text == pair[1].text for name in _unequal_parts(*pair)
    )
    for case, counts, fewest in (("tokens", by_tokens, 1), ("text", by_text, _SPLIT_REPLIES)):
        for name, count in counts.most_common(1):
            if count >= fewest and name not in own_quirks:
                yield finding_of("reject", "parts_differ", case=case, name=name, count=count)
                return


def drift_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """Timed replies have no log-probabilities, so only how often they differ can be held to the untimed."""
    checks = (check for check in answer_checks(data.evidence) if check.workload == data.cell.workload)
    sides = [side for check in checks for side in (check.candidate, check.control) if side.compared]
    if not sides:
        return
    usual = min(sides, key=lambda side: (side.identical / side.compared, -side.compared))
    latest = {record.request for load in data.loads("candidate")[-2:] for record in load.records}
    for pairs in (data.greedy_replies, [pair for pair in data.greedy_replies if pair[0].request in latest]):
        differing, before = (
            sum(ours.text != theirs.text for ours, theirs in pairs),
            usual.compared - usual.identical,
        )
        more = pairs and differing / len(pairs) > before / usual.compared + _DRIFT_SHARE
        if more and fisher_test(differing, len(pairs), before, usual.compared) < _DRIFT_ALPHA:
            counts = {
                "differing": differing,
                "compared": len(pairs),
                "before": before,
                "untimed": usual.compared,
            }
            yield finding_of("inconclusive", "answers_drift", **counts)
            return
