"""How far a brief steady load lies from an endless one, on made-up servers with continuous batching.

python benchmarks/studies/brief_loads.py [--loads 400]
"""

import argparse
import itertools
import random
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import NamedTuple

from batching import Host, Lengths, Server, play

from paircard.measure.warm_up import WarmUp
from paircard_loadgen import Request, Slots, SteadySlots

_TOKENS = 256
# So many requests for each slot stand for an endless load.
_ENDLESS = 1000
# A prompt's tokens, and what reading the answers' cache adds to a step of about 13 ms.
_CASES = ((64, 0.5), (500, 0.5), (2000, 0.5), (64, 0.85), (64, 13.0))


class Answers(NamedTuple):
    """What ends them."""

    # The share by which their limits vary around the usual length, or None for no limit.
    limit_spread: float | None
    lengths: Lengths = Lengths(10**5)


ANSWERS = {
    "Drawn limits": Answers(0.5),
    "One limit": Answers(0.0),
    "End tokens": Answers(None, Lengths(_TOKENS)),
}


@dataclass(frozen=True)
class _Requests:
    count: int
    answers: Answers
    seed: str

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Request:
        spread = self.answers.limit_spread
        pair, is_second = divmod(index, 2)  # Neighbours lie equally far above and below, as paircard's do.
        offset = random.Random(f"{self.seed}/{pair}").uniform(-1, 1) * (-1 if is_second else 1)
        limit = 10**6 if spread is None else round(_TOKENS * (1 + spread * offset))
        return Request(index, "w", "k", "", limit)


class Figures(NamedTuple):
    latency_ms: float
    ttft_ms: float
    load_ms: float


def _load(server: Server, answers: Answers, schedule: SteadySlots, count: int, seed: int) -> Figures:
    generator = random.Random(seed)
    schedule = replace(schedule, padding=_Requests(10**6, answers, f"padding {seed}"), seed=seed)
    requests = _Requests(count, answers, f"judged {seed}")
    records = list(play(server, Host(0, generator), schedule, requests, generator, with_gaps=False))
    judged = [record for record in records if record.part == "judged"]
    return Figures(
        fmean(record.latency_ms or 0 for record in judged),
        median(record.ttft_ms or 0 for record in judged),
        1e3 * max(record.ended_s for record in records),
    )


def _settles_at_once(server: Server, answers: Answers, slots: int) -> bool:
    """By a warm-up like a run's, in which drawn limits are all the usual one."""
    generator, warm_up = random.Random(0), WarmUp()
    requests = _Requests(slots, answers._replace(limit_spread=answers.limit_spread and 0.0), "warm-up")
    for record in play(server, Host(0, generator), Slots(concurrency=slots), requests, generator):
        warm_up.add(record)
    return warm_up.settles_at_once


class Bias(NamedTuple):
    """Brief loads' figures over an endless load's."""

    speedup: float
    baseline_latency: float
    candidate_ttft: float
    # A brief load's length, in the baseline's mean latencies.
    length: float
    has_short_lead_in: bool


def bias(
    answers: Answers, prompt_tokens: int, slots: int, judged: int, loads: int, cache_ms: float = 0.0
) -> Bias:
    """`cache_ms` is what the answers so far add to a step, on average in an endless load."""
    written_token_ms = cache_ms / (slots * _TOKENS / 2)
    baseline = Server(
        prompts=Lengths(prompt_tokens), answers=answers.lengths, written_token_ms=written_token_ms
    )
    candidate = replace(baseline, step_ms=13.7, each_ms=0.08, tokens_a_step=(2.2, 3.6))
    servers = (baseline, candidate)
    schedule = SteadySlots(concurrency=slots, padding=[], answer_tokens=_TOKENS)
    endless = [_load(server, answers, schedule, _ENDLESS * slots, seed=0) for server in servers]
    schedule.settles_at_once = all(_settles_at_once(server, answers, slots) for server in servers)
    schedule.limits_are_random = bool(answers.limit_spread)
    brief = []
    for server in servers:
        each = [_load(server, answers, schedule, judged, seed) for seed in range(1, loads + 1)]
        brief.append(Figures(*map(fmean, zip(*each, strict=True))))
    return Bias(
        speedup=(brief[0].latency_ms / brief[1].latency_ms) / (endless[0].latency_ms / endless[1].latency_ms),
        baseline_latency=brief[0].latency_ms / endless[0].latency_ms,
        candidate_ttft=brief[1].ttft_ms / endless[1].ttft_ms,
        length=brief[0].load_ms / endless[0].latency_ms,
        has_short_lead_in=schedule.settles_at_once,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", type=int, default=400)
    loads = parser.parse_args().loads
    columns = ["Answers end at", "Prompt tokens", "Cache, ms", "Slots", "Judged", "Lead-in"]
    columns += ["Speed-up", "Latency", "TTFT", "Length"]
    print(f"| {' | '.join(columns)} |\n|" + " --- |" * len(columns))
    for name, (prompt_tokens, cache_ms), slots in itertools.product(ANSWERS, _CASES, (8, 64)):
        for judged in (slots // 2, slots):
            found = bias(ANSWERS[name], prompt_tokens, slots, judged, loads, cache_ms)
            print(
                f"| {name} | {prompt_tokens:,} | {cache_ms:g} | {slots} | {judged} | "
                f"{'short' if found.has_short_lead_in else 'full'} | {found.speedup - 1:+.1%} | "
                f"{found.baseline_latency - 1:+.1%} | {found.candidate_ttft - 1:+.0%} | {found.length:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
