"""Shares hold in every round, worker and cell."""

import itertools
import json
from collections import Counter

import pytest
from helpers import write

from paircard.plan import resolve_plan
from paircard_loadgen import InputError, WorkerShare
from paircard_workloads import Draw, Padding, weighted_cycle

PAIR = {"target": {"model": "t"}, "speculation": {"method": "none"}}


def planned_traffic(*workloads, base=None, **load):
    return resolve_plan(PAIR | {"workload": list(workloads), "load": load}, base).traffic


def turns(traffic, cell, first, prompts, share=None):
    """The turns of each slot, up to its tail."""
    draw = Draw(prompts[cell.workload], first, first, traffic.requests_per_round(cell))
    draw = traffic.assign_to_slots(draw, cell, timed=True)
    schedule = traffic.schedule(cell, 1, Padding(draw), draw=draw)
    share = share or WorkerShare()
    chains = schedule.chains(share) if hasattr(schedule, "chains") else [schedule.turns(draw, share)]
    return [
        list(itertools.takewhile(lambda turn: turn.part != "tail", filter(None, chain))) for chain in chains
    ]


def judged(chains):
    return [turn.request for chain in chains for turn in chain if turn.part == "judged"]


@pytest.mark.parametrize(
    ("weights", "counts"), [((70, 20, 10), [7, 2, 1]), ((0.33, 0.67), [1, 2]), ((99, 1), [90, 1])]
)
def test_the_shortest_cycle(weights, counts):
    assert list(map(weighted_cycle(weights).count, range(len(weights)))) == counts


@pytest.mark.parametrize("other", ["long", "agent"])
def test_every_load_has_the_shares(tmp_path, other):
    traffic = planned_traffic(
        {"name": "short", "weight": 7}, {"name": other, "weight": 1}, concurrency=[1, 8, 12]
    )
    prompts = traffic.read_prompts(tmp_path)
    for cell, first in itertools.product(traffic.cells, (0, 3, 29)):
        kinds = Counter(request.kind for request in judged(turns(traffic, cell, first, prompts)))
        assert cell.workload == "mix"
        assert kinds["short"] == 7 * kinds[other]
        assert kinds.total() == traffic.requests_per_round(cell)


@pytest.mark.parametrize("workers", [2, 3, 4])
@pytest.mark.parametrize("other", ["long", "agent"])
def test_every_worker_has_them(tmp_path, workers, other):
    traffic = planned_traffic(
        {"name": "short", "weight": 7, "requests": 96}, {"name": other, "weight": 1}, concurrency=[12]
    )
    prompts = traffic.read_prompts(tmp_path)
    shares = [
        judged(turns(traffic, traffic.cells[0], 5, prompts, WorkerShare(worker, workers)))
        for worker in range(workers)
    ]
    counts = [sum(request.kind == other for request in share) for share in shares]
    # A conversation stays with its slot, which can move a request to another worker.
    assert counts == pytest.approx([12 // workers] * workers, abs=int(other == "agent"))
    assert sorted(request.id for share in shares for request in share) == list(range(5, 101))


def test_a_files_kinds_are_spread_evenly(tmp_path):
    rows = [{"prompt": f"{kind} {index}", "category": kind} for kind in "aaab" for index in range(25)]
    write(tmp_path / "f.jsonl", "\n".join(map(json.dumps, rows)))
    order = list(Draw(planned_traffic({"file": "f.jsonl"}).read_prompts(tmp_path)["f"], 0, 0, 100))
    assert sorted(request.prompt for request in order) == sorted(row["prompt"] for row in rows)
    assert {sum(request.kind == "b" for request in order[start : start + 8]) for start in range(92)} == {2}


def test_a_steady_round_of_any_size_meets_every_turn_as_often_and_finds_its_history_sent(tmp_path):
    rows = [{"turns": [f"{length} {index}" for index in range(length)]} for length in (1, 9)]
    write(tmp_path / "f.jsonl", "\n".join(map(json.dumps, rows)))
    traffic = planned_traffic({"file": "f.jsonl", "sessions": True, "requests": 3}, concurrency=[3])
    prompts = traffic.read_prompts(tmp_path)
    seen = Counter()
    for first in range(0, 900, 3):
        chains = turns(traffic, traffic.cells[0], first, prompts)
        seen.update(request.turn for request in judged(chains))
        for chain in chains:
            for earlier, later in itertools.pairwise(turn.request for turn in chain):
                if later.turn > 1:
                    assert later.messages[:-2] == earlier.messages
                    assert later.cache == earlier.cache
        assert len({turn.request.cache for chain in chains for turn in chain[-1:]}) == 3
    assert [seen[turn] / 900 for turn in range(1, 10)] == pytest.approx([0.2] + [0.1] * 8, abs=0.035)


def test_long_prompts_are_cut_from_documents_that_are_long_enough(tmp_path):
    text = [" ".join(f"w{chr(97 + word % 26)}{chr(97 + row)}" for word in range(100)) for row in range(26)]
    write(tmp_path / "f.txt", "\n".join(text))
    traffic = planned_traffic({"file": "f.txt", "prompt_tokens": [100, 1000], "instruction": "Why?"})
    prompts = traffic.read_prompts(tmp_path)
    for name, tokens in {"f-100": 100, "f-1000": 1000}.items():
        passage, _, task = prompts[name].request(3, 0).prompt.rpartition("\n\n")
        assert passage.strip() in "\n\n".join(text * 2)
        assert task == "Why?"
        assert len(passage.split()) == pytest.approx(tokens, rel=0.05)
    with pytest.raises(InputError, match="would repeat them"):
        planned_traffic({"file": "f.txt", "prompt_tokens": 5000}).read_prompts(tmp_path)


MIXED = {"name": "short", "weight": 1}


@pytest.mark.parametrize(
    ("workloads", "load", "words"),
    [
        ([MIXED], {}, "two workloads or more"),
        ([MIXED, {"name": "long", "weight": 1e6}], {}, "too small"),
        ([MIXED | {"requests": 4}, {"name": "long", "weight": 1, "requests": 8}], {}, "whole mix's"),
        ([MIXED, {"name": "long", "weight": 1}, {"file": "mix.txt"}], {}, "'mix' is there twice"),
        ([MIXED, {"prompt_tokens": [99], "weight": 1}], {}, "one number in a mix"),
        ([{"name": "chat"}], {"rate": [1]}, "cannot pace conversations"),
        ([{"name": "short", "sessions": True}], {}, "needs a file"),
        ([{"name": "short", "speed": 2}], {}, "needs workload.0..trace"),
        ([{"trace": "t", "trace_rate": 2}], {}, "follows from the trace"),
    ],
)
def test_settings_that_do_not_go_together(tmp_path, workloads, load, words):
    with pytest.raises(InputError, match=words):
        planned_traffic(*workloads, base=tmp_path, **load)
