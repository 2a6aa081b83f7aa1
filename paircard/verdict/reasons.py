"""The table of reason codes. docs/card.md explains each, and report/sentences/ words it."""

from paircard.evidence import Finding

_CODES = {
    "check": """schema vocab vocab_mismatch vocab_padding vocab_unchecked special_tokens_differ method_fits
        method_mismatch method_unchecked hidden_size_mismatch mtp_missing target_speculates
        speculation_unsupported heterogeneous_vocab_unsupported heterogeneous_vocab_sampling lossy_sampling
        sampling_unsupported context_too_short context_unchecked draft_context draft_context_too_short
        context_reduced control_is_copy engine_doubt flags_unknown prompt_file prompts_repeat as_declared
        text_supplied""",
    "gate": """config config_mismatch config_unobserved arms_differ reply_format kv_capacity gpu_memory
        resources_unobserved answers answers_differ answers_unchecked answers_not_tested finish_reasons_differ
        speculated speculation_inactive speculation_unobserved baseline_plain baseline_speculated
        baseline_unobserved errors baseline_errors length length_mismatch length_unknown stop_rules client
        client_bound worker_lost no_speculation looping prefix_cache stale_cache undisturbed preemptions
        candidate_preemptions replies parts_differ answers_drift sampling sampling_differs silent_replies
        acceptance_zero acceptance_decays acceptance_untrusted round_replayed steady not_steady
        overloaded_rounds few_requests remembered misses_counted speculation_off still_reasoning reply_flaws
        fields_omitted cache_hits_lost too_near endings_differ not_recorded kv_withheld""",
    # Gates that more rounds can clear up.
    "curable": """length_undecided length_advantage compilation tail_undecided replies_unusable stalls
        mean_worse markers_shown""",
    # Gates that tell of someone else's load, which spoils a comparison with another result too.
    "disturbance": "gpu_shared other_traffic",
    "speed": "latency ttft throughput p99_latency p99_ttft overloaded part_speedup undecided",
    "ending": "accepted time_budget interrupted not_started not_measured",
}
# The role of each code.
REASONS = {code: role for role, codes in _CODES.items() for code in codes.split()}


def is_about_speed(finding: Finding) -> bool:
    return REASONS.get(finding.code) == "speed"


def is_curable(finding: Finding) -> bool:
    return (
        finding.code == "undecided"
        or REASONS.get(finding.code) == "curable"
        or bool(finding.facts.get("curable"))
    )
