"""Are the candidate's replies as usable as the baseline's, and made of the same parts?

Both arms answer the same requests, so only those on which they disagree tell anything: a sign test.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from paircard.evidence import (
    PARTS,
    Evidence,
    Facts,
    Finding,
    Status,
    Wording,
    defect_of,
    reply_parts,
    shows_marker,
)
from paircard.figures import ARMS, CellData, ReplyPair
from paircard.verdict.answers.closeness import GROSS_SHIFT, wording_may_differ
from paircard.verdict.gates.answers import (
    control_pairs,
    untimed_divergences,
    untimed_greedy_pairs,
    untimed_pairs,
)
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import fisher_test, sign_test
from paircard_loadgen import MOST_TOKEN_IDS, Defect, Record, joined_fields

# The one-sided p-values below which a difference rejects the pair, and keeps it from being accepted.
_SURE = 1e-4
_SUSPECT = 0.005
# A part or a finish reason may shift by this share of replies, as where the last token meets max_tokens.
_TRIFLE = 0.02
# Under greedy decoding so many defects are suspect already, if the baseline has none at all.
_GREEDY_DEFECTS = 3
# The same goes for so many replies that show a special token's text.
_GREEDY_MARKERS = 2
_SAMPLED_MARKERS = 4
# So many replies with the same text in other parts are no odd chunk of the baseline's own.
_SPLIT_REPLIES = 3
# In characters. A parser holds back the end of a text that may begin a tag.
_LONGEST_TAG = 32
# Rounding may part timed answers by this share more than the untimed ones, in which it was checked.
_DRIFT_SHARE = 0.35
_DRIFT_ALPHA = 1e-3
_CHECK_PARSER = "Do not deploy it. Look for a parser that fails on chunks of several tokens."
# Something that a reply has: a part that is not empty, or a finish reason.
_Trait = tuple[Literal["part", "finish"], str]


class RepliesAgree(Facts):
    code = "replies"
    compared: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"In {self.compared} pairs of replies, parts and finish reasons agree as far as chance allows, "
            "and none is unusable."
        )


def replies_gate(evidence: Evidence) -> Iterator[Finding]:
    """Judges every whole reply, timed or not. Broken replies under any load rule a pair out."""
    if not evidence.completed_loads("timed"):
        return
    cells = [CellData(evidence, cell) for cell in evidence.cells]
    pairs = [*untimed_greedy_pairs(evidence), *untimed_pairs(evidence, "samples")]
    pairs += [pair for cell in cells for pair in cell.all_replies]
    if not pairs:
        return
    is_close = wording_may_differ(evidence)
    is_sampled = is_close or any(cell.samples for cell in cells)
    findings = [
        *_markers(evidence, is_sampled),
        *_defects(evidence, pairs, is_sampled),
        *_shifts(pairs, GROSS_SHIFT if is_close else _TRIFLE),
        *_misparsed(evidence, pairs),
    ]
    yield from findings or [RepliesAgree(len(pairs)).finding("pass")]


def _status(p_value: float, in_candidate_alone: bool) -> Status:
    if p_value < _SURE:
        return "reject"
    return "inconclusive" if p_value < _SUSPECT or in_candidate_alone else "note"


class MarkersShown(Facts):
    code = "markers_shown"
    category = "curable"
    worth_knowing = True
    baseline: int
    candidate: int

    def wording(self, status: Status) -> Wording:
        remedies: dict[Status, str] = {
            "inconclusive": "Read them in records/. Look for an engine bug under load.",
            "reject": "Do not deploy it. Look for an engine bug under load.",
        }
        return Wording(
            f"{self.candidate} of the candidate's replies show the text of a special token, against "
            f"{self.baseline} of the baseline's.",
            remedies.get(status),
        )


def _markers(evidence: Evidence, is_sampled: bool) -> Iterator[Finding]:
    """A sound server hardly ever shows a special token's text, so replies that were cut off count too."""
    requests_by_arm: dict[str, set[int]] = {arm: set() for arm in ARMS}
    for place, records in evidence.records.items():
        if place.arm in ARMS and place.phase not in ("repeat", "search"):
            requests_by_arm[place.arm] |= {record.request for record in records if shows_marker(record)}
    baseline, candidate = requests_by_arm.values()
    if candidate - baseline:
        p_value = sign_test(len(baseline - candidate), len(candidate - baseline))
        is_alone = not baseline and len(candidate) >= (_SAMPLED_MARKERS if is_sampled else _GREEDY_MARKERS)
        yield MarkersShown(len(baseline), len(candidate)).finding(_status(p_value, is_alone))


class ReplyDefect(msgspec.Struct):
    case: Defect

    def predicate(self) -> str:
        match self.case:
            case "empty":
                return "are empty"
            case "format":
                return "do not obey response_format"
            case "tool_call":
                return "have a tool call that is missing, does not parse or breaks its schema"


class RepliesUnusable(Facts):
    code = "replies_unusable"
    category = "curable"
    worth_knowing = True
    defect: ReplyDefect
    baseline: int
    candidate: int
    compared: int

    def wording(self, status: Status) -> Wording:
        remedies: dict[Status, str] = {
            "inconclusive": "Read them in records/, or send more requests.",
            "reject": "Do not deploy it. Look for a parser or a grammar that fails under speculation.",
        }
        return Wording(
            f"{self.candidate} of the candidate's {self.compared} replies {self.defect.predicate()}, "
            f"against {self.baseline} of the baseline's.",
            remedies.get(status),
        )


def _defects(evidence: Evidence, pairs: Sequence[ReplyPair], is_sampled: bool) -> Iterator[Finding]:
    def defect_in(reply: Record) -> Defect | None:
        fields = joined_fields(evidence.pair.traffic.load.body, evidence.requests[reply.request].extra)
        return defect_of(reply, fields)

    defects = [(defect_in(baseline), defect_in(candidate)) for baseline, candidate in pairs]
    in_baseline = Counter(baseline for baseline, _ in defects if baseline)
    in_candidate = Counter(candidate for _, candidate in defects if candidate)
    for defect in sorted(in_baseline | in_candidate):
        in_both = defects.count((defect, defect))
        p_value = sign_test(in_baseline[defect] - in_both, in_candidate[defect] - in_both)
        is_alone = not in_baseline[defect] and in_candidate[defect] >= _GREEDY_DEFECTS and not is_sampled
        facts = RepliesUnusable(ReplyDefect(defect), in_baseline[defect], in_candidate[defect], len(pairs))
        yield facts.finding(_status(p_value, is_alone))


class TraitShifted(Facts):
    code = "parts_differ"
    case: Literal["part", "finish"]
    name: str
    # How many replies have it in that arm only.
    baseline: int
    candidate: int
    compared: int

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "part":
                trait = f"had {self.name}"
                remedy = _CHECK_PARSER
            case "finish":
                trait = f"ended with '{self.name}'"
                remedy = "Do not deploy it. Look for a parser or a stop rule that fails under speculation."
        return Wording(
            f"Of {self.compared} replies, {self.baseline} {trait} in the baseline only, and "
            f"{self.candidate} in the candidate only.",
            remedy,
        )


def _traits(reply: Record) -> set[_Trait]:
    parts = zip(PARTS, reply_parts(reply), strict=True)
    traits: set[_Trait] = {("part", name) for name, text in parts if text}
    traits.add(("finish", str(reply.finish_reason)))
    return traits


def _shifts(pairs: Sequence[ReplyPair], allowed_share: float) -> Iterator[Finding]:
    traits = [(_traits(baseline), _traits(candidate)) for baseline, candidate in pairs]
    lost = Counter(trait for baseline, candidate in traits for trait in baseline - candidate)
    gained = Counter(trait for baseline, candidate in traits for trait in candidate - baseline)
    for trait in sorted(lost | gained):
        fewer, more = sorted((lost[trait], gained[trait]))
        if sign_test(fewer, more) < _SURE and more - fewer > allowed_share * len(pairs):
            case, name = trait
            yield TraitShifted(case, name, lost[trait], gained[trait], len(pairs)).finding("reject")
            return


class PartsMisparsed(Facts):
    code = "parts_differ"
    # What was the same in both arms.
    case: Literal["tokens", "text"]
    name: str
    count: int

    def wording(self, status: Status) -> Wording:
        pronoun = "them" if self.case == "tokens" else "it"
        return Wording(
            f"In {self.count} replies both arms wrote the same {self.case}, and the candidate made other "
            f"{self.name} of {pronoun}.",
            _CHECK_PARSER,
        )


def _misparsed(evidence: Evidence, pairs: Sequence[ReplyPair]) -> Iterator[Finding]:
    """The same tokens must come out as the same parts. Some replies have no token ids, but their text."""
    control = control_pairs(evidence)
    baseline_quirks = _unequal_parts(_with_same_tokens(control))
    by_tokens = _unequal_parts(_with_same_tokens(untimed_pairs(evidence, "answers")))
    for name, count in by_tokens.most_common(1):
        if name not in baseline_quirks:
            yield PartsMisparsed("tokens", name, count).finding("reject")
            return
    alike: dict[Literal["tokens", "text"], list[ReplyPair]] = {
        "tokens": [] if control else _with_same_tokens(pairs),
        "text": [pair for pair in pairs if pair[0].text == pair[1].text],
    }
    for case, same in alike.items():
        # With no second go of the baseline's to show its own quirks, a trifle is put down to those.
        fewest = _SPLIT_REPLIES if control else max(_SPLIT_REPLIES, _TRIFLE * len(same))
        for name, count in _unequal_parts(same).most_common(1):
            if count >= fewest and name not in baseline_quirks:
                yield PartsMisparsed(case, name, count).finding("reject")
                return


def _with_same_tokens(pairs: Sequence[ReplyPair]) -> list[ReplyPair]:
    return [
        (reference, other)
        for reference, other in pairs
        if 0 < len(reference.token_ids) < MOST_TOKEN_IDS and reference.token_ids == other.token_ids
    ]


def _unequal_parts(pairs: Sequence[ReplyPair]) -> Counter[str]:
    """In how many pairs each part differs."""
    counts: Counter[str] = Counter()
    for reference, other in pairs:
        expected = dict(zip(PARTS, reply_parts(reference), strict=True))
        actual = dict(zip(PARTS, reply_parts(other), strict=True))
        names: Sequence[str] = PARTS
        # A reply that was cut short may end inside a tag, so only reasoning that both had closed is compared.
        if reference.finish_reason == "length":
            names = ["reasoning"] if expected["content"] and actual["content"] else []
            settled = max(0, min(len(reference.text), len(other.text)) - _LONGEST_TAG)
            if (
                not (reference.tool_calls or other.tool_calls)
                and reference.text[:settled] != other.text[:settled]
            ):
                names = PARTS
        counts.update(name for name in names if expected[name] != actual[name])
    return counts


class AnswersDrift(Facts):
    code = "answers_drift"
    # So many of the timed answers differ.
    differing: int
    compared: int
    # So many of the untimed ones did.
    before: int
    untimed: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.differing} of {self.compared} timed answers differ from the baseline's, against "
            f"{self.before} of {self.untimed} in the untimed comparison, where rounding was checked.",
            "Read the candidate's late replies in records/. Something may go wrong as it runs.",
        )


def drift_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """Timed replies have no log-probabilities, so only how often they differ can be held to the untimed."""
    untimed = [side for side in untimed_divergences(data) if side.compared]
    if not untimed or wording_may_differ(data.evidence):
        return
    usual = min(untimed, key=lambda side: (side.identical / side.compared, -side.compared))
    late_requests = {record.request for load in data.loads("candidate")[-2:] for record in load.records}
    late_pairs = [pair for pair in data.greedy_replies if pair[0].request in late_requests]
    for pairs in (data.greedy_replies, late_pairs):
        differing = sum(baseline.text != candidate.text for baseline, candidate in pairs)
        if not pairs or differing / len(pairs) <= usual.differing / usual.compared + _DRIFT_SHARE:
            continue
        if fisher_test(differing, len(pairs), usual.differing, usual.compared) < _DRIFT_ALPHA:
            yield AnswersDrift(differing, len(pairs), usual.differing, usual.compared).finding("inconclusive")
            return
