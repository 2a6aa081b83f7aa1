"""Having the baseline score greedy answers. They wait in memory, since a result saves no prompt's ids."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard.evidence import CannotScore, Place, Scored, Store, Unscored
from paircard.figures import ARMS
from paircard.measure.answers.marking import MarkedPair, Marker, Question
from paircard.measure.arms import LiveArm
from paircard.plan import PairStudy
from paircard.verdict import InterimAnalyses, first_wrong_token, worst_stretch
from paircard_loadgen import MeasureError, Record, Request, Settings, joined_fields, served_models
from paircard_servers import Checkpoint
from paircard_servers.engines import Engine, ScoredToken, Scorer, identify
from paircard_workloads import Draw

# Up to so many times the answers that a plan must have scored are, while a workload's fewest rounds cost no
# more than this many tokens of prefill. Sound speculation drifts so little that few answers settle it.
_MOST_TIMES_THE_FEWEST = 3
_TOKENS_FOR_A_WORKLOAD = 100_000
_TOKENS_FOR_SPECULATION = 20_000
_FEWEST_OF_A_LOAD = 2
_MOST_OF_A_LOAD = 128
_MOST_AT_ONCE = 32
# Together, the requests in flight have no more tokens than this, unless one alone has.
_MOST_TOKENS_AT_ONCE = 32_768
_PASSAGES_OF_A_LOAD = 3


@dataclass
class _HeldLoad:
    """Some requests of one cell's round, in a random order, and each arm's answers to them."""

    requests: dict[int, Request]
    settings: Settings
    # How many requests the load has.
    size: int
    answers: dict[str, dict[int, Record]] = field(default_factory=dict)

    def questions(self) -> list[Question]:
        baseline, candidate = (self.answers[arm] for arm in ARMS)
        settings = self.settings
        return [
            Question(
                request,
                model=settings.body(request)["model"],
                fields=joined_fields(settings.extra, request.extra),
                has_stop_strings=bool(request.stops(settings.sampling)),
                baseline=baseline[request.id],
                candidate=candidate[request.id],
            )
            for request in self.requests.values()
            if request.id in baseline and request.id in candidate
        ]


class AnswerScoring:
    def __init__(
        self, study: PairStudy, store: Store, analyses: InterimAnalyses, target: Checkpoint | None
    ) -> None:
        """`target` is the baseline's model."""
        self._traffic = study.traffic
        self._most_prefill = (
            _TOKENS_FOR_SPECULATION if study.changes_only_speculation else _TOKENS_FOR_A_WORKLOAD
        )
        self._store = store
        self._analyses = analyses
        self._target = target
        self._marker = Marker()
        # By the place of the candidate's load.
        self._held: dict[Place, _HeldLoad] = {}
        # The baseline's engine, and the most tokens that it scores at once. Both are known once it was up.
        self._engine = Engine()
        self._most_tokens = 0
        self._is_possible = not store.evidence().entries(CannotScore)

    @property
    def waiting_workloads(self) -> set[str]:
        """Those with answers that the baseline has yet to score."""
        return {place.workload for place in self._held}

    def meet(self, arms: dict[str, LiveArm]) -> None:
        """Finds out whether the arms that have just come up allow scoring, and saves it if they do not."""
        compared = [arms[name] for name in ARMS if name in arms]
        if not self._is_possible:
            return
        if not all(arm.settings.capabilities.extra_fields.token_ids for arm in compared):
            self._give_up(CannotScore("token_ids"))
        elif "baseline" in arms and (failure := self._try(arms["baseline"])):
            self._give_up(CannotScore("engine", failure))

    def _give_up(self, entry: CannotScore) -> None:
        self._store.note(entry)
        self._is_possible = False
        self._held.clear()

    def _try(self, baseline: LiveArm) -> str | None:
        """Scores one token, and tells why that failed. Any kernel for it is thus compiled before a timing."""
        baseline.take_turn()
        server = identify(baseline.endpoint)
        running = baseline.running
        self._engine = running.engine if running else server.engine
        size = self._target and self._target.config().get("vocab_size")
        if server.simulated:  # It has no logits to hold.
            size = 1
        scorer = Scorer(
            server.version,
            server.config,
            runner=running.startup_facts().runner if running else None,
            vocabulary_size=size if isinstance(size, int) and size > 0 else None,
        )
        # The server also writes one token.
        contexts = [
            (model.max_model_len or 0) - 1 for model in served_models(baseline.endpoint, needed=False)
        ]
        self._most_tokens = min([self._engine.scorable_tokens(scorer), *(n for n in contexts if n > 0)])
        try:
            self._engine.score(
                baseline.endpoint, baseline.settings.model, [1], [1], self._traffic.load.timeout
            )
        except MeasureError as error:
            return str(error)
        return None

    def holder(self, arm: LiveArm, place: Place, draw: Draw) -> Callable[[Record], None] | None:
        """The function that takes each record of this load, if its answers are to be scored."""
        if not self._is_possible or arm.name not in ARMS:
            return None
        key = replace(place, arm="candidate")
        if key not in self._held:
            positions = random.Random(place.round).sample(range(len(draw)), min(len(draw), _MOST_OF_A_LOAD))
            requests = (draw[position] for position in positions)
            self._held[key] = _HeldLoad(
                {request.id: request for request in requests}, arm.settings, len(draw)
            )
        held = self._held[key]
        if arm.name == "baseline":
            held.settings = arm.settings
        answers = held.answers[arm.name] = {}

        def hold(record: Record) -> None:
            if record.part == "judged" and record.request in held.requests and not record.error:
                answers[record.request] = record

        return hold

    def score(self, baseline: LiveArm | None) -> None:
        """Scores the loads that both arms have played. Without the baseline it settles only those that
        need no server.
        """
        played = [place for place, held in self._held.items() if len(held.answers) == len(ARMS)]
        for workload in dict.fromkeys(place.workload for place in played):
            self._score_together([place for place in played if place.workload == workload], baseline)

    def _score_together(self, places: list[Place], baseline: LiveArm | None) -> None:
        """A small load's few answers would leave the server nearly idle by themselves."""
        questions: dict[Place, list[Question]] = {place: [] for place in places}
        left_out = {place: Counter[Unscored]() for place in places}
        for place in places:
            for question in self._affordable(place, self._held[place]):
                if obstacle := question.obstacle(self._most_tokens):
                    left_out[place][obstacle] += 1
                else:
                    questions[place].append(question)
        of_all = list(itertools.chain(*questions.values()))
        marks = iter(self._mark(baseline, of_all) if baseline and of_all else [])
        for place in places:
            if questions[place] and baseline is None:
                continue
            outcomes = list(filter(None, itertools.islice(marks, len(questions[place]))))
            if refused := len(questions[place]) - len(outcomes):
                left_out[place]["refused"] = refused
            self._note(place, outcomes, left_out[place])
            del self._held[place]

    def _affordable(self, place: Place, held: _HeldLoad) -> list[Question]:
        questions = held.questions()
        traffic = self._traffic
        share = 1.0
        if place.phase == "timed":
            cells = [cell for cell in traffic.cells if cell.workload == place.workload]
            in_first_round = sum(
                traffic.requests_in_round(cell, self._analyses.is_opening(0)) for cell in cells
            )
            share = held.size / max(held.size, in_first_round) / self._analyses.minimum
        fewest = max(_FEWEST_OF_A_LOAD, math.ceil(share * traffic.answers_to_score))
        questions = questions[: _MOST_TIMES_THE_FEWEST * fewest]
        tokens = 0
        for count, question in enumerate(questions):
            tokens += question.cost
            if count >= fewest and tokens > share * self._most_prefill:
                return questions[:count]
        return questions

    def _mark(self, baseline: LiveArm, questions: list[Question]) -> list[MarkedPair | None]:
        def score_one(job: tuple[Question, Sequence[int]]) -> list[ScoredToken] | None:
            question, answer_ids = job
            prompt_ids = question.baseline.prompt_token_ids
            timeout_s = self._traffic.load.timeout
            try:
                return self._engine.score(
                    baseline.endpoint, question.model, prompt_ids, answer_ids, timeout_s
                )
            except MeasureError:
                return None

        longest = max(
            len(answer.prompt_token_ids) + len(answer.token_ids)
            for question in questions
            for answer in question.answers
        )
        fitting = min(self._most_tokens, _MOST_TOKENS_AT_ONCE) // longest
        baseline.take_turn()
        with ThreadPoolExecutor(min(max(fitting, 1), _MOST_AT_ONCE)) as pool:
            outcomes = self._marker.mark(
                questions, self._most_tokens, lambda jobs: list(pool.map(score_one, jobs))
            )
        if not all(outcomes):
            baseline.require_serving(None, self._traffic.load.private)
        return outcomes

    def _note(self, place: Place, outcomes: list[MarkedPair], left_out: Counter[Unscored]) -> None:
        passages = []
        if not self._traffic.load.private:
            ranked = sorted(outcomes, key=lambda outcome: -worst_stretch(outcome.pair.candidate))
            passages = [
                outcome.passage(first_wrong_token(outcome.pair.candidate))
                for outcome in ranked[:_PASSAGES_OF_A_LOAD]
                if worst_stretch(outcome.pair.candidate)
            ]
        self._store.note(Scored(place, [outcome.pair for outcome in outcomes], dict(left_out), passages))
