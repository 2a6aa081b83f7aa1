"""What newer engines and thinking models bring to a card."""

import dataclasses
import gzip
import json

import pytest
from helpers import CAPTURES, read
from msgspec.structs import replace
from studies import ATTACHED, SPECULATION, MadeUpPair, codes_of, markdown_of, outcome_of

from paircard.plan import Criteria, Workload
from paircard.verdict import make_card
from paircard_servers import StartupFacts
from paircard_servers.engines import engine_named
from paircard_servers.engines.vllm.config import parse_config

SCHEDULE = "num_speculative_tokens_per_batch_size"


def speculating(**table):
    pair = MadeUpPair(speculation=SPECULATION | table)
    pair.candidate.config |= {f"speculative.{key}": value for key, value in table.items()}
    return pair


def only_reasoning(record, _):
    record.reasoning_chars = len(record.text)


def open_tag(record, _):
    record.text = f"<think>{record.text}"


def answered(record, _):
    record.reasoning_chars = len(record.text) - 5


@pytest.mark.parametrize(("change", "warned"), [(only_reasoning, True), (open_tag, True), (answered, False)])
def test_replies_that_never_get_past_their_reasoning(change, warned):
    pair = MadeUpPair()
    pair.baseline.on_record = pair.candidate.on_record = change
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    first_screen, _ = markdown_of(pair).split("## Why")
    assert ("answers were never measured. Raise workload.max_tokens" in first_screen) == warned


def test_a_lost_context_is_part_of_the_price():
    pair = MadeUpPair()
    assert "context" not in pair.card().advice
    pair.candidate.config["model.max_model_len"] = 50
    assert "The price is 50 tokens of context instead of 100." in pair.card().advice


@pytest.mark.parametrize(("length", "codes"), [(0, []), (2, ["speculation_inactive"])])
def test_no_drafts_are_no_fault_where_the_schedule_has_none(length, codes):
    pair = speculating(**{SCHEDULE: [[1, 4, length], [5, 8, 3]]})
    pair.candidate.counters = pair.baseline.counters
    pair.candidate.latency = lambda _: 1100.0
    assert outcome_of(pair.card()) == ("reject", "latency", *codes)


def test_a_schedule_that_the_engine_dropped():
    pair = speculating(**{SCHEDULE: [[1, 4, 3]]})
    assert outcome_of(pair.card()) == ("accept",)
    pair.candidate.config[f"speculative.{SCHEDULE}"] = None
    assert outcome_of(pair.card()) == ("reject", "config_mismatch")


@pytest.mark.parametrize(("drafts", "noted"), [(128, True), (40, False)])
def test_a_lookup_that_drafts_in_every_step_counts_its_misses(drafts, noted):
    pair = speculating(method="ngram")
    pair.candidate.counters["drafts"] = drafts
    assert ("misses_counted" in codes_of(pair.card(), "note")) == noted


@pytest.mark.parametrize(
    ("table", "prompts", "verdict"),
    [
        ({"method": "suffix"}, 8, "inconclusive"),
        ({"method": "suffix"}, 50, "accept"),
        ({"method": "suffix", "suffix_decoding_corpus_tokens": 0}, 8, "accept"),
        ({"method": "ngram"}, 8, "accept"),
    ],
)
def test_a_method_that_remembers_does_not_win_on_repeated_prompts(table, prompts, verdict):
    evidence = speculating(**table).evidence()
    evidence.requests.update(
        {
            number: replace(request, prompt=str(number % prompts))
            for number, request in evidence.requests.items()
        }
    )
    assert make_card(evidence, "").verdict == verdict


def test_acceptance_by_kind_is_exact_where_replies_tell_it():
    def tell(record, _):
        record.draft_tokens = 48
        record.accepted_tokens = (36, 12)[record.request % 2]

    pair = MadeUpPair()
    assert [kind.acceptance_rate for kind in pair.card().cells[0].kinds] == [None, None]
    pair.candidate.on_record = tell
    assert {kind.kind: kind.acceptance_rate for kind in pair.card().cells[0].kinds} == {
        "copy": 0.75,
        "code": 0.25,
    }


def test_a_position_is_judged_among_the_drafts_that_were_checked_that_far():
    pair = MadeUpPair()
    pair.candidate.counters |= {"checked_at/0": 128, "checked_at/1": 80, "checked_at/2": 40}
    assert pair.card().cells[0].acceptance_by_position == [0.75, 0.8, 0.8]


def captured(name):
    if "/" in name:
        return json.loads(gzip.decompress((CAPTURES / f"{name}.server_info.json.gz").read_bytes()))
    return read(CAPTURES / f"{name}.server_info.json")


def attached_differences(baseline, candidate):
    """The settings for which the card of these two replies to /server_info says arms_differ."""
    pair = MadeUpPair(**ATTACHED)
    pair.baseline.config = parse_config(baseline)
    pair.candidate.config = parse_config(candidate)
    findings = [finding for finding in pair.card().findings if finding.code == "arms_differ"]
    return [difference["setting"] for finding in findings for difference in finding.facts["settings"]]


@pytest.mark.parametrize(
    ("baseline", "candidate"),
    [("baseline", "draft"), ("baseline", "ngram"), ("0.35.0/baseline", "0.35.0/draft")],
)
def test_what_speculation_itself_changes_does_not_block(baseline, candidate):
    assert attached_differences(captured(baseline), captured(candidate)) == []


@pytest.mark.parametrize(
    ("section", "change", "setting"),
    [
        (
            "offload",
            {"uva": {"cpu_offload_gb": 10.0, "cpu_offload_params": []}},
            "offload.uva.cpu_offload_gb",
        ),
        ("cache", {"enable_prefix_caching": False}, "cache.enable_prefix_caching"),
        ("cache", {"gpu_memory_utilization": 0.4}, "cache.gpu_memory_utilization"),
        ("scheduler", {"max_num_batched_tokens": 512}, "scheduler.max_num_batched_tokens"),
        ("scheduler", {"async_scheduling": False}, "scheduler.async_scheduling"),
        ("compilation", {"cudagraph_mode": 0}, "compilation.cudagraph_mode"),
        ("compilation", {"max_cudagraph_capture_size": 8}, "compilation.max_cudagraph_capture_size"),
        ("model", {"max_model_len": 1024}, "model.max_model_len"),
        ("model", {"hf_overrides": {"num_experts_per_tok": 2}}, "model.hf_overrides.num_experts_per_tok"),
        ("load", {"load_format": "dummy"}, "load.load_format"),
        ("lora", {"max_loras": 4}, "lora.max_loras"),
        ("kv_transfer", {"kv_connector": "LMCacheConnectorV1"}, "kv_transfer.kv_connector"),
        ("structured_outputs", {"backend": "outlines"}, "structured_outputs.backend"),
        ("kernel", {"a_setting_of_a_later_version": 1}, "kernel.a_setting_of_a_later_version"),
        ("model", {"seed": 7, "tokenizer": "widened-14b"}, None),
        ("parallel", {"master_port": 1234}, None),
        ("load", {"use_tqdm_on_load": False}, None),
        # The draft lowers the candidate's context to its own.
        ("model", {"max_model_len": 4096}, None),
    ],
)
def test_an_attached_baseline_that_differs(section, change, setting):
    baseline = captured("0.35.0/baseline")
    sections = baseline["vllm_config"]
    name = f"{section}_config"
    sections[name] = (sections[name] or {}) | change
    assert attached_differences(baseline, captured("0.35.0/draft")) == ([setting] if setting else [])


@pytest.mark.parametrize(("name", "blocks"), [("VLLM_BATCH_INVARIANT", True), ("VLLM_NO_USAGE_STATS", False)])
def test_a_switch_in_one_servers_environment(name, blocks):
    baseline = captured("0.35.0/baseline") | {"vllm_env": {name: True}}
    assert bool(attached_differences(baseline, captured("0.35.0/draft"))) == blocks


def card_with_withheld_cache(pair, baseline, candidate):
    evidence = pair.evidence()
    for index, withheld in enumerate((baseline, candidate)):
        arm = evidence.arms[index]
        ready = replace(arm.ready, log=StartupFacts("V2", 1.0, [], withheld))
        evidence.arms[index] = dataclasses.replace(arm, ready=ready)
    return make_card(evidence, "")


def one_after_another(record, _):
    record.sent_s = record.request
    record.ended_s = record.request + 1


@pytest.mark.parametrize(
    ("kv_tokens", "preemptions", "withheld", "codes"),
    [
        # Its eight requests of 50 tokens are in flight at once.
        (400, 0, 500, ["accepted"]),
        (399, 0, 500, ["kv_withheld"]),
        (399, 0, None, ["kv_withheld"]),
        (1000, 1, 500, ["kv_withheld"]),
        (399, 1, 0, ["accepted"]),
    ],
)
def test_an_arm_that_its_placement_starved(kv_tokens, preemptions, withheld, codes):
    pair = MadeUpPair()
    pair.candidate.kv_tokens = kv_tokens
    pair.candidate.counters["preemptions"] = preemptions
    card = card_with_withheld_cache(pair, withheld, withheld)
    assert [reason.code for reason in card.reasons] == codes


def test_a_starved_candidate_is_not_rejected():
    pair = MadeUpPair()
    pair.candidate.kv_tokens = 100
    pair.candidate.latency = lambda _: 2000.0
    assert card_with_withheld_cache(pair, 500, 500).verdict == "inconclusive"


@pytest.mark.parametrize(("prefix_tokens", "verdict"), [(0, "accept"), (5, "inconclusive")])
def test_shared_prefixes_that_did_not_fit_the_smaller_cache(prefix_tokens, verdict):
    pair = MadeUpPair(workload=[Workload("short", 48, prefix_tokens=prefix_tokens)])
    pair.candidate.kv_tokens = 100
    pair.candidate.on_record = one_after_another
    assert card_with_withheld_cache(pair, 500, 500).verdict == verdict


@pytest.mark.parametrize(
    ("withheld", "code"), [(0, "kv_capacity"), (2000, "accepted"), (None, "kv_withheld")]
)
def test_kv_capacities_are_compared_as_in_service(withheld, code):
    pair = MadeUpPair(criteria=Criteria(min_kv_capacity_ratio=0.8))
    pair.candidate.kv_tokens = 600
    assert [reason.code for reason in card_with_withheld_cache(pair, withheld, withheld).reasons] == [code]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ('enable_prefix_caching="True"', 'enable_prefix_caching="False"', ["arms_differ"]),
        (',cache_dtype="auto"', ',cache_dtype="fp8"', ["arms_differ"]),
        ('kv_offloading_size="None"', 'kv_offloading_size="8.0"', ["arms_differ"]),
    ],
)
def test_servers_that_hide_their_configuration_are_compared_by_their_metrics(old, new, expected):
    pair = MadeUpPair(**ATTACHED)
    pair.baseline.config = pair.candidate.config = None
    evidence = pair.evidence()
    for arm, name in zip(evidence.arms, ("baseline", "draft"), strict=True):
        metrics = gzip.decompress((CAPTURES / "0.35.0" / f"{name}.metrics.txt.gz").read_bytes()).decode()
        metrics = metrics.replace(old, new) if name == "baseline" else metrics
        arm.ready.settings_in_metrics.update(engine_named("vllm").settings_in_metrics(metrics))
    assert [reason.code for reason in make_card(evidence, "").reasons if reason.blocks] == expected
