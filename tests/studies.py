"""Evidence with figures that a test sets. Untouched, it is an honest candidate that is twice as fast."""

import functools
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard.evidence import (
    FORMAT,
    METHOD,
    ArmLaunch,
    Evidence,
    Place,
    Played,
    Ready,
    RoundDone,
    RunHeader,
    Stopped,
)
from paircard.evidence.types import Launched
from paircard.plan import LoadTable, Plan, Workload
from paircard.plan.tables import ArmTable, Target
from paircard.report import advised, to_markdown
from paircard.result import Analysis
from paircard.verdict import make_card
from paircard_loadgen import Record, Request, Settings, Timing
from paircard_servers import Exchange, GpuUse, Hardware, Pin, Snapshot, StartupFacts
from paircard_servers.engines import engine_named

# The tokens of a reply, the requests of a load, and the TTFT in ms.
TOKENS = 41
REQUESTS = 8
TTFT = 20.0
SAMPLED_REQUESTS = 32
SPECULATION = {"method": "draft_model", "model": "org/draft", "num_speculative_tokens": 3}
PLAN = Plan(Target("org/target"), SPECULATION, load=LoadTable([1], 6, 6), workload=[Workload("short", 48)])
PINS = {"target": Pin("org/target", "a" * 40), "draft": Pin("org/draft", "b" * 40)}
ATTACHED = {"baseline": ArmTable("http://a"), "candidate": ArmTable("http://b")}


def outcome_of(card):
    """The verdict, followed by the codes that block the card. Each of those must name a remedy."""
    if card.verdict != "accept":
        assert [
            reason.code for reason in card.reasons if not reason.remedy and reason.code != "undecided"
        ] == []
    return card.verdict, *sorted({reason.code for reason in card.reasons if reason.blocks})


def codes_of(card, status):
    """The codes with this status, for the pair and its first cell."""
    codes = {
        finding.code for finding in (*card.findings, *card.cells[0].findings) if finding.status == status
    }
    return codes - {"few_requests"}  # Every made-up pair is that small.


def markdown_of(pair):
    return to_markdown(Analysis.of_evidence(pair.evidence(), digest="").document())


def setting(when=lambda record, place: True, **fields):
    """A hook that sets these fields of each record for which `when` holds."""

    def change(record, place):
        if when(record, place):
            for name, value in fields.items():
                setattr(record, name, value)

    return change


def exchange(text="The sea is wide.", stop=None, finish="length", **fields):
    """A minimal request and its reply. `fields` replace those of the reply."""
    request = {"max_tokens": 16}
    if stop:
        request["stop"] = [stop]
    reply = {"id": "x", "object": "chat.completion", "model": "m", "usage": {"completion_tokens": 16}}
    choice = {"message": {"content": text}, "finish_reason": finish}
    return Exchange(request, [reply | fields | {"choices": [choice]}])


def words(request, count=TOKENS):
    """The token ids with which both arms answer this request."""
    return list(_drawn_tokens(request, count))


@functools.cache
def _drawn_tokens(request, count):
    draw = random.Random(request)
    return tuple(draw.randrange(1000) for _ in range(count))


@functools.cache
def _text_of(token_ids):
    return "".join(f" w{token:03}" for token in token_ids)


def answer(record, token_ids):
    record.token_ids = token_ids
    record.text = _text_of(tuple(token_ids))


def _usual_exchanges():
    return {"whole": exchange(), "whole_stop": exchange("The", " sea")}


@dataclass
class MadeUpArm:
    # It gives the latency in ms at a place.
    latency: Callable[[Place], float]
    config: dict | None
    # How far each counter rises in a load.
    counters: dict | None
    kv_tokens: int | None = 1000
    weights_gib: float = 1.0
    runner: str = "V2"
    exchanges: dict = field(default_factory=_usual_exchanges)
    # These hooks change each record in place, and replace each load's entry in the journal.
    on_record: Callable[[Record, Place], object] | None = None
    on_play: Callable[[Played], Played] | None = None


class MadeUpPair:
    """The keywords replace tables of the plan."""

    def __init__(self, **tables):
        self.plan = replace(PLAN, **tables)
        # How many rounds were played, if not the plan's maximum.
        self.rounds = None
        self.stopped = Stopped("finished")
        # Those that the machine lists.
        self.gpus = ["GPU"]
        self.engine = engine_named(None)
        config = {"model.model": "org/target", "model.revision": "a" * 40, "model.max_model_len": 100}
        counters = {
            "cache_queries": 1000,
            "cache_hits": 100,
            "preemptions": 0,
            "generated": TOKENS * REQUESTS,
        }
        self.baseline = MadeUpArm(lambda _: 1000.0, config, counters)
        self.control = MadeUpArm(lambda _: 1000.0, dict(config), counters)
        self.draft = MadeUpArm(lambda _: 1000.0, dict(config), counters)
        speculation = {f"speculative.{key}": value for key, value in SPECULATION.items()}
        speculation |= {"speculative.draft.model": "org/draft", "speculative.draft.revision": "b" * 40}
        drafts = {"drafts": 128, "draft_tokens": 384, "accepted": 192}
        drafts |= {"accepted_at/0": 96, "accepted_at/1": 64, "accepted_at/2": 32}
        self.candidate = MadeUpArm(lambda _: 500.0, config | speculation, counters | drafts)

    def card(self):
        return advised(make_card(self.evidence(), ""))

    def evidence(self):
        study = self.plan.study()
        header = RunHeader(
            format=FORMAT,
            method=METHOD,
            paircard="",
            created="",
            study=study,
            pins=dict(PINS),
            placement="attached" if study.attached else "together",
            sampling_from={"temperature": "plan"},
        )
        journal = [Launched(1, "", Hardware(self.gpus))]
        requests = {}
        records = {}
        for number in range(1 + (self.rounds or self.plan.load.max_rounds)):
            for (loads, count), cell in itertools.product(self._loads(number, study), self.plan.cells):
                ids = range(len(requests), len(requests) + count)
                for request in ids:
                    kind = "code" if request % 2 else "copy"
                    requests[request] = Request(request, cell.workload, kind, "", 48)
                for phase, arm in loads:
                    place = Place(arm, 1, phase, number, *cell)
                    replies = [self._record(place, request) for request in ids]
                    played = self._played(place, replies)
                    journal.append(played)
                    if played.timing.overloaded:  # It never gets past its lead-in.
                        place = replace(place, phase="lead-in")
                        replies = [replace(reply, part="lead-in") for reply in replies]
                    records[place] = replies
            journal.append(RoundDone(number))
        launches = [self._launch(name, arm) for name, arm in study.arms.items()]
        return Evidence(header, requests, [*journal, self.stopped], records, launches)

    def _launch(self, name, planned):
        arm = getattr(self, name)
        log = StartupFacts(arm.runner, arm.weights_gib, [])
        ready = Ready(
            1, name, "1", False, Settings("m"), arm.kv_tokens, ["0"] if planned.launch else None, log
        )
        speculation = dict(planned.speculation)
        if planned.launch and "model" in speculation:
            speculation["revision"] = PINS["draft"].revision
        return ArmLaunch(ready, arm.config, arm.exchanges, self.engine.facts(speculation, PINS["target"]))

    def _loads(self, number, study):
        """A round's groups of loads that share their requests, each with the number of those requests."""
        if number:
            return [([("timed", arm) for arm in study.arms], REQUESTS)]
        samples = ([("samples", "baseline"), ("samples", "candidate")], SAMPLED_REQUESTS)
        answers = ([("answers", "baseline"), ("repeat", "baseline"), ("answers", "candidate")], REQUESTS)
        return [samples, answers] if self.plan.sampling.temperature else [answers]

    def _record(self, place, request):
        arm = getattr(self, place.arm)
        record = Record(
            request=request,
            sent_s=0,
            ended_s=1,
            ttft_ms=TTFT,
            latency_ms=arm.latency(place),
            prompt_tokens=9,
            output_tokens=TOKENS,
            first_chunk_tokens=1,
            gaps_us=[1] * 16,
            finish_reason="length",
        )
        answer(record, words(request))
        if place.arm == "baseline" and place.phase == "answers":
            # The token after each is a near-tie, and the one after that is not.
            record.logprobs = [{token: -0.9, token + 1: -1.0, token + 2: -4.0} for token in record.token_ids]
        if arm.on_record:
            arm.on_record(record, place)
        return record

    def _played(self, place, records):
        arm = getattr(self, place.arm)
        before = None
        after = None
        if arm.counters is not None:
            before = Snapshot(True, {name: {"0": 7} for name in arm.counters})
            after = Snapshot(True, {name: {"0": 7 + rise} for name, rise in arm.counters.items()})
        seconds = sum(record.latency_ms for record in records) / 1e3
        gpu = GpuUse(10, 0.5, 100 * seconds, 0)
        played = Played(place, Timing(seconds, 0.01, 0.1, 1), before, after, gpu, compilations=[])
        return arm.on_play(played) if arm.on_play else played
