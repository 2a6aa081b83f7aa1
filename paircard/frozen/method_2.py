"""The gates, sentences and saved keys of methods 1 and 2."""

from collections.abc import Iterator
from pathlib import Path

from paircard.evidence import Finding
from paircard.figures import CellData
from paircard.report import Phrasebook, fill_in
from paircard.verdict import (
    Card,
    Judge,
    Rules,
    answers_gate,
    baseline_finding,
    baseline_gate,
    client_gate,
    disturbance_gate,
    errors_gate,
    lengths_gate,
    looping_gate,
    pooled_tails_gate,
    prefix_cache_gate,
    resource_gate,
    self_comparison_gate,
    setup_gate,
    shorter_answers_gate,
    speculation_gate,
    stale_cache_gate,
    stop_rules_gate,
    timed_answers_gate,
)

RULES_2 = Rules(
    pair_gates=(setup_gate, resource_gate, answers_gate),
    cell_gates=(
        baseline_gate, speculation_gate, errors_gate, lengths_gate, stop_rules_gate, client_gate,
        timed_answers_gate, self_comparison_gate, shorter_answers_gate, pooled_tails_gate, looping_gate,
        prefix_cache_gate, disturbance_gate, stale_cache_gate,
    ),
)  # fmt: skip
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
        answers resources differences warnings capacity""",
    "CellResult": """workload concurrency rate decisive verdict rounds launches confidence more_rounds
        latency_speedup ttft_ratio throughput_ratio length_ratio acceptance_rate acceptance_by_position
        tokens_per_step drafting_step_share step mode_split diagnosis joules_per_token answers kinds
        findings""",
}
# Method 1 was saved before these keys existed, so its files may lack them.
OPTIONAL_1 = """hardware label gpu_count limits capacity rate valid peak_in_flight mean_prompt_tokens
    steady_tokens_per_s steady_s arrivals goodput counted_by_tokenizer cached_prompts late_mean_ms late_max_ms
    kernel_timestamps workers lost_workers clock_error_ms rates arrival burstiness duration_s max_rate
    prompt_tokens length_spread prefix_tokens prefixes distinct_prompts revision tokenizer header_names proxy
    counting_tokenizer prompts_sha256 prompt_notes private limit_field extra"""


def _baseline_gate_1(data: CellData, _: Judge) -> Iterator[Finding]:
    """Method 1 takes any readable /metrics without drafts for proof."""
    yield baseline_finding(data.counters("baseline"))


RULES_1 = RULES_2._replace(cell_gates=(_baseline_gate_1, *RULES_2.cell_gates[1:]))


def worded_2(card: Card) -> Card:
    """The checks before the launch were saved as sentences, and stay as they are."""
    return fill_in(card, _PHRASES, lambda finding: finding if finding.message else _PHRASES.worded(finding))
