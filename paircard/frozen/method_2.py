"""The gates, sentences and saved keys of methods 1 and 2."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from paircard.evidence import CountedLoad
from paircard.figures import CellData, Paired, Ratio
from paircard.frozen.gates import (
    answers_gate_2,
    baseline_gate_1,
    baseline_gate_2,
    client_gate_2,
    disturbance_gate_2,
    errors_gate_2,
    lengths_gate_2,
    looping_gate_2,
    setup_gate_2,
    shorter_answers_gate_2,
    speculation_gate_2,
)
from paircard.plan import Plan
from paircard.report import Phrasebook, fill_in
from paircard.verdict import (
    Card,
    Estimate,
    Judge,
    Looks,
    Rules,
    pooled_tails_gate,
    prefix_cache_gate,
    resource_gate,
    self_comparison_gate,
    stale_cache_gate,
    stop_rules_gate,
    timed_answers_gate,
)


class _CellData2(CellData):
    """Every counter is believed, and lengths are taken as they came."""

    @property
    def lengths_vary(self) -> bool:
        return False

    def trusted_loads(self, arm: str) -> list[CountedLoad] | None:
        return None if any(played.counter_rises is None for played in self.plays(arm)) else self.loads(arm)

    def _counts_drafts(self, arm: str) -> bool:
        return all(played.after and played.after.counts_drafts for played in self.plays(arm))


class _Judge2(Judge):
    """It bounds the mean of the rounds' log-ratios, after any round."""

    def estimate(self, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        launches = [paired.launch for paired in rounds]
        allowance = 0.0 if self.attached and len(set(launches)) == 1 else self.criteria.launch_allowance
        return Estimate.of([math.log(ratio(p.baseline, p.candidate)) for p in rounds], launches, allowance)

    @classmethod
    def of(cls, plan: Plan, looks: Looks, numbers: Sequence[int]) -> Self:
        return dataclasses.replace(super().of(plan, looks, numbers), until_round=math.inf)


RULES_2 = Rules(
    pair_gates=(setup_gate_2, resource_gate, answers_gate_2),
    cell_gates=(
        baseline_gate_2, speculation_gate_2, errors_gate_2, lengths_gate_2, stop_rules_gate, client_gate_2,
        timed_answers_gate, self_comparison_gate, shorter_answers_gate_2, pooled_tails_gate, looping_gate_2,
        prefix_cache_gate, disturbance_gate_2, stale_cache_gate,
    ),
    cell_data=_CellData2, judge=_Judge2, replays_accidents=False, tests_sampling=False, tunes_by_load=False,
)  # fmt: skip
RULES_1 = RULES_2._replace(cell_gates=(baseline_gate_1, *RULES_2.cell_gates[1:]))
_PHRASES = Phrasebook(Path(__file__).with_name("sentences.toml"))
# What a result saves of each type. A field that a type gains later is no part of these methods.
KEYS_2 = {
    "Sampling": "temperature top_p seed stop ignore_eos",
    "Settings": "model api sampling dialect cache_salt token_ids top_logprobs limit_field extra",
    "Limits": "ttft_ms tpot_ms latency_ms attainment search search_max",
    "Hardware": "gpus gpu_memory_gib driver power_limit_w cpu cpu_cores",
    "Finding": "status code message remedy workload concurrency rate",
    "Criteria": """min_latency_speedup max_ttft_ratio ttft_slack_ms min_throughput_ratio max_error_rate
        max_length_difference min_kv_capacity_ratio max_extra_gpu_gib max_p99_latency_ms max_p99_ttft_ms
        launch_allowance""",
    "BenchSetup": """url settings workload max_tokens concurrency requests warmup timeout engine_version
        simulated client_hardware rates arrival burstiness duration_s max_rate prompt_tokens length_spread
        prefix_tokens prefixes distinct_prompts goodput revision tokenizer header_names proxy
        counting_tokenizer prompts_sha256 prompt_notes private""",
    "Summary": """method simulated complete evidence_sha256 hardware label gpu_count bench limits capacity
        cells""",
    "CellSummary": """arm workload concurrency rate valid requests succeeded failed errors first_error wall_s
        peak_in_flight mean_prompt_tokens cached_prompts output_tokens output_tokens_per_s steady_tokens_per_s
        steady_s total_tokens_per_s requests_per_s ttft_ms latency_ms tpot_ms tpot_estimated chunk_gap_ms
        arrivals goodput client counted_by_tokenizer""",
    "Card": """verdict simulated complete headline reasons method created hardware engine_version engine_args
        placement target draft speculation sampling criteria plan_sha256 evidence_sha256 cells gain findings
        answers resources differences warnings capacity criteria_declared_first""",
    "CellResult": """workload concurrency rate decisive verdict rounds launches confidence more_rounds
        latency_speedup ttft_ratio throughput_ratio length_ratio acceptance_rate acceptance_by_position
        tokens_per_step drafting_step_share step mode_split diagnosis joules_per_token answers kinds
        findings""",
    "ClientLoad": """cpu_share lag_mean_ms lag_max_ms bound late_mean_ms late_max_ms kernel_timestamps workers
        lost_workers clock_error_ms""",
    "KindResult": "kind requests latency_speedup tokens_per_chunk",
    "Tuning": """outcome simulated model hardware winner command holds_at confirmation settings requests
        grid_requests evidence_sha256""",
}
# These keys came later, so a method's files may lack them.
OPTIONAL_2 = "criteria_declared_first"
OPTIONAL_1 = f"""{OPTIONAL_2} hardware label gpu_count limits capacity rate valid
    peak_in_flight mean_prompt_tokens
    steady_tokens_per_s steady_s arrivals goodput counted_by_tokenizer cached_prompts late_mean_ms late_max_ms
    kernel_timestamps workers lost_workers clock_error_ms rates arrival burstiness duration_s max_rate
    prompt_tokens length_spread prefix_tokens prefixes distinct_prompts revision tokenizer header_names proxy
    counting_tokenizer prompts_sha256 prompt_notes private limit_field extra"""


def worded_2(card: Card) -> Card:
    """The checks before the launch were saved as sentences, and stay as they are."""
    return fill_in(card, _PHRASES, lambda finding: finding if finding.message else _PHRASES.worded(finding))
