"""A cell's whole rounds, gathered from the evidence and paired."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from paircard.evidence import CountedLoad, Evidence, Place, Played, succeeded
from paircard.figures.counters import counter_rises, counters_fit, decoded_tokens, reported_counters
from paircard.figures.flow import Output, output_of
from paircard.figures.measures import ttft_of
from paircard.figures.rounds import Paired, RoundFigures, round_figures
from paircard.figures.sample import Sample
from paircard.figures.work import Reference, Work, decoding_ms_of, steps_of
from paircard.plan import Cell
from paircard_loadgen import Record
from paircard_servers import SCHEDULE

# The two arms that a verdict compares.
ARMS = ("baseline", "candidate")
# One request's reply from each of two arms.
ReplyPair = tuple[Record, Record]
_Group = TypeVar("_Group")


def reply_pairs(first: Iterable[Record], second: Iterable[Record]) -> list[ReplyPair]:
    """The requests that succeeded in both arms, so that a failure cannot flatter a mean."""
    others = {record.request: record for record in succeeded(second)}
    return [(record, others[record.request]) for record in succeeded(first) if record.request in others]


def prompts_keep_their_luck(evidence: Evidence) -> bool:
    """Whether a prompt takes about as many steps under any load, and at any time of the run."""
    arms = evidence.pair.arms
    return not any(SCHEDULE in arms[arm].speculation or evidence.engine_of(arm).remembers for arm in ARMS)


@dataclass(frozen=True)
class CellData:
    evidence: Evidence
    cell: Cell

    @cached_property
    def _loads(self) -> list[CountedLoad]:
        return [load for load in self.evidence.counted_loads() if load.place.cell == self.cell]

    def loads(self, arm: str) -> list[CountedLoad]:
        return [load for load in self._loads if load.place.arm == arm]

    def plays(self, arm: str) -> list[Played]:
        return [load.played for load in self.loads(arm) if load.played]

    def records(self, arm: str) -> list[Record]:
        """The judged records, without any lead-in or tail."""
        return [record for load in self.loads(arm) for record in load.records]

    @cached_property
    def replies(self) -> list[ReplyPair]:
        return reply_pairs(*map(self.records, ARMS))

    @cached_property
    def all_replies(self) -> list[ReplyPair]:
        """The judged replies, and those of the lead-in and the tail that both arms got whole."""
        return reply_pairs(
            *(
                [record for load in self.loads(arm) for record in load.all_records if not record.cut]
                for arm in ARMS
            )
        )

    def trusted_loads(self, arm: str) -> list[CountedLoad] | None:
        """The loads whose counters agree with the replies, if at least half do."""
        trusted = list(filter(counters_fit, self.loads(arm)))
        return trusted if 2 * len(trusted) >= len(self.loads(arm)) else None

    def counters(self, arm: str) -> Counter[str] | None:
        """The server's counters, summed over the rounds. `decoded` leaves out the replies' first tokens."""
        counted = self._counted(arm)
        reported = None if self._counts_drafts(arm) else self._reported(arm)
        if reported is None:
            return counted
        reported["decoded"] = decoded_tokens(succeeded(self.records(arm)))
        # The counters cover the lead-in and the tail too, so their steps must not stand beside these drafts.
        others = {name: count for name, count in (counted or {}).items() if name != "drafts"}
        return Counter(others | reported)

    def _reported(self, arm: str) -> Counter[str] | None:
        launches = self.evidence.launches_of(arm)
        drafts_none = self.evidence.engine_of(arm).reports_drafts_in_replies and all(
            launch.config and not launch.config.get("speculative.method") for launch in launches
        )
        return reported_counters(succeeded(self.records(arm)), drafts_none)

    def _counted(self, arm: str) -> Counter[str] | None:
        loads = self.trusted_loads(arm)
        if loads is None:
            return None
        total: Counter[str] = Counter()
        for load in loads:
            rises = counter_rises(load)
            total.update(rises)
            if load.padding and "generated" in rises:  # The server went on for a moment with the cut replies.
                first_tokens = sum(record.latency_ms is not None for record in load.all_records)
                total["decoded"] += rises["generated"] - first_tokens
            else:
                total["decoded"] += decoded_tokens(succeeded(load.all_records))
        return total

    def shows_drafts(self, arm: str) -> bool:
        """Whether a count of no drafts means that there were none."""
        return self._counts_drafts(arm) or self._reported(arm) is not None

    def _counts_drafts(self, arm: str) -> bool:
        return any(played.after and played.after.counts_drafts for played in self.plays(arm))

    def _batch_sizes(self, arm: str) -> list[int]:
        """The sizes at which the arm's draft length counts here. A rate may bring any of its schedule's."""
        schedule = self.evidence.pair.arms[arm].speculation.get(SCHEDULE, [])
        return [self.cell.concurrency] if self.cell.concurrency else [first for first, *_ in schedule]

    def scheduled_off(self, arm: str) -> bool:
        """Whether the plan turns that arm's drafts off at this load, or under a rate at some batch size."""
        planned = self.evidence.pair.arms[arm]
        return planned.speculates and any(planned.draft_length(size) == 0 for size in self._batch_sizes(arm))

    @property
    def drafts_like_baseline(self) -> bool:
        """Whether the candidate's schedule is its whole change, and has the baseline's length here."""
        study = self.evidence.pair
        return study.changes_only_draft_length and any(
            study.candidate.draft_length(size) == study.baseline.draft_length(size)
            for size in self._batch_sizes("candidate")
        )

    @property
    def need_not_gain(self) -> bool:
        """Whether the schedule seeks its gain at other decisive loads, and only has to do no harm here."""
        study = self.evidence.pair
        others = (
            CellData(self.evidence, cell) for cell in study.traffic.cells if study.traffic.is_decisive(cell)
        )
        return self.drafts_like_baseline and not all(other.drafts_like_baseline for other in others)

    def is_greedy(self, record: Record) -> bool:
        return not self.evidence.pair.traffic.sampling.samples(self.evidence.requests[record.request])

    @cached_property
    def greedy_replies(self) -> list[ReplyPair]:
        return [pair for pair in self.replies if self.is_greedy(pair[0])]

    @cached_property
    def samples(self) -> bool:
        return not all(self.is_greedy(record) for load in self._loads for record in load.all_records)

    @cached_property
    def lengths_vary(self) -> bool:
        """Whether the arms' answers may differ in length: by chance, or because they compute differently."""
        study = self.evidence.pair
        computes_alike = study.changes_only_speculation or not (study.changes or study.differs)
        return self.samples or not computes_alike or study.criteria.answers == "close"

    @cached_property
    def remembered(self) -> set[int]:
        """The requests for which an arm could draft from its own earlier answer to the same prompt."""
        evidence = self.evidence
        sent: set[tuple[str, int | Place, bytes]] = set()
        again: set[int] = set()
        arms = [arm for arm in ARMS if evidence.engine_of(arm).remembers]
        for played in (entry for entry in evidence.entries(Played) if entry.place.arm in arms):
            place = played.place
            memory = place if evidence.engine_of(place.arm).forgets else place.launch
            for phase in ("lead-in", played.place.phase, "tail"):
                for record in evidence.records.get(replace(played.place, phase=phase), []):
                    request = evidence.requests[record.request]
                    key = place.arm, memory, json.encode([request.prompt, request.messages])
                    if key in sent:
                        again.add(record.request)
                    sent.add(key)
        return again

    @cached_property
    def rounds(self) -> list[Paired]:
        """What the verdict rests on."""
        return self.paired()

    @cached_property
    def rounds_as_measured(self) -> list[Paired]:
        return self.paired(as_measured=True) if self.lengths_vary or self.reference else self.rounds

    @cached_property
    def _heavy_replies(self) -> list[list[ReplyPair]]:
        """Each round's in the workload's heavy cell, if they can tell how lucky this cell's prompts were."""
        evidence = self.evidence
        heavy = evidence.pair.traffic.reference_cell(self.cell)
        if heavy is None or not prompts_keep_their_luck(evidence):
            return []
        data = CellData(evidence, heavy)
        candidates = {load.place.round: load.records for load in data.loads("candidate")}
        return [
            reply_pairs(load.records, candidates.get(load.place.round, [])) for load in data.loads("baseline")
        ]

    def _reference_of(self, keep: Callable[[ReplyPair], bool] | None) -> Reference | None:
        rounds = [kept for pairs in self._heavy_replies if (kept := list(filter(keep, pairs)))]
        return Reference(rounds, self.evidence.requests, self.lengths_vary) if rounds else None

    @cached_property
    def reference(self) -> Reference | None:
        return self._reference_of(keep=None)

    @cached_property
    def other_small_cells(self) -> list["CellData"]:
        """Those that have the same reference."""
        traffic = self.evidence.pair.traffic
        heavy = traffic.reference_cell(self.cell)
        others = (cell for cell in traffic.cells if cell != self.cell and cell.workload == self.cell.workload)
        return [CellData(self.evidence, cell) for cell in others if traffic.reference_cell(cell) == heavy]

    def paired(
        self, first: str = "baseline", second: str = "candidate",
        keep: Callable[[ReplyPair], bool] | None = None, as_measured: bool = False,
    ) -> list[Paired]:  # fmt: skip
        """Rounds with usable figures. `keep` narrows latency, TTFT, lengths and the reference.

        It does not narrow throughput.
        """
        reference = None
        if (first, second) == ARMS and not as_measured:
            reference = self._reference_of(keep) if keep else self.reference
        return self.paired_by(keep or (lambda _: True), first, second, as_measured, reference).get(True, [])

    def paired_by(
        self, group_of: Callable[[ReplyPair], _Group], first: str = "baseline", second: str = "candidate",
        as_measured: bool = False, reference: Reference | None = None,
    ) -> dict[_Group, list[Paired]]:  # fmt: skip
        """Rounds with usable figures, for each group of replies."""
        second_loads = {load.place.round: load for load in self.loads(second)}
        rounds: dict[_Group, list[Paired]] = {}
        for load in self.loads(first):
            second_load = second_loads.get(load.place.round)
            if second_load is None:
                continue
            groups: dict[_Group, list[ReplyPair]] = {}
            for pair in reply_pairs(load.records, second_load.records):
                if pair[0].request not in self.remembered:
                    groups.setdefault(group_of(pair), []).append(pair)
            for group, pairs in groups.items():
                if paired := self._round(load, second_load, pairs, as_measured):
                    work = self._work(pairs, reference) if reference else None
                    rounds.setdefault(group, []).append(paired._replace(work=work))
        return rounds

    def _work(self, pairs: list[ReplyPair], reference: Reference) -> Work:
        requests = [self.evidence.requests[pair[0].request] for pair in pairs]
        return Work(
            steps=steps_of(pairs, self.lengths_vary),
            decoding_ms=decoding_ms_of(pairs, self.lengths_vary),
            excess=reference.excess_of(requests),
        )

    def _round(
        self, first: CountedLoad, second: CountedLoad, pairs: list[ReplyPair], as_measured: bool
    ) -> Paired | None:
        second_replies = [reply for _, reply in pairs]
        first_figures = self._figures(first, [reply for reply, _ in pairs])
        second_figures = self._figures(second, second_replies)
        if not (first_figures and second_figures):
            return None
        if self.lengths_vary and not as_measured:
            second_figures = self._at_length(second_figures, first_figures.tokens, second_replies)
        return Paired(first.place.round, first.place.launch, first_figures, second_figures)

    def _at_length(self, figures: RoundFigures, tokens: int, records: list[Record]) -> RoundFigures:
        """The figures as if the arm had written that many tokens, at the pace at which it did write."""
        waiting = ttft_of(records).mean or 0
        factor = tokens / figures.tokens
        return figures._replace(
            latency_ms=waiting + (figures.latency_ms - waiting) * factor,
            throughput=figures.throughput * (factor if self.cell.rate else 1),
            tokens=tokens,
        )

    @cached_property
    def _outputs(self) -> dict[Place, Output]:
        return {load.place: output_of(load) for load in self._loads}

    def _figures(self, load: CountedLoad, records: list[Record]) -> RoundFigures | None:
        return None if load.overloaded else round_figures(Sample(records, self._outputs[load.place]))
