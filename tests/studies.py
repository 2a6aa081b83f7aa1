"""Evidence with figures that a test sets. Untouched, it is an honest candidate that is twice as fast."""

import itertools
import random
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
from paircard.plan import Address, LoadTable, Plan, Workload
from paircard.plan.tables import Target
from paircard.report import worded_card
from paircard.report.advice import advised
from paircard.verdict import make_card
from paircard_loadgen import Record, Request, Settings, Timing
from paircard_servers import Exchange, GpuUse, Hardware, Pin, Snapshot, StartupFacts
from paircard_servers.engines import engine_named

TOKENS, REQUESTS, TTFT = 41, 8, 20.0
SPECULATION = {"method": "draft_model", "model": "org/draft", "num_speculative_tokens": 3}
PLAN = Plan(Target("org/target"), SPECULATION, load=LoadTable([1], 6, 6), workload=[Workload("short", 48)])
ATTACHED = {"baseline": Address("http://a"), "candidate": Address("http://b")}


def outcome(study):
    card = study.card()
    assert card.verdict == "accept" or all(
        reason.remedy or reason.code == "undecided" for reason in card.reasons
    )
    return card.verdict, *sorted({reason.code for reason in card.reasons if reason.blocks})


def said(study, status):
    card = study.card()
    codes = {f.code for f in (*card.findings, *card.cells[0].findings) if f.status == status}
    return codes - {"few_requests"}  # Every study here is that small.


def exchange(text="The sea is wide.", stop=None, finish="length", **fields):
    reply = {
        "id": "x",
        "object": "chat.completion",
        "model": "m",
        "usage": {"completion_tokens": 16},
    } | fields
    reply["choices"] = [{"message": {"content": text}, "finish_reason": finish}]
    return Exchange({"max_tokens": 16} | ({"stop": [stop]} if stop else {}), [reply])


def words(request, count=TOKENS):
    draw = random.Random(request)
    return [draw.randrange(1000) for _ in range(count)]


def answer(record, ids):
    record.text, record.token_ids = "".join(f" w{token:03}" for token in ids), ids


@dataclass
class Side:
    # Latency in ms by place.
    latency: object
    config: dict | None
    counters: dict | None
    kv_tokens: int | None = 1000
    weights_gib: float = 1.0
    runner: str = "V2"
    exchanges: dict = field(
        default_factory=lambda: {"whole": exchange(), "whole_stop": exchange("The", " sea")}
    )
    # Hooks: (record, place) changes the record; (played) returns another.
    on_record: object = None
    on_play: object = None


class Study:
    def __init__(self, **plan):
        self.plan, self.launch_of, self.rounds = replace(PLAN, **plan), lambda _: 1, None
        shared = {"model.model": "org/target", "model.revision": "a" * 40, "model.max_model_len": 100}
        config = {f"speculative.{key}": value for key, value in SPECULATION.items()}
        config |= {"speculative.draft.model": "org/draft", "speculative.draft.revision": "b" * 40}
        counters = {
            "cache_queries": 1000,
            "cache_hits": 100,
            "preemptions": 0,
            "generated": TOKENS * REQUESTS,
        }
        drafts = {"drafts": 128, "draft_tokens": 384, "accepted": 192}
        drafts |= {"accepted_at/0": 96, "accepted_at/1": 64, "accepted_at/2": 32}
        self.baseline = Side(lambda _: 1000.0, shared, counters)
        self.candidate = Side(lambda _: 500.0, shared | config, counters | drafts)
        self.control, self.draft = (Side(lambda _: 1000.0, dict(shared), counters) for _ in range(2))
        self.stopped = Stopped("finished")
        self.engine = engine_named(None)

    def card(self):
        evidence = self.evidence()
        return advised(worded_card(make_card(evidence, ""), evidence.engine_of("candidate")))

    def evidence(self):
        pins = {"target": Pin("org/target", "a" * 40), "draft": Pin("org/draft", "b" * 40)}
        study = self.plan.study()
        placement = "attached" if study.attached else "together"
        header = RunHeader(
            format=FORMAT, method=METHOD, paircard="", created="", study=study, pins=pins, placement=placement
        )
        header = replace(header, sampling_from={"temperature": "plan"})
        journal, arms, records, requests = [Launched(1, "", Hardware(["GPU"]))], [], {}, {}
        for name, arm in study.arms.items():
            side = getattr(self, name)
            log = StartupFacts(side.runner, side.weights_gib, [])
            arms.append(
                ArmLaunch(
                    Ready(1, name, "1", False, Settings("m"), side.kv_tokens, ["0"], log),
                    side.config,
                    side.exchanges,
                    self._engine_facts(arm, pins),
                )
            )
        for number in range(1 + (self.rounds or self.plan.load.max_rounds)):
            for (loads, count), cell in itertools.product(self._loads(number), self.plan.cells):
                ids = range(len(requests), len(requests) + count)
                requests |= {at: Request(at, cell.workload, ("copy", "code")[at % 2], "", 48) for at in ids}
                for phase, name in loads:
                    place = Place(name, self.launch_of(number), phase, number, *cell)
                    records[place] = [self._record(place, at) for at in ids]
                    journal.append(played := self._play(place, records[place]))
                    if played.timing.overloaded:  # It never gets past its lead-in.
                        lead_in = [replace(record, part="lead-in") for record in records.pop(place)]
                        records[replace(place, phase="lead-in")] = lead_in
            journal.append(RoundDone(number))
        return Evidence(header, requests, [*journal, self.stopped], records, arms)

    def _engine_facts(self, arm, pins):
        pinned = {"revision": pins["draft"].revision} if arm.launch and "model" in arm.speculation else {}
        return self.engine.facts(arm.speculation | pinned, pins["target"])

    def _loads(self, number):
        """Those that share their requests, and how many these are."""
        if number:
            return [([("timed", name) for name in self.plan.study().arms], REQUESTS)]
        samples = [([("samples", "baseline"), ("samples", "candidate")], 32)]
        answers = [([("answers", "baseline"), ("repeat", "baseline"), ("answers", "candidate")], REQUESTS)]
        return samples + answers if self.plan.sampling.temperature else answers

    def _record(self, place, request):
        side = getattr(self, place.arm)
        record = Record(
            request, 0, 1, None, None, TTFT, side.latency(place), 9, TOKENS, 1, [1] * 16, "length"
        )
        answer(record, words(request))
        if (place.arm, place.phase) == ("baseline", "answers"):
            # The token after each is a near-tie, and the one after that is not.
            record.logprobs = [{token: -0.9, token + 1: -1.0, token + 2: -4.0} for token in record.token_ids]
        if side.on_record:
            side.on_record(record, place)
        return record

    def _play(self, place, records):
        side, wall = getattr(self, place.arm), sum(record.latency_ms for record in records) / 1e3
        before = after = None
        if side.counters is not None:
            before, after = (
                Snapshot(True, {name: {"0": 7 + share * count} for name, count in side.counters.items()})
                for share in (0, 1)
            )
        played = Played(place, Timing(wall, 0.01, 0.1, 1), before, after, GpuUse(10, 0.5, 100 * wall, 0), [])
        return side.on_play(played) if side.on_play else played
