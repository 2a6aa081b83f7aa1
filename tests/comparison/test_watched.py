"""What the gate watches beside the main figures, and what results are called."""

from dataclasses import replace as changed

import pytest
from benches import GATE, bench_writer, gate, load
from helpers import cli, read
from msgspec.structs import replace

from paircard.comparison.data import Measurements, Setup
from paircard.comparison.names import result_names
from paircard.comparison.reading import read_source
from paircard.evidence import Declared
from paircard_servers import Hardware


@pytest.fixture
def bench(tmp_path):
    return bench_writer(tmp_path)


def regressed(*paths):
    """The names of the figures that fail the gate."""
    return [text.split(": ")[1].split(" is ")[0] for text in gate(*map(read_source, paths)).gate.regressions]


def timed(latency):
    return {"requests": [120], "records": lambda ids: load([latency(n) for n in range(len(ids))], 1, ids)}


def drafting(accepted, ms=100):
    def records(ids):
        replies = load([ms] * len(ids), 1, ids)
        return [replace(reply, draft_tokens=8, accepted_tokens=accepted(reply.request)) for reply in replies]

    return {"requests": [24], "records": records}


def test_a_slower_tail_fails_where_the_mean_holds(bench):
    tail = bench("b", **timed(lambda number: 190 if number % 10 == 0 else 90))
    assert regressed(bench("a", **timed(lambda _: 100)), tail) == [
        "p95 latency",
        "p99 latency",
        "p95 TTFT",
        "p99 TTFT",
    ]


def test_one_stall_is_no_slower_tail(bench):
    stalled = bench("b", **timed(lambda number: 900 if 50 <= number < 57 else 100))
    assert regressed(bench("a", **timed(lambda _: 100)), stalled) == []


def test_slower_tokens_fail_where_a_quicker_first_one_hides_them(bench):
    def with_ttft(ms):
        return lambda ids: [replace(record, ttft_ms=ms) for record in load([100] * len(ids), 1, ids)]

    assert regressed(bench("a", records=with_ttft(50)), bench("b", records=with_ttft(20))) == ["mean TPOT"]


@pytest.mark.parametrize("accepted", [lambda number: 2 + number % 2, lambda _: 0])
def test_lower_acceptance_fails(bench, accepted):
    before = bench("a", **drafting(lambda number: 5 + number % 2))
    assert regressed(before, bench("b", **drafting(accepted))) == ["draft acceptance"]


def test_lower_acceptance_is_no_regression_with_faster_tokens_or_longer_drafts(bench):
    before = read_source(bench("a", **drafting(lambda _: 6)))
    faster = read_source(bench("b", **drafting(lambda _: 3, ms=70)))
    lower = read_source(bench("c", **drafting(lambda _: 3)))
    short, long = (
        changed(source, cells=[changed(source.cells[0], draft_length=length)])
        for source, length in ((before, 2), (lower, 5))
    )
    assert gate(before, faster).gate.outcome == "pass"
    assert gate(short, long).gate.outcome == "pass"
    assert "the drafts are longer now" in gate(short, long).gate.notes[0]


def test_acceptance_that_is_gone_is_told_and_fails_nothing(bench):
    result = cli("compare", bench("a", **drafting(lambda _: 6)), bench("b", requests=[24]), GATE)
    assert result.exit_code == 0
    assert "draft acceptance is not judged: it is no longer shown" in result.output


def source(gpu=None, **fields):
    return Measurements(Setup("pair", "", hardware=Hardware([gpu] if gpu else []), **fields), [])


H100 = "NVIDIA H100 80GB HBM3"


@pytest.mark.parametrize(
    ("sources", "names"),
    [
        ([source(H100), source("NVIDIA H200")], ["H100", "H200"]),
        ([source(H100), source("NVIDIA H100 PCIe")], ["H100 80GB HBM3", "H100 PCIe"]),
        ([source(H100, gpu_count=1), source(H100, gpu_count=2)], ["1-GPU server", "2-GPU server"]),
        (
            [source(H100, engine_version="1"), source(H100, engine_version="2"), source("NVIDIA L4")],
            ["H100 (v1)", "H100 (v2)", "L4"],
        ),
        (
            [source(engine_settings="--a 1"), source(engine_settings="--a 1 --eager")],
            ["without --eager", "--eager"],
        ),
        ([source(H100), source()], ["a", "b"]),
        ([source(H100), source(H100), source("Tesla T4")], ["H100 (a)", "H100 (b)", "T4"]),
        ([source(H100, label="mine"), source("NVIDIA H200")], ["mine", "H200"]),
        ([source(H100, label="x"), source("NVIDIA H200", label="x")], ["x (H100)", "x (H200)"]),
        ([source(H100, label="H200"), source("NVIDIA H200")], ["H200 (1)", "H200 (2)"]),
    ],
)
def test_results_are_named_by_what_differs(sources, names):
    assert result_names(sources, ["a", "b", "c"]) == names


def test_programs_still_know_a_result_by_its_folder(bench, tmp_path):
    paths = bench("a", gpus=[H100]), bench("b", ms=50, gpus=["NVIDIA H200"])
    shown = cli("compare", *paths, "--out", out := tmp_path / "out").stdout
    saved = read(out / "compare.json")
    assert "H200 is faster than H100" in shown
    assert [(result["name"], result["shown_as"]) for result in saved["results"]] == [
        ("a", "H100"),
        ("b", "H200"),
    ]
    assert [row["result"] for row in saved["rows"]] == ["a", "b"]
    assert [line[:2] for line in (out / "compare.csv").read_text().splitlines()[1:]] == ["a,", "b,"]


def test_a_result_keeps_its_own_entry_in_a_legend(bench, tmp_path):
    paths = bench("a", declared=Declared("frontier"), concurrency=[1, 2]), bench("b", concurrency=[1, 2])
    cli("compare", *paths, "--out", tmp_path / "out")
    assert ">1: frontier<" in (tmp_path / "out" / "compare.html").read_text()
