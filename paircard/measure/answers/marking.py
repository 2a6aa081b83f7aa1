"""From both arms' greedy answers to their scores. It decides which tokens were free choices."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from paircard.evidence import AnswerScore, Passage, ScoredPair, Unscored
from paircard_loadgen import Record, Request
from paircard_servers.engines import ScoredToken

# These fields forbid some tokens, and leave the order of the others as it is.
_GRAMMAR_FIELDS = (
    "structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "json_schema",
    "grammar", "regex", "ebnf", "allowed_token_ids", "bad_words", "min_tokens", "thinking_token_budget",
)  # fmt: skip
# These change that order, so that no gap means anything.
_BIAS_FIELDS = ("logit_bias", "logits_processors", "custom_logit_processor")
# An answer is not worth its prompt's prefill if fewer of its tokens fit.
_FEWEST_TOKENS = 16
# JSON has no infinity, which is the gap of a token that the baseline rules out.
_LARGEST_GAP = 100.0
# A passage has so many tokens on either side of the place.
_PASSAGE_TOKENS = 12


class Question(NamedTuple):
    """One request as it was sent, with both arms' answers."""

    request: Request
    model: str
    # The user's own fields of its body.
    fields: Mapping[str, Any]
    has_stop_strings: bool
    baseline: Record
    candidate: Record

    @property
    def is_identical(self) -> bool:
        return self.baseline.token_ids == self.candidate.token_ids

    @property
    def cost(self) -> int:
        """The tokens that the baseline reads to score both answers."""
        answers = [self.baseline] if self.is_identical else [self.baseline, self.candidate]
        return sum(len(answer.prompt_token_ids) + len(answer.token_ids) for answer in answers)

    @property
    def ends_by_end_token(self) -> bool:
        """Whether only the model's end token, or max_tokens, may end an answer."""
        return not (
            self.has_stop_strings or self.fields.get("stop_token_ids") or self.fields.get("min_tokens")
        )

    @property
    def has_grammar(self) -> bool:
        fields = self.fields
        tools = fields.get("tools")
        functions = [tool.get("function") for tool in tools or [] if isinstance(tool, dict)]
        return (
            any(fields.get(name) for name in _GRAMMAR_FIELDS)
            or fields.get("response_format") not in (None, {"type": "text"})
            or fields.get("tool_choice") not in (None, "auto", "none")
            or any(isinstance(function, dict) and function.get("strict") for function in functions)
        )

    def obstacle(self, most_tokens: int) -> Unscored | None:
        """Why the answers cannot be scored by a server that takes so many tokens."""
        if not all(answer.prompt_token_ids and _lists_its_tokens(answer) for answer in self.answers):
            return "token_ids"
        if _has_media(self.request):
            return "media"
        if any(self.fields.get(name) for name in _BIAS_FIELDS):
            return "biased"
        if self.baseline.prompt_token_ids != self.candidate.prompt_token_ids:
            return "tokenizers"
        longest = max(len(answer.token_ids) for answer in self.answers)
        return "too_long" if self.room(most_tokens) < min(longest, _FEWEST_TOKENS) else None

    @property
    def answers(self) -> tuple[Record, Record]:
        return self.baseline, self.candidate

    def room(self, most_tokens: int) -> int:
        return most_tokens - len(self.baseline.prompt_token_ids)


def _lists_its_tokens(answer: Record) -> bool:
    """A server may hide the ids of the reasoning. One that counts an end token need not list it."""
    return bool(answer.token_ids) and len(answer.token_ids) >= (answer.output_tokens or 0) - 1


def _has_media(request: Request) -> bool:
    """Token ids hold only a placeholder for an image or a sound."""
    contents = (message.get("content") for message in request.messages or [])
    parts = (part for content in contents if isinstance(content, list) for part in content)
    return any(isinstance(part, dict) and part.get("type", "text") != "text" for part in parts)


class MarkedPair(NamedTuple):
    pair: ScoredPair
    # The candidate's tokens, for the passage in which it goes wrong.
    tokens: Sequence[ScoredToken]

    def passage(self, position: int) -> Passage:
        before = self.tokens[max(0, position - _PASSAGE_TOKENS) : position]
        written = self.tokens[position : position + _PASSAGE_TOKENS]
        has_overrun = self.pair.candidate.end == "overrun"
        return Passage(
            self.pair.request,
            before="".join(token.text for token in before),
            written="".join(token.text for token in written),
            expected="" if has_overrun else self.tokens[position].best_text,
        )


# It scores some tokens as an answer to each question, and gives None where the server fails.
ScoreAll = Callable[[Sequence[tuple[Question, Sequence[int]]]], list[list[ScoredToken] | None]]


class Marker:
    """Scores answers, and learns from the baseline's own which tokens end one."""

    def __init__(self) -> None:
        self._last_tokens: Counter[int] = Counter()
        self._inner_tokens: set[int] = set()

    def mark(
        self, questions: Sequence[Question], most_tokens: int, score_all: ScoreAll
    ) -> list[MarkedPair | None]:
        """A question gets None if the server fails to score one of its answers."""
        control_ids = [_free_tokens(question, question.baseline, most_tokens) for question in questions]
        controls = score_all(list(zip(questions, control_ids, strict=True)))
        for question, control in zip(questions, controls, strict=True):
            self._learn(question, control or [])
        candidate_ids = [self._with_end_token(question, most_tokens) for question in questions]
        differing = [index for index, ids in enumerate(candidate_ids) if ids != control_ids[index]]
        further = score_all([(questions[index], candidate_ids[index]) for index in differing])
        candidates = dict(enumerate(controls)) | dict(zip(differing, further, strict=True))
        return [
            self._marked(question, control, candidate, most_tokens) if control and candidate else None
            for question, control, candidate in zip(questions, controls, candidates.values(), strict=True)
        ]

    def _learn(self, question: Question, control: Sequence[ScoredToken]) -> None:
        answer = question.baseline
        if not question.ends_by_end_token:
            return
        self._inner_tokens.update(answer.token_ids[:-1])
        is_whole = len(control) == len(answer.token_ids)
        if is_whole and answer.finish_reason != "length" and not _is_shown(control[-1], answer):
            self._last_tokens[answer.token_ids[-1]] += 1

    @property
    def _end_tokens(self) -> list[int]:
        """The most usual comes first."""
        return [token for token, _ in self._last_tokens.most_common() if token not in self._inner_tokens]

    def _with_end_token(self, question: Question, most_tokens: int) -> list[int]:
        """The candidate's tokens. If it stopped with no known end token, one is added to be scored."""
        answer = question.candidate
        ids = _free_tokens(question, answer, most_tokens)
        end_tokens = self._end_tokens
        stopped = answer.finish_reason == "stop" and question.ends_by_end_token and not question.has_grammar
        if stopped and end_tokens and ids[-1] not in end_tokens and len(ids) < question.room(most_tokens):
            return [*ids, end_tokens[0]]
        return ids

    def _marked(
        self, question: Question, control: list[ScoredToken], candidate: list[ScoredToken], most_tokens: int
    ) -> MarkedPair:
        answer = question.candidate
        end: Literal["missing", "overrun"] | None = None
        if len(candidate) > len(answer.token_ids):
            if _is_shown(candidate[-2], answer):
                end = "missing"
            else:  # It did end with an end token, but one that the baseline has not used yet.
                candidate = candidate[:-1]
        candidate_gaps = [token.gap for token in candidate]
        control_gaps = [token.gap for token in control]
        end_tokens = self._end_tokens if question.ends_by_end_token else []
        for position, token in enumerate(answer.token_ids[: len(candidate) - 1]):
            if token in end_tokens:
                end = "overrun"
                candidate_gaps = candidate_gaps[: position + 1]
                break
        partial: Literal["grammar", "too_long"] | None = None
        if question.has_grammar:
            partial = "grammar"
            candidate_gaps, control_gaps = _less_what_was_forced(candidate_gaps, control_gaps)
        elif max(len(each.token_ids) for each in question.answers) > question.room(most_tokens):
            partial = "too_long"
        pair = ScoredPair(question.request.id, _score(candidate_gaps, end), _score(control_gaps), partial)
        return MarkedPair(pair, candidate)


def _free_tokens(question: Question, answer: Record, most_tokens: int) -> list[int]:
    """The tokens to score. Under a grammar they end where the answers part, since only up to there does the
    other answer show what the grammar allowed.
    """
    length = question.room(most_tokens)
    if question.has_grammar:
        both = zip(question.baseline.token_ids, question.candidate.token_ids, strict=False)
        length = min(length, next((n for n, (left, right) in enumerate(both, 1) if left != right), length))
        length = min(length, *(len(each.token_ids) for each in question.answers))
    return answer.token_ids[:length]


def _less_what_was_forced(left: list[float], right: list[float]) -> tuple[list[float], list[float]]:
    """Both tokens at a position were allowed, so each is held against the better of the two."""
    forced = list(map(min, left, right))
    return (
        [gap - least for gap, least in zip(left, forced, strict=False)],
        [gap - least for gap, least in zip(right, forced, strict=False)],
    )


def _is_shown(token: ScoredToken, answer: Record) -> bool:
    """Whether the reply ends in this token's text, as it does not with an end token."""
    return bool(token.text) and answer.text.endswith(token.text)


def _score(gaps: Iterable[float], end: Literal["missing", "overrun"] | None = None) -> AnswerScore:
    # NaN fails the comparison too.
    rounded = [round(gap, 3) if gap < _LARGEST_GAP else _LARGEST_GAP for gap in gaps]
    return AnswerScore(len(rounded), {position: gap for position, gap in enumerate(rounded) if gap > 0}, end)
