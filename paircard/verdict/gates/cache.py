"""A prompt cache that no salt empties, as llama.cpp's, judged by what each reply says it took from it."""

from collections.abc import Iterator

from paircard.evidence import Finding
from paircard.figures import CellData, succeeded
from paircard.verdict.gates.bias import HIT_RATE_GAP
from paircard.verdict.gates.measurement import ARMS
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

_REMEDY = "Start both servers with --no-cache-prompt."


def cache_gates(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A candidate that wins on more hits is caught with the other biases."""
    replies = {arm: succeeded(data.records(arm)) for arm in ARMS}
    for arm, records in replies.items():
        # Also when both arms do: without prompts to read, the draft's cost in reading them is hidden.
        if (known := sum(record.prompt_was_cached for record in records)) > HIT_RATE_GAP * len(records):
            message = f"The {arm} had {known} of {len(records)} whole prompts in its cache from earlier."
            yield Finding("inconclusive", "stale_cache", message, _REMEDY)
            return
    baseline, candidate = map(_hit_rate, replies.values())
    if baseline - candidate > HIT_RATE_GAP and judge.verdict(data.rounds) == "reject":
        message = f"The baseline won with {baseline:.0%} of its prompts cached, against {candidate:.0%}."
        yield Finding("inconclusive", "stale_cache", message, _REMEDY)


def _hit_rate(records: list[Record]) -> float:
    prompts = sum(record.prompt_tokens or 0 for record in records)
    return sum(record.cached_tokens or 0 for record in records) / prompts if prompts else 0.0
