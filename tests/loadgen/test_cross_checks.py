"""Replies whose own account of themselves would flatter a server."""

import pytest
from helpers import DONE, GOOD_STREAM, event, http
from loads import CHUNKED, LAST_CHUNK, bench, chunk, only_cell, posting, record_of, unwrapped, usage
from msgspec.structs import replace
from studies import MadeUpPair, codes_of, outcome_of

from paircard.figures import kept_to, shares_kept
from paircard.plan.goodput import Limits
from paircard_loadgen.playing.plausibility import Asked, cross_check

UNCONSTRAINED = Asked(least_words=10, exact_tokens=None)


def checked(asked=UNCONSTRAINED, chunks=20, gap_ms=10, finish="length", **counts):
    """One word a chunk, from 100 ms on."""
    counts = {"prompt_tokens": 100, "completion_tokens": chunks} | counts
    words = [(100 + number * gap_ms, event(" word")) for number in range(chunks)]
    record = record_of(*words, (999, event("", finish) + usage(**counts) + DONE))
    cross_check(record, asked)
    return record


@pytest.mark.parametrize(
    ("options", "flaws", "tokens", "tpot_ms"),
    [
        ({}, [], 20, 10),
        ({"completion_tokens": 80}, [], 80, 899 / 76),
        ({"gap_ms": 0.5}, [], 20, 0.5),
        ({"gap_ms": 0.01}, ["burst"], 20, None),
        ({"chunks": 3, "gap_ms": 0}, [], 3, 0),
        ({"completion_tokens": 500}, ["unshown"], 500, None),
        ({"completion_tokens": 500, "completion_tokens_details": {"reasoning_tokens": 480}}, [], 500, 10),
        ({"completion_tokens_details": {"reasoning_tokens": 15}}, [], 20, 10),
        ({"completion_tokens": 1}, ["miscounted"], None, None),
        ({"completion_tokens": 10}, ["miscounted"], 10, 20),
        ({"chunks": 0, "finish": "stop"}, ["empty"], 0, None),
        ({"asked": Asked(1000, None)}, ["prompt_cut"], 20, 10),
        ({"asked": Asked(1000, None), "prompt_tokens": 1000}, [], 20, 10),
        ({"asked": Asked(1000, None), "prompt_tokens": 0}, [], 20, 10),
        ({"asked": Asked(10, 64), "finish": "stop"}, ["ended_early"], 20, 10),
        ({"asked": Asked(10, 20)}, [], 20, 10),
    ],
)
def test_each_flaw_and_its_sound_neighbour(options, flaws, tokens, tpot_ms):
    record = checked(**options)
    assert record.flaws == flaws
    assert record.output_tokens == tokens
    assert record.tpot_ms == pytest.approx(tpot_ms)


def test_no_prompt_has_no_tokens():
    assert checked(prompt_tokens=0).prompt_tokens is None


def test_a_limit_is_kept_only_by_what_is_known_to_keep_it():
    sound = checked()
    burst = checked(gap_ms=0)
    empty = checked(chunks=0)
    cut = checked(Asked(1000, None))
    early = checked(Asked(10, 64), finish="stop")
    everyone = [sound, burst, empty, cut, early]
    assert kept_to(Limits(tpot_ms=50), everyone) == [sound, burst, early]
    assert kept_to(Limits(tpot_ms=5), everyone) == []
    assert kept_to(Limits(latency_ms=5000), everyone) == [sound, burst]
    assert kept_to(Limits(ttft_ms=5000), everyone) == [sound, burst, early]
    assert kept_to(Limits(tpot_ms=50), [burst]) is None


@pytest.mark.parametrize(
    ("others", "limits", "shares"),
    [
        pytest.param({"gap_ms": 0}, Limits(tpot_ms=100), [1], id="a burst whose whole latency keeps it"),
        pytest.param({"gap_ms": 0}, Limits(tpot_ms=20), None, id="a burst that may have been slow"),
        pytest.param({"completion_tokens": 900}, Limits(tpot_ms=100), None, id="a count beyond the text"),
        pytest.param({"gap_ms": 0}, Limits(tpot_ms={"p50": 20, "p99": 20}), None, id="it decides the p99"),
        pytest.param({"gap_ms": 0}, Limits(tpot_ms={"p50": 20}), [0.8], id="too few to decide"),
        pytest.param({"gap_ms": 0}, Limits(tpot_ms=4), [0], id="the others miss it"),
        pytest.param({"gap_ms": 0}, Limits(tpot_ms=20, ttft_ms=50), [0], id="all miss another limit"),
    ],
)
def test_an_unknown_tpot_never_misses_a_limit_by_itself(others, limits, shares):
    """Eight replies have a TPOT of 10 ms. Two have none, and took 500 ms in all."""
    unknown = replace(checked(**others), latency_ms=500)
    assert shares_kept(limits, [checked()] * 8 + [unknown] * 2) == shares


def cell_and_report(tmp_path, url, *flags):
    result = bench(tmp_path, url, "--model", "m", *flags)
    return only_cell(tmp_path / "out"), unwrapped(result.stdout)


def test_a_gateway_that_buffers(tmp_path, raw_server):
    whole = http(event(" word") * 50 + event("", "length", tokens=50) + DONE)
    cell, report = cell_and_report(tmp_path, posting(raw_server, lambda _: whole), "--goodput", "tpot=50")
    assert cell["tpot_ms"]["mean"] is None
    assert cell["flaws"] == {"burst": 4}
    assert "4 of 4 replies came in one burst" in report


def test_a_bare_done_is_no_success(tmp_path, raw_server):
    replies = iter([GOOD_STREAM, *[DONE, GOOD_STREAM] * 2])
    cell, _ = cell_and_report(tmp_path, posting(raw_server, lambda _: http(next(replies))))
    assert cell["succeeded"] == 2
    assert cell["errors"] == {"empty": 2}


@pytest.mark.parametrize(
    ("counts", "flags", "remark"),
    [
        ({}, ["--ignore-eos"], "in spite of ignore_eos"),
        ({}, ["--prompt-tokens", 2000], "may have cut it short"),
        ({"prompt_tokens_details": {"cached_tokens": 90}}, [], "90% of prompt tokens were in its cache"),
        (
            {"completion_tokens": 102, "completion_tokens_details": {"reasoning_tokens": 100}},
            [],
            "400 reasoning tokens were counted and never sent",
        ),
    ],
)
def test_the_report_says_so(tmp_path, raw_server, counts, flags, remark):
    ending = event("b", "stop") + usage(**{"prompt_tokens": 100, "completion_tokens": 2} | counts) + DONE

    def script(head, _body, socket):
        if not head.startswith("POST") or "/tokenize" in head:
            socket.sendall(http(b"", 404))
        else:
            socket.sendall(CHUNKED + chunk(event("a")) + chunk(ending) + LAST_CHUNK)
        return True

    _, report = cell_and_report(tmp_path, raw_server(script), *flags)
    assert remark in report


def study_with_cut_prompts(*arms):
    study = MadeUpPair()
    for arm in arms:
        getattr(study, arm).on_record = lambda record, _: record.flaws.append("prompt_cut")
    return study


def test_a_candidate_does_not_win_by_reading_less():
    study = study_with_cut_prompts("candidate")
    assert outcome_of(study.card()) == ("inconclusive", "reply_flaws")
    assert "reply_flaws" not in codes_of(study.card(), "note")


def test_prompts_that_both_arms_cut_are_only_noted():
    study = study_with_cut_prompts("baseline", "candidate")
    assert outcome_of(study.card()) == ("accept",)
    assert "reply_flaws" in codes_of(study.card(), "note")
