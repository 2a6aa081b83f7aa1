"""The files of SGLang's own benchmark."""

import json

import pytest
from helpers import DATA, cli, write

from paircard.comparison.foreign.reading import parse_foreign
from paircard_loadgen import InputError

RUN = json.loads((DATA / "peers/sglang.jsonl").read_text())


def saved(*changes):
    return "".join(json.dumps(RUN | change) + "\n" for change in changes)


def only_cell(**change):
    (cell,) = parse_foreign(saved(change).encode(), "file").cells
    return cell


def test_a_real_file():
    cell = only_cell()
    assert cell.cell == ("", 2, None)
    assert cell.requests == 6
    assert cell.figures["tokens_per_s"] == RUN["output_throughput"]
    assert cell.figures["latency_mean_ms"] == RUN["mean_e2e_latency_ms"]
    assert cell.conditions["api"] == "chat"
    assert cell.conditions["model"] == "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.parametrize(
    ("change", "load", "arrivals"),
    [
        ({"max_concurrency": None}, (6, None), "closed loop"),
        ({"request_rate": 4.0, "max_concurrency": None}, (None, 4.0), "poisson"),
        ({"request_rate": "trace"}, (None, None), "trace"),
    ],
)
def test_its_loads(change, load, arrivals):
    cell = only_cell(**change)
    assert (cell.cell.concurrency, cell.cell.rate) == load
    assert cell.conditions["arrivals"] == arrivals


def test_failures_are_counted_from_its_details():
    cell = only_cell(completed=4, errors=["", "", "", "", "timeout", "reset"])
    assert cell.requests == 6
    assert cell.failed == 2


def test_a_damaged_file_is_named():
    with pytest.raises(InputError, match="SGLang's bench_serving, but is damaged"):
        only_cell(request_rate=-1)


def test_two_files_are_compared_load_by_load_and_the_key_stays_out(tmp_path):
    server = {"server_info": RUN["server_info"] | {"api_key": "marker-key"}}
    for name, tokens_per_s in (("before", 100), ("after", 125)):
        runs = [server | {"request_rate": rate, "output_throughput": tokens_per_s * rate} for rate in (2, 4)]
        write(tmp_path / name, saved(*runs))
    result = cli("compare", tmp_path / "before", tmp_path / "after", "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert result.stdout.count("1.25x") >= 2
    assert [path for path in (tmp_path / "out").rglob("*.*") if b"marker-key" in path.read_bytes()] == []
