"""`compare`: what it calls comparable, its intervals, its gate, and other programs' files."""

import csv
import functools
import gzip
import json
import math
import shutil
from dataclasses import replace as changed

import pytest
from benches import CALM, GATE, bench_writer, gate, pair
from helpers import DATA, ROOT, cli, read, snapshot
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.comparison.data import ENERGY, Measurements, Setup
from paircard.comparison.foreign.reading import parse_foreign
from paircard.comparison.statistics import margin
from paircard.evidence import Declared
from paircard.figures import JUDGED
from paircard.verdict import Estimate
from paircard_loadgen import InputError, Sampling, Settings

PEERS = DATA / "peers"


@pytest.fixture
def bench(tmp_path):
    return bench_writer(tmp_path)


@functools.cache
def peer(name):
    path = PEERS / f"{name}.json"
    return path.read_bytes() if path.exists() else gzip.decompress((PEERS / f"{name}.json.gz").read_bytes())


def test_figures_ratios_and_costs_are_in_every_file(bench, tmp_path):
    paths = bench("a", declared=Declared("Old", 2)), bench("b", ms=50)
    result = cli("compare", *paths, "--price", "3.6,7.2", "--out", out := tmp_path / "out")
    reference, other = read(out / "compare.json")["rows"]
    assert result.exit_code == 0
    assert reference["result"] == "Old"
    assert other["result"] == "b"
    assert result.output.splitlines()[0] == "b is faster than Old"
    assert "b is comparable with Old as far as recorded" in result.output
    assert "not checked: model revision, tokenizer." in result.output
    ratio = other["ratios"]["latency_mean_ms"]
    assert 0.45 < ratio["low"] < ratio["value"] == pytest.approx(0.5)
    assert ratio["high"] < 0.55
    assert reference["tokens_per_s_per_gpu"] == pytest.approx(50 / 1.01)
    assert other["tokens_per_s_per_gpu"] is None
    assert [row["cost_per_million_output_tokens"] for row in (reference, other)] == pytest.approx(
        [10.1, 10.1]
    )
    rows = list(csv.DictReader((out / "compare.csv").read_text().splitlines()))
    assert float(rows[1]["tokens_per_s_ratio"]) == pytest.approx(2)
    assert rows[1]["joules_per_token"] == ""
    files = snapshot(out)
    assert {path.suffix for path in files} == {".csv", ".md", ".html", ".json"}
    assert not any(word.encode() in b"".join(files.values()) for word in ("Client CPU", str(tmp_path)))
    assert cli("compare", *paths, "--out", out).exit_code == 2
    assert snapshot(out) == files


def test_the_gpus_of_a_machine_are_not_taken_for_the_servers(bench, tmp_path):
    cli("compare", bench("a", gpus=["X"] * 8), "--out", tmp_path / "out")
    assert read(tmp_path / "out/compare.json")["rows"][0]["tokens_per_s_per_gpu"] is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"max_tokens": 9}, "max_tokens: 48 against 9"),
        ({"settings": Settings("other")}, "model: m against other"),
        ({"settings": Settings("m", "completions")}, "api: chat against completions"),
        ({"settings": Settings("m", sampling=Sampling(seed=7)), "seed": 7}, "seed: 0 against 7"),
        ({"settings": Settings("m", sampling=Sampling(0.5))}, "against temperature=0.5"),
        ({"revision": "v2"}, "model revision: v1 against v2"),
        ({"tokenizer": "u"}, "tokenizer: t against u"),
        ({"prefix_tokens": 64}, "prefix_tokens: none against 64"),
        ({"max_rate": 2.0}, "arrivals: closed loop against closed loop, at most 2/s"),
        ({"requests": [24]}, "12 requests against 24 requests"),
        ({"workload": "long"}, "workload and load: short at 1 against long at 1"),
    ],
)
def test_a_difference_is_named_and_bars_a_verdict(bench, change, words):
    known = {"revision": "v1", "tokenizer": "t"}
    result = cli("compare", bench("a", **known), bench("b", ms=300, **known | change), GATE)
    assert result.exit_code == 3
    assert "NOT comparable" in result.output
    assert words in result.output


def test_prompts_that_are_not_built_in_must_be_the_same(bench):
    result = cli("compare", bench("a", workload="mine"), bench("b", workload="mine", seed=1), GATE)
    assert result.exit_code == 3
    assert "prompts sent: 12 against 12 with 0 in common" in result.output


@pytest.mark.parametrize(
    ("other", "flags", "status", "words"),
    [
        ({}, [], 0, "No regression shown"),
        ({"ms": 50}, [], 0, "No regression shown"),
        ({"ms": 106}, [], 0, "within the noise"),
        ({"ms": 130}, [], 1, "mean latency is 1.30x"),
        ({"ms": 130}, ["--tolerance", "40%"], 0, "tolerance of 40%"),
        ({"failed": 1}, [], 1, "2 of 12 requests failed (http_500)"),
        ({"failed": 6}, [], 1, "12 of 12 requests failed"),
        ({"ms": 300, "simulated": True}, [], 3, "short at 1: SIMULATED"),
        ({"ms": 300, "end": "interrupted"}, [], 3, "short at 1: partial"),
        ({"ms": 300, "timing": replace(CALM, cpu_s=99)}, [], 3, "short at 1: client-bound"),
        ({"failed": 1, "timing": replace(CALM, lost_workers=1)}, [], 3, "short at 1: invalid"),
        ({"concurrency": [2]}, [], 3, "no cell in common"),
        ({"concurrency": [1, 2]}, [], 0, "not in the reference"),
    ],
)
def test_the_gate(bench, other, flags, status, words):
    result = cli("compare", bench("a"), bench("b", **other), GATE, *flags)
    assert result.exit_code == status, result.output
    assert words in result.output


@pytest.mark.parametrize(
    ("reference", "other", "words"),
    [
        ({"concurrency": [1, 2]}, {}, "b lacks short at 2"),
        ({"requests": [4]}, {"requests": [4], "ms": 300}, "3.00x (no interval)"),
        ({"concurrency": [8]}, {"concurrency": [8], "ms": 300}, "no interval for mean latency"),
        ({"end": "failed"}, {"ms": 300}, "reference partial"),
    ],
)
def test_the_gate_cannot_tell(bench, reference, other, words):
    result = cli("compare", bench("a", **reference), bench("b", **other), GATE)
    assert result.exit_code == 3, result.output
    assert words in result.output


def test_failures_are_new_only_beyond_chance(bench):
    first, same, worse = (
        bench(str(index), failed=failed, requests=[60]) for index, failed in enumerate((1, 1, 4))
    )
    assert cli("compare", first, same, GATE).exit_code == 0
    assert "40 of 60 requests failed" in cli("compare", first, worse, GATE).output


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--price", "1,2,3"], "3 values for 2 results"),
        (["--price", "nan"], "nan"),
        (["--price", "0"], "--price"),
        (["--tolerance", "0.1"], "Add --fail-on-regression"),
        ([GATE, "--tolerance", "5"], "0.05 or 5%"),
        (["--rehearse"], "Add --fail-on-regression"),
        ([GATE, "--rehearse"], "a is real"),
        (["--attainment", "0.9"], "Add --goodput"),
        (["--goodput", "speed:5"], "is no limit"),
        (["--charts", "b/charts"], "Choose another --charts"),
        (["--charts", "."], "already exists"),
        (["missing"], "missing is not a result"),
        (["--out", "a/out"], "would then not verify"),
    ],
)
def test_bad_input(bench, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    result = cli("compare", bench("a"), bench("b"), *flags)
    assert result.exit_code == 2, result.stderr
    assert words in result.stderr


def test_a_folder_that_does_not_verify_is_refused(bench, tmp_path):
    first, edited, linked = map(bench, "abc")
    (edited / "summary.json").write_text((edited / "summary.json").read_text().replace("101", "1"))
    (linked / "requests.jsonl").unlink()
    (linked / "requests.jsonl").symlink_to(first / "requests.jsonl")
    for path in (edited, linked):
        result = cli("compare", first, path, "--out", tmp_path / "out")
        assert result.exit_code == 2
        assert f"{path} does not verify" in result.stderr
    assert not (tmp_path / "out").exists()


def test_names_stay_text(bench, tmp_path):
    label = "=1+1 <script>|[a](b)\x1b[2J"
    paths = [bench(name, declared=Declared(label), engine_version="@x") for name in "ab"]
    result = cli("compare", *paths, "--out", out := tmp_path / "out")
    rows = list(csv.DictReader((out / "compare.csv").read_text().splitlines()))
    assert [(row["result"][:2], row["result"][-3:], row["engine_version"]) for row in rows] == [
        ("'=", "(1)", "'@x"),
        ("'=", "(2)", "'@x"),
    ]
    assert "\x1b" not in result.output
    assert "[a](b)" in result.output
    assert not any("<script>|" in (out / name).read_text() for name in ("compare.md", "compare.html"))
    assert r"\|\[a\](b)" in (out / "compare.md").read_text()


def test_pairs_are_compared_arm_by_arm():
    slower = MadeUpPair()
    slower.candidate.latency = lambda _: 800.0
    slower.candidate.config = slower.candidate.config | {"model.max_model_len": 200}
    comparison = gate(pair(MadeUpPair()), pair(slower))
    ratios = {row.arm: row.ratios["latency_mean_ms"].value for row in comparison.rows if row.against}
    assert ratios == {"baseline": 1, "candidate": 1.6}
    assert comparison.gate.outcome == "regression"
    assert all("candidate" in line for line in comparison.gate.regressions)
    assert [result.setup.verdicts[0].latency_speedup.value for result in comparison.results] == pytest.approx(
        [2, 1.25]
    )
    assert comparison.rows[0].figures[ENERGY] == pytest.approx(100 / 41)
    assert comparison.results[1].settings == {"candidate model.max_model_len": ("100", "200")}


def test_an_endpoint_is_shown_against_both_arms_and_gated_against_the_baseline():
    both = pair(MadeUpPair())
    endpoint = Measurements(Setup("bench", ""), [changed(both.cells[0], arm="endpoint")])
    comparison = gate(both, endpoint)
    ratios = {row.against: row.ratios["latency_mean_ms"].value for row in comparison.rows if row.against}
    assert ratios == {"baseline": 1, "candidate": 2}
    assert comparison.gate.outcome == "pass"
    assert gate(endpoint, both).gate.outcome == "pass"


def test_a_shared_gpu_bars_a_verdict():
    shared = MadeUpPair()
    shared.baseline.latency = lambda _: 3000.0
    shared.baseline.on_play = lambda played: replace(played, gpu=replace(played.gpu, strangers=1))
    comparison = gate(pair(MadeUpPair()), pair(shared)).gate
    assert comparison.outcome == "cannot tell"
    assert "GPU shared" in comparison.obstacles[0]


def test_the_margin_is_welchs():
    from scipy import stats

    first = [0.1, 0.3, 0.2, 0.25]
    second = [0.5, 0.9, 0.4, 0.7, 1.0, 0.6]
    low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    sides = (Estimate.of(values, [1] * len(values), 0) for values in (first, second))
    assert margin(*sides, 0.025) == pytest.approx((high - low) / 2)


@pytest.mark.parametrize(
    ("name", "client", "figures"),
    [
        ("vllm", "vllm bench serve", (37.797, 24.349, 415.705, 1.9297)),
        ("vllm-rs", "vllm-rs bench serve", (35.276, 21.120, 437.038, 1.9376)),
        ("guidellm", "GuideLLM 0.8.1", (40.519, 23.625, 335.760, 1.9276)),
        ("aiperf", "AIPerf 0.13.0", (38.678, 22.351, 344.460, 1.9194)),
    ],
)
def test_other_programs_files(name, client, figures):
    source = parse_foreign(peer(name), name)
    (cell,) = source.cells
    assert source.setup.client == client
    assert cell.cell == ("", 2, None)
    assert cell.requests == 6
    assert cell.failed == 0
    known = [value for value in cell.figures.values() if value is not None]
    assert known == pytest.approx([*figures, 16, 8], rel=1e-4)
    assert cell.figures[ENERGY] is None
    assert cell.conditions["api"] == "chat"
    assert cell.conditions["length of a load"] == "6 requests"
    assert cell.conditions.get("max_tokens") == (None if name.startswith("vllm") else "8")
    text = json.dumps(json.loads(peer(name)), separators=(",\r\n ", ": "))
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be"):
        assert parse_foreign(text.encode(encoding), name) == source


def test_another_programs_file_is_shown_but_never_judged(bench):
    result = cli("compare", bench("a", concurrency=[2]), PEERS / "aiperf.json", GATE)
    assert result.exit_code == 3
    for words in (
        "client: paircard against AIPerf",
        "Not recorded in AIPerf",
        "(no interval)",
        "TPOT shown",
    ):
        assert words in result.output
    assert cli("compare", PEERS / "vllm.json", PEERS / "vllm.json", GATE).exit_code == 3


def vllm(**fields):
    return json.dumps(json.loads(peer("vllm")) | fields).encode()


def test_what_a_file_did_not_measure_is_unknown():
    data = vllm(completed=0, failed=6, mean_e2el_ms=math.nan, median_ttft_ms=0, output_throughput=0)
    (cell,) = parse_foreign(data, "f").cells
    for measure in JUDGED:
        assert cell.figure(measure) is None
    assert cell.failed == 6


def test_other_lengths_show_other_prompts():
    comparison = gate(parse_foreign(vllm(), "f"), parse_foreign(vllm(total_input_tokens=6000), "f")).results[
        1
    ]
    assert [gap.field for gap in comparison.differences if gap.status == "differs"] == ["mean prompt tokens"]


def test_appended_runs_are_cells():
    source = parse_foreign(vllm() + b"\n" + vllm(request_rate=5, max_concurrency=None, label="\ud800"), "f")
    assert [cell.load for cell in source.cells] == ["own prompts at 2", "own prompts at 5/s"]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b" ", "is empty"),
        (b"\xff\x00\x81", "not whole JSON"),
        (b"[" * 10**5, "nested more deeply"),
        (vllm()[:-9], "not whole JSON"),
        (b'{"cells": []}', "not a result that paircard knows"),
        (b"[1]", "not a result that paircard knows"),
        (vllm(completed="six"), "vllm bench serve, but is damaged"),
        (vllm() + vllm(), "several runs of one load"),
        (b'{"benchmarks": []}', "GuideLLM, but is damaged"),
        (peer("aiperf").replace(b'"ms"', b'"sec"'), "AIPerf, but is damaged"),
    ],
    ids=range(10),
)
def test_other_or_damaged_json_is_refused(data, words):
    with pytest.raises(InputError, match=rf"^f\.json .*{words}"):
        parse_foreign(data, "f.json")


def test_published_cards_of_two_gpus_are_comparable(tmp_path):
    paths = [ROOT / "results" / f"{gpu}-stand-in-14b" for gpu in ("h100", "h200")]
    paths[1] = shutil.copytree(paths[1], tmp_path / "h200")
    before = snapshot(paths[1])
    result = cli("compare", *paths)
    assert result.exit_code == 0
    assert snapshot(paths[1]) == before
    for words in (
        "H200 is comparable with H100 as far as recorded",
        "NVIDIA H100",
        "NVIDIA H200",
        "Whole card",
    ):
        assert words in result.output


def test_extra_body_fields_and_a_proxy_are_conditions(bench):
    other = bench("b", settings=Settings("m", extra={"top_k": 5}), proxy="http://proxy:1")
    result = cli("compare", bench("a"), other, GATE)
    assert result.exit_code == 3
    assert "top_k=5" in result.stdout
    assert "proxy" in result.stdout
