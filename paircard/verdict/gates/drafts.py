"""Gates on drafts: that the arms make them as planned, and that their acceptance is sound and lasts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import linear_regression
from typing import Literal

from paircard.evidence import CountedLoad, Facts, Finding, Status, Wording
from paircard.figures import ARMS, CellData, reported_counters, succeeded
from paircard.verdict.diagnosis import acceptance
from paircard.verdict.phrases import NO_SPECULATION_IN_BASELINE, REACH_METRICS
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import slopes_down
from paircard_servers import LOOKUP_METHODS

# So many drafted tokens with none accepted is no chance.
_ENOUGH_DRAFTED = 100
# A method that drafts in this share of steps is taken to draft in every step.
_EVERY_STEP = 0.97
# A fall in acceptance counts if it is by this share and these points, and this unlikely under a level one.
_FALL_SHARE = 0.3
_FALL_POINTS = 0.1
_FALL_ALPHA = 0.001
# Single replies can make a fall sure. With more than a few rounds, the rounds must hint at it too, since one
# lucky round is no fall.
_FEW_ROUNDS = 5
_HINT_ALPHA = 0.02


class BaselinePlain(Facts):
    code = "baseline_plain"

    def wording(self, status: Status) -> Wording:
        return Wording("The baseline made no drafts.")


class BaselineDrafted(Facts):
    code = "baseline_speculated"
    drafted: int

    def wording(self, status: Status) -> Wording:
        message = f"The baseline speculated too: it drafted {self.drafted} tokens."
        return Wording(message, NO_SPECULATION_IN_BASELINE)


class BaselineUnobserved(Facts):
    code = "baseline_unobserved"

    def wording(self, status: Status) -> Wording:
        message = "The baseline's counters were unreadable or reset, so nothing shows whether it speculated."
        return Wording(message, REACH_METRICS)


class BaselineDraftsAsPlanned(Facts):
    code = "baseline_drafts"

    def wording(self, status: Status) -> Wording:
        return Wording("The baseline made drafts, as planned.")


class BaselineMadeNoDrafts(Facts):
    code = "baseline_inactive"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The baseline is to speculate, and made no drafts.",
            "Check its draft settings, and that the requests fit the draft's length limit.",
        )


class DraftsUncounted(Facts):
    code = "as_declared"
    arm: str
    case: Literal["uncounted"] = "uncounted"

    def wording(self, status: Status) -> Wording:
        return Wording(f"The {self.arm} has no counters of drafts: whether it speculates is as declared.")


def baseline_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """Counters that lag would still show drafts sooner or later, so those of half of the rounds will do."""
    study = data.evidence.pair
    rises = [played.counter_rises for played in data.plays("baseline")]
    readable = [Counter(rise) for rise in rises if rise is not None]
    counters = data.counters("baseline")
    if 2 * len(readable) >= len(rises):
        counters = (counters or Counter()) | sum(readable, Counter())
    if counters is None or not data.shows_drafts("baseline"):
        if study.changes_speculation:
            yield BaselineUnobserved().finding("inconclusive")
        else:
            yield DraftsUncounted("baseline").finding("note")
    elif drafted := counters["draft_tokens"] or counters["drafts"]:
        if study.baseline.speculates:
            yield BaselineDraftsAsPlanned().finding("pass")
        else:
            yield BaselineDrafted(drafted).finding("inconclusive")
    elif study.baseline.speculates and not data.scheduled_off("baseline"):
        yield BaselineMadeNoDrafts().finding("inconclusive" if study.changes_speculation else "note")
    else:
        yield BaselinePlain().finding("pass")


class CandidateDrafted(Facts):
    code = "speculated"

    def wording(self, status: Status) -> Wording:
        return Wording("The candidate made drafts.")


class AcceptanceUntrusted(Facts):
    code = "acceptance_untrusted"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The candidate's counters do not agree with its replies, so its acceptance is unknown. "
            "Its speed does not rest on them.",
            "Read /metrics from one replica, with no cache in between.",
        )


class SpeculationUnobserved(Facts):
    code = "speculation_unobserved"

    def wording(self, status: Status) -> Wording:
        message = "The candidate's counters were unreadable or reset, so nothing shows that it speculated."
        return Wording(message, REACH_METRICS)


class ScheduledOff(Facts):
    code = "speculation_off"

    def wording(self, status: Status) -> Wording:
        return Wording("The schedule turns drafts off at this load.")


class ScheduledLikeBaseline(Facts):
    code = "schedule_unchanged"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The schedule drafts as the baseline does at this load, so it only has to do no harm here."
        )


class CandidateDraftedUnplanned(Facts):
    code = "candidate_speculated"
    drafted: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate is not to speculate, and drafted {self.drafted} tokens.",
            "State its speculation under [speculation], or start it without.",
        )


class NoDraftsMade(Facts):
    code = "speculation_inactive"
    # What showed it.
    case: Literal["counters", "replies"]

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "counters":
                remedy = "Check its draft settings, and that the requests fit the draft's length limit."
            case "replies":
                remedy = "Check its draft settings, and its start-up log."
        return Wording("The candidate made no drafts.", remedy)


def speculation_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    study = data.evidence.pair
    counters = data.counters("candidate")
    if not study.candidate.speculates:
        if counters and counters["draft_tokens"]:
            yield CandidateDraftedUnplanned(counters["draft_tokens"]).finding("inconclusive")
        return
    if data.need_not_gain:
        yield ScheduledLikeBaseline().finding("note")
    rises = (played.counter_rises or {} for played in data.plays("candidate"))
    if counters is None and any(rise.get("draft_tokens") for rise in rises):
        yield CandidateDrafted().finding("pass")
        yield AcceptanceUntrusted().finding("note")
    elif counters and counters["drafts"] and not data.shows_drafts("candidate"):
        yield CandidateDrafted().finding("pass")  # Its steps are counted, though its replies tell no drafts.
    elif counters is None or not data.shows_drafts("candidate"):
        if study.changes_speculation:
            yield SpeculationUnobserved().finding("inconclusive")
        else:
            yield DraftsUncounted("candidate").finding("note")
    elif data.scheduled_off("candidate") and not (data.cell.rate and counters["draft_tokens"]):
        yield ScheduledOff().finding("note")  # A batch that shrinks for a moment may still get drafts.
    elif counters["draft_tokens"]:
        yield CandidateDrafted().finding("pass")
    else:
        by_replies = "drafts" not in counters and any(
            reply.draft_tokens == 0 for reply in data.records("candidate")
        )
        # A speculation that both arms share may find nothing to draft in this traffic.
        is_shared_silence = not study.changes_speculation and acceptance(data, "baseline") is None
        facts = NoDraftsMade("replies" if by_replies else "counters")
        yield facts.finding("note" if is_shared_silence else "reject")


class NoneAccepted(Facts):
    code = "acceptance_zero"
    worth_knowing = True
    drafted: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Not one of {self.drafted} drafted tokens was accepted. That is a fault, not a poor fit.",
            "Check the draft's weights, and that the prompts fit its context.",
        )


class AcceptanceDecays(Facts):
    code = "acceptance_decays"
    worth_knowing = True
    first: float
    last: float
    rounds: int
    curable: bool

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Acceptance fell from {self.first:.0%} to {self.last:.0%} over {self.rounds} rounds, "
            "so the speed that was measured will not last.",
            "Look for an engine bug that builds up as the server runs.",
        )


def acceptance_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A win is not one of speculation if nothing was accepted, and will not last if acceptance does not."""
    counters = data.counters("candidate") or Counter()
    rates = _acceptance_by_round(data)
    facts: Facts
    if counters["draft_tokens"] >= _ENOUGH_DRAFTED and not counters["accepted"]:
        facts = NoneAccepted(counters["draft_tokens"])
    elif shown_by := _decay_shown_by(data, rates):
        # The replies of a round may share its luck, so only further rounds can confirm what they show.
        facts = AcceptanceDecays(rates[0], rates[-1], rounds=len(rates), curable=shown_by == "replies")
    else:
        return
    yield facts.finding("inconclusive" if judge.wins(data.rounds) else "note")


def _acceptance_by_round(data: CellData) -> list[float]:
    trusted = {load.place for load in data.trusted_loads("candidate") or []}
    rates = []
    for load in data.loads("candidate"):
        rises = load.played.counter_rises if load.played and load.place in trusted else None
        counted = rises if rises and "draft_tokens" in rises else reported_counters(succeeded(load.records))
        if counted and counted["draft_tokens"]:
            rates.append(counted.get("accepted", 0) / counted["draft_tokens"])
    return rates


def _decay_shown_by(data: CellData, rates: Sequence[float]) -> Literal["rounds", "replies"] | None:
    """The counters must show a large fall, and either their rounds or the single replies a sure one."""
    count = len(rates)
    if count < 3:
        return None
    # Acceptance may fall along a line, or in one step after which it stays low. Each shape is a regressor.
    line = list(range(count))
    steps = [[int(index >= step) for index in line] for step in range(1, count - 1)]
    shapes = [line, *steps]
    alpha = _FALL_ALPHA / len(shapes)
    falling = [shape for shape in shapes if _is_large_fall(shape, rates)]
    if any(slopes_down(shape, rates, alpha) for shape in falling):
        return "rounds"
    loads = data.loads("candidate")
    if count != len(loads):
        return None
    for shape in falling:
        is_hinted = count <= _FEW_ROUNDS or slopes_down(shape, rates, _HINT_ALPHA / len(shapes))
        if is_hinted and _chunks_shrink(shape, loads, alpha):
            return "replies"
    return None


def _is_large_fall(shape: Sequence[int], rates: Sequence[float]) -> bool:
    slope, start = linear_regression(shape, rates)
    return -slope * shape[-1] > max(_FALL_SHARE * start, _FALL_POINTS)


def _chunks_shrink(shape: Sequence[int], loads: Sequence[CountedLoad], alpha: float) -> bool:
    """Whether single replies have fewer tokens in a chunk as the shape rises."""
    positions = []
    tokens_per_chunk = []
    for position, load in zip(shape, loads, strict=True):
        for reply in succeeded(load.records):
            if reply.later_chunks and reply.tokens_after_first_chunk:
                positions.append(position)
                tokens_per_chunk.append(reply.tokens_after_first_chunk / reply.later_chunks)
    return slopes_down(positions, tokens_per_chunk, alpha)


class MissesCounted(Facts):
    code = "misses_counted"
    worth_knowing = True

    def wording(self, status: Status) -> Wording:
        return Wording(
            "This engine counts a step in which the lookup finds nothing as a rejected draft, so the "
            "acceptance is lower than that of the matches. The speed does not rest on it."
        )


def lookup_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """No lookup finds something in every step, so one that always drafts counts its misses as drafts."""
    arms = data.evidence.pair.arms
    lookups = [acceptance(data, arm) for arm in ARMS if arms[arm].speculation_method in LOOKUP_METHODS]
    if any(drafts and (drafts.drafting_share or 0) >= _EVERY_STEP for drafts in lookups):
        yield MissesCounted().finding("note")


class PromptsRemembered(Facts):
    code = "remembered"
    worth_knowing = True
    repeated: int
    replies: int

    def wording(self, status: Status) -> Wording:
        observation = (
            f"{self.repeated} of {self.replies} prompts had been sent before, and a server drafts from "
            "its earlier answers."
        )
        if status == "note":
            return Wording(f"{observation} They are left out of the latencies.")
        return Wording(
            f"{observation} Too few others are left to judge.", "Add prompts, so that none repeats."
        )


def memory_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A method that remembers has a perfect draft for a prompt that it meets again, so those do not count."""
    repeated = sum(pair[0].request in data.remembered for pair in data.replies)
    if repeated:
        status: Status = "inconclusive" if 2 * repeated > len(data.replies) else "note"
        yield PromptsRemembered(repeated, len(data.replies)).finding(status)
