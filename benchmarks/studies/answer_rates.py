"""How often the gate on answers is wrong: seeded runs whose answers are drawn from recorded scores.

python benchmarks/studies/answer_rates.py [--trials 1000] [--seed 0]

cut_scores.py made the files in tests/data/scores.
"""

import argparse
import functools
import random
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from paircard.evidence import ScoredPair
from paircard.plan import AnswersMode
from paircard.verdict.answers.drift import DEFAULT_MAX_DRIFT, Judgement

SCORES = Path(__file__).parents[2] / "tests" / "data" / "scores"
# A run has the fewest answers that a plan scores in its first rounds. While the gate is undecided it goes on.
ANSWERS_A_ROUND = 24
FEWEST_ROUNDS = 4
MOST_ROUNDS = 12
# Damage takes the last fifth of an answer, and at least so many tokens.
FEWEST_DAMAGED_TOKENS = 3
# The gaps of garbage, in nats. A token drawn at random lies about 10 to 20 below the best.
GARBAGE = (5.0, 15.0)


class Case(NamedTuple):
    recording: str
    mode: AnswersMode
    # In one answer of twenty. "lossy" gives each of its last tokens a gap of those that `fly` had.
    damage: Literal["garbage", "lossy"] | None = None


SOUND = (
    Case("itself", "same"),
    Case("draft-length", "same"),
    Case("fp8-ngram", "same"),
    Case("fp8", "close"),
)
UNSOUND = (Case("fly", "same"), Case("fly", "close"), Case("fp8", "same"))
# At this margin its long answers drift one and a half margins, and its short ones next to nothing.
DILUTED = Case("fp8", "close")
DILUTED_MARGIN = 0.0082
DAMAGED = tuple(case._replace(damage=damage) for damage in ("garbage", "lossy") for case in SOUND)


@functools.cache
def recorded(name: str) -> dict[str, list[ScoredPair]]:
    return msgspec.json.decode((SCORES / f"{name}.json").read_bytes(), type=dict[str, list[ScoredPair]])


@functools.cache
def lossy_gaps() -> list[float]:
    return [
        gap for pairs in recorded("fly").values() for pair in pairs for gap in pair.candidate.gaps.values()
    ]


def damaged(pair: ScoredPair, damage: str, chance: random.Random) -> ScoredPair:
    score = pair.candidate
    first = max(0, score.tokens - max(FEWEST_DAMAGED_TOKENS, score.tokens // 5))
    late_gaps = {
        position: chance.uniform(*GARBAGE) if damage == "garbage" else chance.choice(lossy_gaps())
        for position in range(first, score.tokens)
    }
    return replace(pair, candidate=replace(score, gaps=score.gaps | late_gaps))


def one_run(case: Case, chance: random.Random, max_drift: float) -> str:
    by_workload = recorded(case.recording)
    loads: dict[str, list[ScoredPair]] = {workload: [] for workload in by_workload}
    for done in range(1, MOST_ROUNDS + 1):
        for workload, pairs in by_workload.items():
            for pair in chance.choices(pairs, k=ANSWERS_A_ROUND // len(by_workload)):
                is_hit = chance.random() < 1 / 20
                loads[workload].append(damaged(pair, case.damage, chance) if case.damage and is_hit else pair)
        if done >= FEWEST_ROUNDS:
            scores = {workload: {workload: pairs} for workload, pairs in loads.items()}
            status = Judgement.of(scores, max_drift if case.mode == "close" else None).status
            if status != "inconclusive":
                return status
    return "inconclusive"


def shares(case: Case, trials: int, seed: int = 0, max_drift: float = DEFAULT_MAX_DRIFT) -> dict[str, float]:
    chance = random.Random(f"{seed} {case}")
    counts = Counter(one_run(case, chance, max_drift) for _ in range(trials))
    return {status: counts[status] / trials for status in ("pass", "inconclusive", "reject")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Scores | Mode | Damage | Pass | Undecided | Reject |\n| --- | --- | --- | --- | --- | --- |")
    for case in (*SOUND, *UNSOUND, *DAMAGED):
        figures = " | ".join(f"{share:.1%}" for share in shares(case, options.trials, options.seed).values())
        print(f"| {case.recording} | {case.mode} | {case.damage or 'none'} | {figures} |")
    passed = shares(DILUTED, options.trials, options.seed, DILUTED_MARGIN)["pass"]
    print(f"\nWith one workload at 1.5 margins and one trivial, {passed:.1%} pass.")


if __name__ == "__main__":
    main()
