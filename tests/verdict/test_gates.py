"""In each case the candidate looks twice as fast, for a reason that is wrong or harmless."""

import pytest
from msgspec.structs import astuple, replace
from studies import (
    ATTACHED,
    TOKENS,
    MadeUpPair,
    answer,
    codes_of,
    exchange,
    markdown_of,
    outcome_of,
    setting,
    words,
)

from paircard.evidence.replies import is_looping
from paircard.plan import Criteria, LoadTable, Workload
from paircard.plan.tables import ArmTable
from paircard_loadgen import Sampling
from paircard_servers import Snapshot

FAILURE = {"error": "http_500", "message": "boom"}


def is_timed(_, place):
    return place.phase == "timed"


def test_an_honest_candidate_passes_every_gate():
    pair = MadeUpPair(
        criteria=Criteria(min_kv_capacity_ratio=0.5, max_extra_gpu_gib=1, max_p99_latency_ms=900)
    )
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert codes_of(card, "note") == set()
    assert codes_of(card, "pass") == {
        "config", "reply_format", "replies", "answers", "kv_capacity", "gpu_memory", "baseline_plain",
        "speculated", "errors", "length", "stop_rules", "client", "looping", "prefix_cache", "undisturbed",
        "latency", "ttft", "throughput", "p99_latency",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("speculative.method", "eagle"),
        ("speculative.num_speculative_tokens", 5),
        ("speculative.draft.model", "org/other"),
        ("speculative.draft.revision", "c" * 40),
        ("speculative.rejection_sample_method", "synthetic"),
        ("model.model", "org/smaller"),
        ("model.model", f"<hub>/models--org--target/snapshots/{'c' * 40}"),
    ],
)
def test_another_configuration_than_planned(key, value):
    pair = MadeUpPair()
    pair.candidate.config[key] = value
    assert outcome_of(pair.card()) == ("reject", "config_mismatch")


def test_a_hidden_configuration_is_as_declared_only_when_attached():
    launched = MadeUpPair()
    attached = MadeUpPair(**ATTACHED)
    for pair in (launched, attached):
        pair.baseline.config = pair.candidate.config = None
    assert outcome_of(launched.card()) == ("inconclusive", "config_unobserved")
    assert outcome_of(attached.card()) == ("accept",)
    assert codes_of(attached.card(), "note") == {"as_declared"}
    assert attached.card().hardware.gpus == []


def test_a_baseline_alone_that_hides_its_configuration_is_as_declared():
    pair = MadeUpPair(**ATTACHED)
    pair.baseline.config = None
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert codes_of(card, "note") == {"as_declared"}


@pytest.mark.parametrize(
    ("size", "expected"), [("70b", ("accept",)), ("8b", ("inconclusive", "arms_differ"))]
)
def test_folders_of_one_name_can_hold_different_models(size, expected):
    pair = MadeUpPair(**ATTACHED)
    pair.baseline.config["model.model"] = f"/ckpt/{size}/target"
    pair.candidate.config["model.model"] = "/ckpt/70b/target"
    assert outcome_of(pair.card()) == expected


def test_attached_servers_that_differ_in_more():
    pair = MadeUpPair(**ATTACHED)
    pair.candidate.config["model.quantization"] = "fp8"
    assert outcome_of(pair.card()) == ("inconclusive", "arms_differ")


def test_other_differences_are_listed():
    pair = MadeUpPair()
    pair.candidate.runner = "V1"
    pair.candidate.config |= {"scheduler.async_scheduling": False, "model.max_model_len": 90}
    card = pair.card()
    assert card.verdict == "accept"
    assert [astuple(difference) for difference in card.differences] == [
        ("engine.model_runner", "V2", "V1"),
        ("model.max_model_len", 100, 90),
        ("scheduler.async_scheduling", None, False),
    ]


def test_speculation_that_goes_quiet_in_one_cell():
    pair = MadeUpPair(load=LoadTable([1, 8], 6, 6))

    def quiet(played):
        counters = played.before.counters | {"generated": played.after.counters["generated"]}
        return replace(played, after=Snapshot(True, counters)) if played.place.concurrency == 8 else played

    pair.candidate.on_play = quiet
    card = pair.card()
    assert outcome_of(card) == ("reject", "speculation_inactive")
    assert [cell.verdict for cell in card.cells] == ["accept", "reject"]
    assert "| short at 8 | reject (speculation_inactive) |" in markdown_of(pair)


@pytest.mark.parametrize(
    ("arm", "change", "code"),
    [
        ("candidate", lambda played: replace(played, after=None), "speculation_unobserved"),
        (
            "candidate",
            lambda played: replace(played, before=played.after, after=played.before),
            "speculation_unobserved",
        ),
        (
            "candidate",
            lambda played: replace(played, before=Snapshot(False, {}), after=Snapshot(False, {})),
            "speculation_unobserved",
        ),
        ("baseline", lambda played: replace(played, before=None), "baseline_unobserved"),
        (
            "baseline",
            lambda played: replace(played, timing=replace(played.timing, cpu_s=played.timing.wall_s)),
            "client_bound",
        ),
        (
            "baseline",
            lambda played: replace(played, timing=replace(played.timing, lag_mean_ms=50)),
            "client_bound",
        ),
        (
            "candidate",
            lambda played: replace(played, timing=replace(played.timing, lag_max_ms=200)),
            "client_bound",
        ),
    ],
)
def test_unobserved_or_spoiled_is_inconclusive_whatever_the_speed(arm, change, code):
    for latency in (500.0, 3000.0) if arm == "baseline" or code != "client_bound" else (500.0,):
        pair = MadeUpPair()
        getattr(pair, arm).on_play = change
        pair.candidate.latency = lambda _, ms=latency: ms
        assert outcome_of(pair.card()) == ("inconclusive", code)


def test_a_baseline_that_speculates():
    pair = MadeUpPair()
    pair.baseline.counters = pair.candidate.counters
    assert outcome_of(pair.card()) == ("inconclusive", "baseline_speculated")


def test_a_baseline_against_itself_is_never_accepted():
    pair = MadeUpPair(speculation={"method": "none"})
    pair.candidate.config = pair.baseline.config
    pair.candidate.counters = pair.baseline.counters
    assert outcome_of(pair.card()) == ("inconclusive", "no_speculation")


@pytest.mark.parametrize(
    ("arm", "limit", "expected"),
    [
        ("candidate", 0, ("reject", "errors")),
        ("baseline", 0, ("inconclusive", "baseline_errors")),
        ("candidate", 0.2, ("accept",)),
    ],
)
def test_errors(arm, limit, expected):
    pair = MadeUpPair(criteria=Criteria(max_error_rate=limit))
    getattr(pair, arm).on_record = setting(
        **FAILURE, when=lambda record, place: place.phase == "timed" and record.request % 8 == 0
    )
    assert outcome_of(pair.card()) == expected


def test_failing_the_slow_requests_is_no_speed_up():
    def slow_first(record, place):
        record.latency_ms = 1000.0 if record.request % 8 else 9000.0
        if place.arm == "candidate" and record.request % 8 == 0:
            setting(**FAILURE)(record, place)

    pair = MadeUpPair(criteria=Criteria(max_error_rate=0.5))
    pair.baseline.on_record = pair.candidate.on_record = slow_first
    assert pair.card().cells[0].latency_speedup.value == pytest.approx(1)


@pytest.mark.parametrize(
    "faulty",
    [
        {"whole": exchange(usage=None)},
        {"whole": exchange(finish=None)},
        {"whole": exchange("")},
        {"streamed": exchange(usage={"completion_tokens": 17})},
        {"streamed": replace(exchange(), error="APIError")},
        {"streamed_stop": exchange("The sea is", " sea")},
    ],
)
def test_reply_format(faulty):
    pair = MadeUpPair()
    pair.candidate.exchanges |= faulty
    assert outcome_of(pair.card()) == ("reject", "reply_format")
    pair.baseline = pair.control
    pair.candidate.exchanges = MadeUpPair().candidate.exchanges
    pair.baseline.exchanges |= faulty
    assert outcome_of(pair.card()) == ("inconclusive", "reply_format")


@pytest.mark.parametrize(
    ("sampling", "field", "value"),
    [
        (Sampling(), "finish_reason", None),
        (Sampling(), "output_tokens", 49),
        (Sampling(stop=("END",)), "text", "a END b"),
        (Sampling(ignore_eos=True), "finish_reason", "stop"),
    ],
)
def test_stop_rules(sampling, field, value):
    pair = MadeUpPair(sampling=sampling)
    pair.candidate.on_record = setting(
        **{field: value}, when=lambda record, place: place.round == 1 and record.request % 8 == 1
    )
    assert outcome_of(pair.card()) == ("reject", "stop_rules")


def diverge(position, by, phases=("answers", "timed")):
    def change(record, place):
        if place.phase in phases:
            ids = words(record.request)
            answer(
                record,
                [*ids[:position], ids[position] + by, *words(-record.request - 1, TOKENS - position - 1)],
            )

    return change


@pytest.mark.parametrize(
    ("position", "by", "logprobs", "verdict"),
    [
        (30, 1, True, "accept"),
        (1, 1, True, "accept"),
        (30, 2, True, "reject"),
        (30, 500, True, "reject"),
        (30, 500, False, "accept"),
        (1, 500, False, "reject"),
    ],
)
def test_same_answers(position, by, logprobs, verdict):
    pair = MadeUpPair()
    pair.candidate.on_record = diverge(position, by)
    if not logprobs:
        pair.baseline.on_record = setting(logprobs=[])
    card = pair.card()
    assert outcome_of(card) == (("accept",) if verdict == "accept" else ("reject", "answers_differ"))
    assert card.answers[0].candidate.identical == 0
    assert card.answers[0].control.identical == 8


def test_wrong_answers_in_the_timed_rounds_only():
    pair = MadeUpPair()
    pair.candidate.on_record = diverge(1, 500, ["timed"])
    assert outcome_of(pair.card()) == ("reject", "answers_differ")


def test_the_control_sets_what_rounding_explains():
    pair = MadeUpPair()
    pair.candidate.on_record = diverge(30, 2)
    pair.baseline.on_record = diverge(20, 2, ["repeat"])
    assert outcome_of(pair.card()) == ("accept",)


def test_a_baseline_that_is_not_greedy_proves_nothing():
    def erratic(record, place):
        record.logprobs = []
        diverge(0, 7, ["repeat"])(record, place)

    pair = MadeUpPair()
    pair.candidate.on_record = diverge(0, 500)
    pair.baseline.on_record = erratic
    assert outcome_of(pair.card()) == ("inconclusive", "answers_unchecked")


def test_with_temperature_only_the_greedy_replays_must_be_equal():
    pair = MadeUpPair(sampling=Sampling(temperature=0.8))
    pair.candidate.on_record = diverge(0, 500)
    assert outcome_of(pair.card()) == ("reject", "answers_differ")
    pair.candidate.on_record = diverge(0, 500, ["timed"])
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert codes_of(card, "note") == {"answers_not_tested"}
    pair.candidate.on_record = setting(finish_reason="stop", when=is_timed)
    assert outcome_of(pair.card()) == ("reject", "finish_reasons_differ", "parts_differ")


@pytest.mark.parametrize(
    ("tokens", "latency", "expected"),
    [
        (20, 500, ("reject", "length_mismatch")),
        (None, 500, ("inconclusive", "length_unknown", "undecided")),
        (39, 920, ("inconclusive", "length_advantage")),
        (41, 920, ("accept",)),
        (39, 500, ("accept",)),
    ],
)
def test_shorter_answers_cannot_win(tokens, latency, expected):
    pair = MadeUpPair(**ATTACHED)
    pair.candidate.latency = lambda _: latency
    pair.candidate.on_record = setting(output_tokens=tokens, when=is_timed)
    assert outcome_of(pair.card()) == expected


def test_lengths_that_differ_by_chance_do_not_reject():
    pair = MadeUpPair(sampling=Sampling(temperature=1))
    pair.candidate.on_record = lambda record, place: setattr(
        record, "output_tokens", (28, 46)[place.round % 2]
    )
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "length_undecided" in codes_of(card, "note")
    # The candidate wrote 37 tokens for 41, and that part of its gain is not counted.
    assert card.cells[0].latency_speedup.value < 2 * 37 / 41


@pytest.mark.parametrize(
    ("clean_latency", "expected"), [(1000, ("inconclusive", "looping")), (500, ("accept",))]
)
def test_a_gain_made_on_loops(clean_latency, expected):
    def loop(record, place):
        if record.request % 2:
            answer(record, [1, 2, 3] * 13)
        if place.arm == "candidate":
            record.latency_ms = 100 if record.request % 2 else clean_latency

    pair = MadeUpPair()
    pair.baseline.on_record = pair.candidate.on_record = loop
    card = pair.card()
    assert outcome_of(card) == expected
    assert "looping" not in codes_of(card, "pass")


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("Once upon a time " + "and then he left. " * 6 + "and th", True),
        ("It went on and on and on....  " * 5 + "It went on and on and on....", True),
        ("a" * 100, True),
        ("The end....", False),
        ("".join(f"Day {day}: the farm received one box.\n" for day in range(20)), False),
    ],
)
def test_what_counts_as_a_loop(text, looping):
    assert is_looping(text) == looping


@pytest.mark.parametrize(
    ("arm", "expected"), [("candidate", ("inconclusive", "prefix_cache")), ("baseline", ("accept",))]
)
def test_a_warmer_prefix_cache(arm, expected):
    pair = MadeUpPair()
    getattr(pair, arm).counters = getattr(pair, arm).counters | {"cache_hits": 900}
    card = pair.card()
    assert outcome_of(card) == expected
    assert "prefix_cache" not in codes_of(card, "pass")


def test_another_engine_may_really_cache_more():
    pair = MadeUpPair(candidate=ArmTable(engine="sglang"))
    pair.candidate.counters = pair.candidate.counters | {"cache_hits": 900}
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "prefix_cache" in codes_of(card, "note")


def raised(played, name, by):
    return replace(played, after=Snapshot(True, played.after.counters | {name: {"0": 7 + by}}))


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("compilation", lambda played: replace(played, compilations=["kernel"])),
        ("gpu_shared", lambda played: replace(played, gpu=replace(played.gpu, strangers=1))),
        ("preemptions", lambda played: raised(played, "preemptions", 3)),
        ("other_traffic", lambda played: raised(played, "generated", 5000)),
    ],
)
def test_a_disturbed_baseline(code, change):
    pair = MadeUpPair()
    pair.baseline.on_play = change
    assert outcome_of(pair.card()) == ("inconclusive", code)
    pair.baseline.on_play = lambda played: change(played) if played.place.round == 1 else played
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert codes_of(card, "note") == {code}

    # An undecided cell names what disturbed all its rounds, and does not blame one round.
    pair.candidate.latency = lambda place: (900, 1000)[place.round % 2]
    assert outcome_of(pair.card()) == ("inconclusive", "undecided")
    pair.baseline.on_play = change
    assert code in outcome_of(pair.card())


def test_the_candidates_preemptions_are_its_own_cost():
    pair = MadeUpPair()
    pair.candidate.counters["preemptions"] = 3
    pair.candidate.latency = lambda _: 2000
    card = pair.card()
    assert card.verdict == "reject"
    assert codes_of(card, "note") == {"candidate_preemptions"}


@pytest.mark.parametrize(
    ("limit", "change", "expected"),
    [
        ({"min_kv_capacity_ratio": 0.8}, {"kv_tokens": 640}, ("reject", "kv_capacity")),
        ({"min_kv_capacity_ratio": 0.8}, {"kv_tokens": None}, ("inconclusive", "resources_unobserved")),
        ({}, {"kv_tokens": None}, ("accept",)),
        ({"max_extra_gpu_gib": 1}, {"weights_gib": 3}, ("reject", "gpu_memory")),
        (
            {"max_extra_gpu_gib": 1},
            {"on_play": lambda played: replace(played, gpu=replace(played.gpu, peak_memory_gib=12))},
            ("reject", "gpu_memory"),
        ),
        (
            {"max_extra_gpu_gib": 1},
            {"on_play": lambda played: replace(played, gpu=None)},
            ("inconclusive", "resources_unobserved"),
        ),
        ({"max_p99_latency_ms": 400}, {}, ("reject", "p99_latency")),
        ({"max_p99_ttft_ms": 10}, {}, ("reject", "p99_ttft")),
    ],
)
def test_limits(limit, change, expected):
    pair = MadeUpPair(criteria=Criteria(**limit))
    vars(pair.candidate).update(change)
    assert outcome_of(pair.card()) == expected


def test_a_rare_slow_request_keeps_a_tail_limit_open():
    pair = MadeUpPair(criteria=Criteria(max_p99_latency_ms=900), load=LoadTable([1], 20, 20))
    pair.candidate.on_record = setting(latency_ms=1500, when=lambda record, _: record.request in (9, 20, 30))
    assert outcome_of(pair.card()) == ("inconclusive", "tail_undecided")


def test_only_decisive_cells_decide():
    pair = MadeUpPair(load=LoadTable([1, 8, 64], 6, 6), workload=[Workload("short", 48, decisive=[1, 8])])
    pair.candidate.latency = lambda place: 2000 if place.concurrency == 64 else 500
    card = pair.card()
    assert card.verdict == "accept"
    assert [cell.verdict for cell in card.cells] == ["accept", "accept", "reject"]
    assert [cell.latency_speedup.value for cell in card.cells] == pytest.approx([2, 2, 0.5])
    assert "It pays at 1 and 8 concurrent requests" in card.advice
    assert "100% more latency at 64 concurrent requests" in card.advice
