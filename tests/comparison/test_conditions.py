"""What is held to be the same load and the same sampling, and what a search adds to the costs."""

import gzip
import json
import re
from dataclasses import replace as changed

import pytest
from benches import FACTS, bench_header, bench_writer, gate, load, pair
from helpers import DATA, cli
from msgspec import defstruct
from msgspec.structs import asdict, replace
from studies import MadeUpPair

from paircard.comparison import compare
from paircard.comparison.conditions import bench_conditions
from paircard.comparison.data import Contender
from paircard.comparison.foreign.reading import parse_foreign
from paircard.comparison.matching import ConditionGap
from paircard.comparison.reading import read_results, source_of
from paircard.comparison.sampling import sampling_sent
from paircard.evidence import Finding, Place, Played
from paircard.plan import Limits, LoadTable, Workload
from paircard.result import Analysis
from paircard_loadgen import InputError, Request, Sampling, Settings, Timing

OLD = {"unseeded": False, "row_temperature": False}


@pytest.mark.parametrize(
    ("first", "second", "differences"),
    [
        (Sampling(**OLD), Sampling(), []),
        (Sampling(0.7, unseeded=True, row_temperature=False), Sampling(0.7), []),
        (Sampling(0.7, **OLD), Sampling(0.7), ["sampling"]),
        (Sampling(0.7), Sampling(0.7, top_k=20), ["sampling"]),
        (Sampling(), Sampling(ignore_eos=True), ["sampling"]),
        (Sampling(), Sampling(stop=("x",)), ["sampling"]),
    ],
)
def test_results_are_held_to_the_sampling_that_was_sent(tmp_path, first, second, differences):
    bench = bench_writer(tmp_path)
    paths = [
        bench(name, settings=Settings("m", sampling=sampling))
        for name, sampling in (("a", first), ("b", second))
    ]
    other = compare(read_results(paths, [], None)).results[1]
    assert [gap.field for gap in other.differences if gap.status == "differs"] == differences


def with_new_setting(struct, value):
    """The struct as it is once its type has gained a field."""
    later = defstruct("Later", [("pause_s", float, 0.0)], bases=(type(struct),), frozen=True)
    return later(**asdict(struct), pause_s=value)


@pytest.mark.parametrize("table", ["load", "sampling", "workload"])
def test_a_new_load_setting_is_a_condition(table):
    def source(pause_s):
        settings = {
            "load": with_new_setting(LoadTable([1], 6, 6), pause_s),
            "sampling": with_new_setting(Sampling(), pause_s),
            "workload": [with_new_setting(Workload("short", 48), pause_s)],
        }
        return pair(MadeUpPair(**{table: settings[table]}))

    reference = source(0.0)
    assert gate(reference, reference).gate.outcome == "pass"
    comparison = gate(reference, source(1.5))
    assert comparison.results[1].comparable == "no"
    assert ConditionGap("differs", f"{table}.pause_s", "0.0", "1.5", []) in comparison.results[1].differences
    assert comparison.gate.outcome == "cannot tell"


def test_a_new_setting_of_one_part_of_a_mix_is_a_condition():
    parts = [
        with_new_setting(Workload(name, weight=1), pause_s) for name, pause_s in (("short", 0), ("long", 2))
    ]
    study = bench_header().study
    study = replace(study, traffic=replace(study.traffic, workload=parts))
    assert bench_conditions(study, FACTS, study.traffic.cells[0], requests=1)["workload.pause_s"] == "0, 2"


def test_the_prompt_lengths_of_a_mix_s_parts_are_a_condition():
    parts = [Workload("short", weight=1, prompt_tokens=4000), Workload("long", weight=1)]
    study = bench_header().study
    study = replace(study, traffic=replace(study.traffic, workload=parts))
    assert bench_conditions(study, FACTS, study.traffic.cells[0], requests=1)["prompt_tokens"] == "4000, none"


def sent(run, *temperatures):
    rows = [None if value is None else {"temperature": value} for value in temperatures]
    requests = [Request(index, "", "", f"prompt {index}", 1, sampling=row) for index, row in enumerate(rows)]
    return sampling_sent(Settings("m", sampling=run), requests)


def test_it_does_not_matter_whether_a_row_or_the_run_set_a_value():
    assert sent(Sampling(), 1, 1) == sent(Sampling(1.0), None, None)
    assert sent(Sampling(), 1, None) == sent(Sampling(1.0), None, 0)


def test_it_matters_which_row_has_a_value():
    assert sent(Sampling(), 1, 0) != sent(Sampling(), 0, 1)


def test_a_reason_code_of_another_release_is_no_obstacle():
    evidence = MadeUpPair().evidence()
    result = Analysis.of_evidence(evidence, "")
    result.card.cells[0].findings.append(Finding("note", "since_removed"))
    assert source_of(evidence, result).cells[0].marks == ()


def test_a_password_that_was_saved_with_a_plan_is_not_passed_on():
    study = MadeUpPair()
    engine = replace(study.plan.engine, env={"DB_PASSWORD": "hunter2hunter2"})
    study.plan = replace(study.plan, engine=engine)
    assert "hunter2" not in pair(study).setup.engine_settings


def guidellm(**strategy):
    """A real report without its single requests and percentiles, which are bulky and not read."""
    text = gzip.decompress((DATA / "peers" / "guidellm.json.gz").read_bytes())
    report = json.loads(text)
    benchmark = report["benchmarks"][0]
    benchmark["config"]["strategy"] = strategy
    del benchmark["requests"]
    benchmark["metrics"] = {
        name: metric if name == "request_totals" else {"successful": {}}
        for name, metric in benchmark["metrics"].items()
    }
    return json.dumps(report)


@pytest.mark.parametrize(
    ("strategy", "level"),
    [
        ({"type_": "poisson", "rate": 5, "max_concurrency": 10240}, "5/s"),
        ({"type_": "constant", "rate": 5, "max_concurrency": 10240}, "5/s"),
        ({"type_": "constant", "rate": 5, "max_concurrency": 64}, "5/s capped at 64"),
        ({"type_": "throughput", "max_concurrency": 10240}, "no fixed load"),
        ({"type_": "concurrent", "max_concurrency": 10240}, "10240"),
    ],
)
def test_guidellms_default_concurrency_is_no_cap(strategy, level):
    assert parse_foreign(guidellm(**strategy).encode(), "f").cells[0].load == f"own prompts at {level}"


@pytest.mark.parametrize("key", ["count", "value", "model"])
def test_a_deeply_nested_field_of_another_programs_result_is_refused(key):
    text = guidellm(type_="synchronous")
    for depth in range(850, 1010, 20):
        nested = re.sub(f'"{key}": [^,{{}}]+', f'"{key}": {"[" * depth}{"]" * depth}', text)
        with pytest.raises(InputError, match=r"damaged|nested"):
            parse_foreign(nested.encode(), "f")


def searched(limits):
    """A pair that is timed at 1, and whose arms keep to a latency of 150 ms up to a concurrency of 4."""
    evidence = MadeUpPair(goodput=Limits(latency_ms=150)).evidence()
    journal = list(evidence.journal)
    records = dict(evidence.records)
    for arm in ("baseline", "candidate"):
        for number, (slots, ms) in enumerate([(1, 50), (2, 80), (4, 100), (8, 200), (5, 200), (4, 100)], 1):
            place = Place(arm, 1, "search", number, "short", slots)
            records[place] = load([ms] * 40, slots)
            journal.insert(-1, Played(place, Timing(records[place][-1].ended_s, 0, 0, 0)))
    evidence = changed(evidence, journal=journal, records=records)
    source = source_of(evidence, Analysis.of_evidence(evidence, ""), limits)
    return compare([Contender("a", "", source, price=3.6)]).within_limits[1]


@pytest.mark.parametrize(
    ("limits", "level", "missed_at", "tokens_per_s"),
    [
        (None, "4", "5", 400),
        (Limits(latency_ms=150, search="none"), "4", "5", 400),
        (Limits(latency_ms=90, search="none"), "2", "4", 250),
    ],
)
def test_the_cost_is_that_at_the_capacity_that_a_pairs_search_found(limits, level, missed_at, tokens_per_s):
    best = searched(limits)
    assert best.load == level
    assert best.missed_at == missed_at
    assert best.cost_per_million_output_tokens == pytest.approx(1000 / tokens_per_s)


@pytest.mark.parametrize("value", ["<private>", None, "5", [1]])
def test_a_sampling_field_of_the_body_may_be_no_number(value):
    sent = sampling_sent(Settings("m", extra={"top_k": value, "min_p": value}), [])
    assert f"top_k={json.dumps(value)}" in sent


def test_private_benches_that_sample_differently_are_not_comparable(tmp_path, simulate):
    flags = ("--private", "--concurrency", 1, "--requests", 2, "--max-tokens", 2)
    for top_k in (3, 50):
        cli("bench", simulate(), "--out", tmp_path / str(top_k), "--body", f'{{"top_k": {top_k}}}', *flags)
    assert "top_k=50" in cli("compare", tmp_path / "3", tmp_path / "50").stdout


def bench_of_rows(url, out, *flags, word="Question"):
    """Each result has the file in a folder of its own, as each job of a CI has."""
    rows = out.with_suffix(".input") / "rows.jsonl"
    rows.parent.mkdir()
    rows.write_text("".join(f'{{"prompt": "{word} {n}", "other": "Text {n}"}}\n' for n in range(60)))
    size = ("--concurrency", 1, "--requests", 12, "--max-tokens", 2)
    result = cli("bench", url, "--out", out, "--workload", rows, *size, *flags)
    assert result.exit_code == 0, result.output
    return out


@pytest.mark.parametrize("reference", ["private", "public", "shared"])
def test_the_gate_judges_a_private_result_of_the_same_rows(tmp_path, simulate, nominal_time, reference):
    first = bench_of_rows(simulate(), tmp_path / "first", *["--private"] * (reference == "private"))
    if reference == "shared":
        assert cli("share", first, "--out", first := tmp_path / "copy").exit_code == 0
    same = bench_of_rows(simulate(), tmp_path / "same", "--private")
    slow = bench_of_rows(simulate(ttft_ms=5), tmp_path / "slow", "--private")
    gate = ("--fail-on-regression", "--rehearse")
    assert [cli("compare", first, other, *gate).exit_code for other in (same, slow)] == [0, 1]


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        pytest.param([], "Riddle", id="another file of that name"),
        pytest.param(["--seed", 1], "Question", id="another order"),
        pytest.param(["--warmup", 7], "Question", id="later rows"),
        pytest.param(["--field", "prompt=other"], "Question", id="another column"),
    ],
)
def test_private_results_of_other_rows_are_not_comparable(tmp_path, simulate, flags, word):
    first = bench_of_rows(simulate(), tmp_path / "first", "--private")
    other = bench_of_rows(simulate(), tmp_path / "other", "--private", *flags, word=word)
    said = " ".join(cli("compare", first, other).stdout.split())
    assert "private ones against private ones, not shown to be the same rows" in said
    assert "in common" not in said
