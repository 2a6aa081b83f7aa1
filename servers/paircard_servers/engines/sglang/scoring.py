"""Scoring with SGLang's /generate, which takes the logits of the answer's positions alone."""

import secrets
from collections.abc import Sequence

import msgspec

from paircard_loadgen import Endpoint, MeasureError, served_models
from paircard_servers.engines.scoring import ScoredToken, Scorer

# SGLang takes logits 2,048 positions at a time, in memory that it sets aside. This limits the reply.
_MOST_TOKENS = 131_072
# A log-probability, a token's id and its text. The first position that is asked for has no probability.
_Entry = tuple[float | None, int, str | None]


class _Meta(msgspec.Struct):
    input_token_logprobs: list[_Entry]
    input_top_logprobs: list[list[_Entry] | None]


class _Reply(msgspec.Struct):
    meta_info: _Meta


def scorable_tokens(scorer: Scorer) -> int:
    return _MOST_TOKENS


def score(
    endpoint: Endpoint, model: str, prompt_ids: Sequence[int], answer_ids: Sequence[int], timeout_s: float
) -> list[ScoredToken]:
    body = {
        "lora_path": _adapter(endpoint, model),
        "input_ids": [*prompt_ids, *answer_ids],
        "sampling_params": {"max_new_tokens": 1, "temperature": 0.0},
        "return_logprob": True,
        "logprob_start_len": len(prompt_ids) - 1,
        "top_logprobs_num": 1,
        "return_text_in_logprobs": True,
        # What it leaves in the prefix cache must serve no later request.
        "cache_salt": secrets.token_hex(8),
    }
    status, reply = endpoint.post("/generate", body, timeout_s)
    if status != 200:
        raise MeasureError(f"it answered with status {status}")
    try:
        meta = msgspec.json.decode(reply, type=_Reply).meta_info
        positions = zip(answer_ids, meta.input_token_logprobs[1:], meta.input_top_logprobs[1:], strict=True)
        return [_scored(token_id, token, listed or []) for token_id, token, listed in positions]
    except (ValueError, RecursionError):
        raise MeasureError("its reply lacks the log-probabilities of the prompt") from None


def _adapter(endpoint: Endpoint, model: str) -> str | None:
    """The API names an adapter as BASE:ADAPTER, and this route by itself. A base's name may hold a colon."""
    if ":" not in model:
        return None
    names = [served.id for served in served_models(endpoint, needed=False)]
    return None if model in names else model.rpartition(":")[2]


def _scored(token_id: int, token: _Entry, listed: list[_Entry]) -> ScoredToken:
    logprob, scored_id, text = token
    ((best_logprob, _, best_text),) = listed
    if scored_id != token_id or logprob is None or best_logprob is None:
        raise ValueError("another token was scored")
    if best_logprob <= logprob:
        return ScoredToken(0.0, text or "", text or "")
    return ScoredToken(best_logprob - logprob, text or "", best_text or "")
