"""What a comparison opens with, its charts, and the gate under a rate."""

import gzip
import re
from dataclasses import replace as changed
from xml.etree import ElementTree

import pytest
from benches import CALM, GATE, bench_writer, gate, pair
from helpers import DATA, ROOT, cli, read
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.comparison import compare, comparison_document
from paircard.comparison.data import Contender, Measurements
from paircard.comparison.reading import read_results
from paircard.comparison.report.charts import frontier
from paircard.evidence import Declared
from paircard.figures import LATENCY, OUTPUT_LENGTH
from paircard.plan import Limits, LoadTable
from paircard.report import Charts, Heading
from paircard_loadgen import Record

PUBLISHED = [ROOT / "results" / f"{gpu}-stand-in-14b" for gpu in ("h100", "h200")]


@pytest.fixture
def bench(tmp_path):
    return bench_writer(tmp_path)


def sections(entries):
    """The charts, by the heading above them."""
    charts = {}
    for block in comparison_document(compare(entries), charts=True).blocks:
        if isinstance(block, Heading):
            title = block.text
        elif isinstance(block, Charts):
            charts[title] = block.charts
    return charts


def texts(chart):
    return [element.text for element in ElementTree.fromstring(chart.svg).iter("text")]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (
            {"ms": 50},
            "b is faster than a at both loads. The mean latency of b is 0.50 times the reference's.",
        ),
        ({"ms": 200}, "a is faster than b at both loads."),
        ({"ms": 102}, "Neither b nor a is shown to be faster."),
        ({"ms": 50, "failed": 1}, "Neither b nor a is shown to be faster."),
        ({"ms": 50, "max_tokens": 9}, "It cannot be told whether b or a is faster: they were not measured"),
        (
            {"ms": 50, "timing": replace(CALM, cpu_s=99)},
            "It cannot be told whether b or a is faster: no load",
        ),
        ({"ms": 50, "simulated": True}, "It cannot be told"),
    ],
)
def test_the_answer(bench, other, words):
    loads = {"concurrency": [1, 2], "requests": [12, 12]}
    (answer,) = compare(read_results([bench("a", **loads), bench("b", **loads, **other)], [], None)).answer
    assert answer.startswith(words), answer


def test_shorter_answers_are_no_lead():
    reference = pair(MadeUpPair())

    def with_half(measure, cells):
        return [
            changed(cell, figures=cell.figures | {measure.main_key: cell.figure(measure) / 2})
            for cell in cells
        ]

    halved = with_half(LATENCY, reference.cells)
    shorter = with_half(OUTPUT_LENGTH, halved)
    assert all(ranking.faster for ranking in gate(reference, Measurements(reference.setup, halved)).rankings)
    assert all(
        ranking.undecided for ranking in gate(reference, Measurements(reference.setup, shorter)).rankings
    )


def test_each_may_be_faster_somewhere_and_the_gains_differ():
    reference, other_study = (MadeUpPair(load=LoadTable([1, 8], 6, 6)) for _ in range(2))
    other_study.candidate.latency = lambda place: 250.0 if place.concurrency == 1 else 800.0
    comparison = gate(pair(reference), pair(other_study))
    assert comparison.answer[0].startswith("Without speculation, neither 1 nor 0")
    assert (
        "With speculation, 1 is faster than 0 at short at 1, and slower at short at 8."
        in comparison.answer[1]
    )
    assert comparison.gains[0].larger == ["short at 1"]
    assert comparison.gains[0].smaller == ["short at 8"]


def test_a_card_that_failed_a_gate_has_no_gain_to_compare():
    broken = MadeUpPair()
    broken.candidate.latency = lambda _: 250.0
    broken.candidate.counters = None
    (gap,) = gate(pair(MadeUpPair()), pair(broken)).gains
    assert gap.larger == []
    assert len(gap.not_judged) == 1


def test_the_published_cards():
    entries = read_results(PUBLISHED, [2.5, 4], Limits(ttft_ms=100, tpot_ms=10))
    comparison = compare(entries)
    drawn = sections(entries)
    assert [len(ranking.faster) for ranking in comparison.rankings] == [6, 4]
    assert "Within the noise, allowing for 6 loads: short at 1 and short at 64." in comparison.answer[1]
    assert comparison.answer[-1].endswith("is smaller at short at 64 and long at 64.")
    assert [len(charts) for charts in drawn.values()] == [2, 4, 4, 2]
    assert next(iter(drawn)) == "Tokens/s per GPU against tokens/s per user"
    short = next(iter(drawn.values()))[0]
    assert {"frontier", "speculation", "H200", "Per user (tokens/s)"} <= set(texts(short))
    cell = read(PUBLISHED[0] / "summary.json")["cells"][0]
    assert (
        f"at 1: {cell['output_tokens_per_s']:.4g} at {1e3 / cell['tpot_ms']['mean']:.4g};"
        in short.alternative
    )
    best = {
        (load.result[:4], load.arm): load for load in comparison.within_limits if load.workload == "short"
    }
    assert {key: (load.load, load.missed_at) for key, load in best.items()} == {
        ("h100", "baseline"): (None, "1"),  # Its TPOT is 10.7 ms even there.
        ("h100", "candidate"): ("8", "64"),
        ("h200", "baseline"): ("8", "64"),
        ("h200", "candidate"): ("8", "64"),
    }
    held = [load for load in comparison.within_limits if (load.workload, load.arm) == ("long", "candidate")]
    assert [(load.load, load.missed_at) for load in held] == [("64", None)] * 2


def test_gpus_that_were_mostly_idle_are_not_ranked():
    small = [ROOT / "results" / name for name in ("h200-smollm2-vllm", "h200-smollm2-sglang")]
    assert compare(read_results(small, [], None)).answer[-1].startswith("This does not rank the GPUs")


def test_the_frontier_keeps_what_nothing_beats():
    assert frontier([(1, 9), (2, 9), (2, 3), (5, 4), (4, 4), (9, 1), (1, 1)]) == [(2, 9), (5, 4), (9, 1)]


def test_charts_say_what_they_do_not_know(bench):
    loads = {"concurrency": [1, 2], "requests": [12, 12]}
    paths = [bench("a", declared=Declared(None, 2), **loads), bench("b", ms=50, failed=1, **loads)]
    ((title, (chart,)), *_) = sections(read_results(paths, [], None)).items()
    assert title == "Tokens/s per server against tokens/s per user"
    assert chart.note == "In doubt: b at 1 (2 failed); b at 2 (2 failed)."
    other = read_results([paths[0], bench("c", max_tokens=9, **loads)], [], None)
    ((chart,), *_) = sections(other).values()
    assert "NOT comparable" in chart.note
    assert "frontier" not in texts(chart)


def test_many_results_with_long_names_each_get_a_legend(bench):
    (entry,) = read_results([bench("a")], [], None)
    entries = [Contender(f"{'x' * 30}{number}{'y' * 30}", "", entry.source) for number in range(8)]
    ((chart,), *_) = sections(entries).values()
    assert sum("…" in text for text in texts(chart)) == 8


@pytest.mark.parametrize("inside", ["out", "out/charts", "charts"])
def test_charts_as_files(bench, tmp_path, inside):
    paths = bench("a", declared=Declared("日本語 <b> $x$")), bench("b", ms=50)
    result = cli("compare", *paths, "--out", tmp_path / "out", "--charts", charts := tmp_path / inside)
    drawn = (tmp_path / "out/compare.html").read_text().count("<svg")
    assert result.exit_code == 0
    assert f"Charts: {drawn}," in result.stdout
    assert result.stderr == ""
    assert [path.read_bytes()[1:4] for path in charts.glob("*.png")] == [b"PNG"] * drawn
    for path in charts.glob("*.svg"):
        root = ElementTree.parse(path).getroot()
        assert root.tag == "{http://www.w3.org/2000/svg}svg"
        assert "日本語 <b> $x$" in "".join(root.itertext())


def queued(service_ms):
    """99 requests at 9.9 a second under a cap of 1."""

    def records(ids):
        free = 0.0
        made = []
        for index, request in enumerate(ids):
            due = index / 9.9
            sent = max(free, due)
            free = sent + service_ms / 1e3
            times = (service_ms / 5, service_ms, 20, 10, 1, [1] * 9, "length")
            made.append(Record(request, sent, free, None, None, *times, due_s=due))
        return made

    return {"rate": [9.9], "requests": [99], "records": records}


def test_the_gate_counts_the_queue(bench):
    result = cli(
        "compare", bench("a", **queued(100)), bench("b", **queued(107.0)), GATE, "--tolerance", "10%"
    )
    assert result.exit_code == 1, result.output
    assert "mean latency is 4.01x" in result.output


def test_a_rate_that_is_no_longer_held_is_a_regression(bench):
    held = bench("a", **queued(100))
    lost = bench("b", **queued(100) | {"records": lambda _: []}, timing=replace(CALM, overloaded=True))
    worse = cli("compare", held, lost, GATE)
    better = cli("compare", lost, held, GATE)
    assert worse.exit_code == 1, worse.output
    assert "its queue kept growing" in worse.output
    assert "a is faster than b" in worse.output
    assert "a is faster than b" in better.output
    assert cli("compare", lost, lost, GATE).exit_code == 3


def test_the_gate_can_be_rehearsed(bench):
    first = bench("a", simulated=True)
    slow = bench("b", ms=200, simulated=True)
    plain = cli("compare", first, slow, GATE)
    rehearsed = cli("compare", first, slow, GATE, "--rehearse")
    assert plain.exit_code == 3
    assert "add --rehearse" in plain.output
    assert rehearsed.exit_code == 1
    assert rehearsed.output[:9] == "SIMULATED"
    assert cli("compare", slow, first, GATE, "--rehearse").exit_code == 0


def test_a_compressed_file_is_read(tmp_path):
    plain = DATA / "peers" / "vllm.json"
    packed = tmp_path / "run.json.gz"
    data = gzip.compress(plain.read_bytes())
    packed.write_bytes(data)
    from_plain, from_packed = read_results([plain, packed], [], None)
    assert from_plain.source == from_packed.source
    packed.write_bytes(data[:-20])
    result = cli("compare", packed)
    assert result.exit_code == 2
    assert re.search("no whole gzip file.*Copy it again", result.stderr)
