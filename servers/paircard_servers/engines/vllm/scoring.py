"""Scoring with vLLM's `prompt_logprobs`, within the memory that a serving vLLM has to spare."""

import re
import secrets
from collections.abc import Sequence

import msgspec

from paircard_loadgen import Endpoint, MeasureError
from paircard_servers.engines.scoring import ScoredToken, Scorer

# The reply has about 200 bytes for each token, and a client reads at most 64 MiB.
_MOST_TOKENS = 131_072
# The V2 runner takes the logits of 1,024 positions at a time. From this version on there is no other.
_ONLY_V2_FROM = (0, 36)
# The V1 runner holds those of all a request's positions in a step, and sets no memory aside for them. Each is
# there in 16 bits and in 32, and is counted in 64 for its rank. It takes one request at a time.
_V1_BYTES_PER_LOGIT = 15
# By default such a version leaves 8% of the GPU unused: about this much of one with 24 GiB.
_SPARE_BYTES = 2 << 30
# Gemma's, the largest in common use.
_LARGEST_VOCABULARY = 262_144


class _Logprob(msgspec.Struct, gc=False):
    logprob: float
    decoded_token: str | None = None


class _Choice(msgspec.Struct):
    # For each position but the first: its token and the best one, by their ids.
    prompt_logprobs: list[dict[int, _Logprob] | None]


class _Reply(msgspec.Struct):
    choices: tuple[_Choice]


def scorable_tokens(scorer: Scorer) -> int:
    release = tuple(map(int, re.findall(r"\d{1,6}", scorer.version or "")[:2]))
    if scorer.runner == "V2" or release >= _ONLY_V2_FROM:
        return _MOST_TOKENS
    positions = _SPARE_BYTES // (_V1_BYTES_PER_LOGIT * (scorer.vocabulary_size or _LARGEST_VOCABULARY))
    step_tokens = (scorer.config or {}).get("scheduler.max_num_batched_tokens")
    if isinstance(step_tokens, int) and step_tokens <= positions:
        return _MOST_TOKENS
    return min(positions, _MOST_TOKENS)


def score(
    endpoint: Endpoint, model: str, prompt_ids: Sequence[int], answer_ids: Sequence[int], timeout_s: float
) -> list[ScoredToken]:
    body = {
        "model": model,
        "prompt": [*prompt_ids, *answer_ids],
        "max_tokens": 1,
        "temperature": 0.0,
        "prompt_logprobs": 1,
        # What it leaves in the prefix cache must serve no later request.
        "cache_salt": secrets.token_hex(8),
    }
    status, reply = endpoint.post("/v1/completions", body, timeout_s)
    if status != 200:
        raise MeasureError(f"it answered with status {status}")
    try:
        positions = msgspec.json.decode(reply, type=_Reply).choices[0].prompt_logprobs[len(prompt_ids) :]
        return [_scored(token, listed or {}) for token, listed in zip(answer_ids, positions, strict=True)]
    except (ValueError, LookupError, RecursionError):
        raise MeasureError("its reply lacks the log-probabilities of the prompt") from None


def _scored(token_id: int, listed: dict[int, _Logprob]) -> ScoredToken:
    token = listed[token_id]
    best = max([token, *listed.values()], key=lambda entry: entry.logprob)
    return ScoredToken(best.logprob - token.logprob, token.decoded_token or "", best.decoded_token or "")
