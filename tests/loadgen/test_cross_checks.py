"""Replies whose own account of themselves would flatter a server."""

import json
import time

import pytest
from helpers import DONE, GOOD_STREAM, event, http, read
from studies import Study, outcome, said
from test_client import CHUNKED, chunk
from test_endpoints import bench, posting
from test_stream import play

from paircard.figures import kept_to
from paircard.plan.goodput import Limits
from paircard_loadgen.plausibility import Asked, cross_check

FREE = Asked(least_words=10, exact_tokens=None)


def usage(**counts):
    return b"data: %b\n\n" % json.dumps({"choices": [], "usage": counts}).encode()


def checked(asked=FREE, chunks=20, gap_ms=10, finish="length", **counts):
    """One word a chunk, from 100 ms on."""
    counts = {"prompt_tokens": 100, "completion_tokens": chunks} | counts
    words = [(100 + at * gap_ms, event(" word")) for at in range(chunks)]
    cross_check(record := play(*words, (999, event("", finish) + usage(**counts) + DONE)), asked)
    return record


@pytest.mark.parametrize(
    ("how", "flaws", "tokens", "tpot_ms"),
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
def test_each_flaw_and_its_sound_neighbour(how, flaws, tokens, tpot_ms):
    record = checked(**how)
    assert (record.flaws, record.output_tokens, record.tpot_ms) == (flaws, tokens, pytest.approx(tpot_ms))


def test_no_prompt_has_no_tokens():
    assert checked(prompt_tokens=0).prompt_tokens is None


def test_a_limit_is_kept_only_by_what_was_measured_on_it():
    sound, burst, empty = checked(), checked(gap_ms=0), checked(chunks=0)
    cut, early = checked(Asked(1000, None)), checked(Asked(10, 64), finish="stop")
    everyone = [sound, burst, empty, cut, early]
    assert kept_to(Limits(tpot_ms=50), everyone) == [sound, early]
    assert kept_to(Limits(latency_ms=5000), everyone) == [sound, burst]
    assert kept_to(Limits(ttft_ms=5000), everyone) == [sound, burst, early]
    assert kept_to(Limits(tpot_ms=50), [burst]) is None


def told(tmp_path, url, *flags):
    words = " ".join(bench(tmp_path, url, "--model", "m", *flags).stdout.split())
    return read(tmp_path / "out" / "summary.json")["cells"][0], words


def test_a_gateway_that_buffers(tmp_path, raw_server):
    whole = http(event(" word") * 50 + event("", "length", tokens=50) + DONE)
    cell, words = told(tmp_path, posting(raw_server, lambda _: whole), "--goodput", "tpot=50")
    assert (cell["tpot_ms"]["mean"], cell["flaws"], "4 of 4 replies came in one burst" in words) == (
        None,
        {"burst": 4},
        True,
    )


def test_a_bare_done_is_no_success(tmp_path, raw_server):
    replies = iter([GOOD_STREAM, *[DONE, GOOD_STREAM] * 2])
    cell, _ = told(tmp_path, posting(raw_server, lambda _: http(next(replies))))
    assert (cell["succeeded"], cell["errors"]) == (2, {"empty": 2})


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
            return socket.sendall(http(b"", 404)) or True
        socket.sendall(CHUNKED + chunk(event("a")))
        time.sleep(0.01)
        return socket.sendall(chunk(ending) + b"0\r\n\r\n") or True

    assert remark in told(tmp_path, raw_server(script), *flags)[1]


@pytest.mark.parametrize(
    ("arms", "expected"),
    [(["candidate"], ("inconclusive", "reply_flaws")), (["baseline", "candidate"], ("accept",))],
)
def test_a_candidate_does_not_win_by_reading_less(arms, expected):
    study = Study()
    for arm in arms:
        getattr(study, arm).on_record = lambda record, _: record.flaws.append("prompt_cut")
    assert (outcome(study), "reply_flaws" in said(study, "note")) == (expected, len(arms) == 2)
