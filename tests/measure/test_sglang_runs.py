"""Whole runs on the stand-in for SGLang, which is made from its captures and has its traps."""

import json
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import FAKE_ENGINE, FAKE_SGLANG, PAIR, cli, lines, read, write
from runs import attach, survivors

from paircard_loadgen import Endpoint
from paircard_servers import Checkpoint, Pin, ServerProcess
from paircard_servers.engines import Installation, Serving, engine_named

SGLANG = '[engine]\nname = "sglang"\n'
NGRAM = '[target]\nmodel = "target"\n[speculation]\nmethod = "ngram"\nnum_speculative_tokens = 3\n'
ONE_CELL = '[[workload]]\nname = "short"\nmax_tokens = 13\nrequests = 2\n[load]\nconcurrency = [1]\n'
GREEDY = "[sampling]\ntemperature = 0\n"
NGRAM_FLAGS = (
    "--speculative-algorithm NGRAM --speculative-num-draft-tokens 4 --speculative-ngram-max-bfs-breadth 1"
)
pytestmark = pytest.mark.usefixtures("nominal_time")


def run(tmp_path, head, more, rounds=2, load=ONE_CELL):
    plan = write(tmp_path / "plan.toml", f"{head}{load}rounds = {rounds}\nmax_rounds = {rounds}\n{more}")
    return cli("run", plan, "--out", tmp_path / "out")


def codes(card):
    findings = [*card["findings"], *(finding for cell in card["cells"] for finding in cell["findings"])]
    return {finding["code"]: finding for finding in findings}


def argv(out, arm):
    (path,) = out.glob(f"evidence/{arm}/launch-*/command.json")
    return " ".join(read(path)["argv"])


@pytest.fixture
def attached(serve, monkeypatch):
    """Gives the URL of a stand-in with these flags, which runs in this process."""
    monkeypatch.syspath_prepend(FAKE_SGLANG)
    from sglang.srt.server_args import prepare_server_args
    from sglang.stand_in import StandIn

    def start(flags):
        args = prepare_server_args(f"--model-path target --served-model-name target {flags}".split())
        return serve(StandIn(args).respond)

    yield start
    for name in [name for name in sys.modules if name.startswith("sglang")]:
        del sys.modules[name]


def test_a_draft_pair_is_launched_in_turn_and_judged(tmp_path, fake_sglang):
    run(tmp_path, PAIR, f'{SGLANG}placement = "swap"\n{GREEDY}')
    out = tmp_path / "out"
    card = read(out / "card.json")
    found = codes(card)
    assert card["verdict"] == "accept"
    assert card["placement"] == "swap"
    assert {"config", "speculated", "baseline_plain", "limit_kept"} <= found.keys()
    assert card["drift"]["answers"] > 0
    cell = card["cells"][0]
    assert len(cell["acceptance_by_position"]) == 3
    assert cell["acceptance_rate"] == pytest.approx(sum(cell["acceptance_by_position"]) / 3)
    assert cell["kinds"][0]["acceptance_rate"] > 0
    assert "--max-running-requests 2048" in argv(out, "candidate")
    assert "--max-running-requests" not in argv(out, "baseline")
    assert (
        "--speculative-algorithm STANDALONE --speculative-draft-model-path draft --speculative-num-steps 3 "
        "--speculative-eagle-topk 1 --speculative-num-draft-tokens 4 --max-running-requests 2048"
    ) in (out / "card.md").read_text()
    assert survivors(fake_sglang) == []
    assert cli("verify", out).exit_code == 0


def test_the_secret_is_in_no_process_list_and_no_saved_text(tmp_path, fake_sglang):
    engine = engine_named("sglang")
    serving = Serving("target", {"target": Checkpoint(Pin("target"), tmp_path)}, [], None)
    command = engine.command(serving, Installation(sys.executable, Path(), "0.5.23"))
    server = ServerProcess("baseline", command, tmp_path / "log")
    try:
        while not server.is_ready(timeout_s=120):
            time.sleep(0.05)
        secret = json.loads(server.endpoint.get("/server_info")[1])["api_key"]
        anonymous = Endpoint(server.endpoint.url)
        assert len(secret) == 64
        assert [anonymous.get(route)[0] for route in ("/health", "/metrics", "/server_info")] == [401] * 3
        assert engine.open_route(anonymous) is None
        assert secret not in str([psutil.Process(pid).cmdline() for pid in server.pids()])
        assert secret not in str(engine.configuration(server.endpoint))
        assert "api_key" in server.log()
        assert secret not in server.log()
    finally:
        server.stop()


def test_a_server_that_only_its_own_key_guards_counts_as_open(serve):
    from paircard_servers.simulated.http_server import Response

    async def respond(route, _):
        return Response(200 if route == "/ready" else 401, "text/plain", b"")

    assert engine_named("sglang").open_route(Endpoint(serve(respond))) == "/ready"


def test_a_death_is_explained(tmp_path, fake_sglang, monkeypatch):
    monkeypatch.setenv("FAKE_TROUBLE", "oom")
    result = run(tmp_path, PAIR, f'{SGLANG}placement = "together"\n')
    assert result.exit_code == 4
    assert 'out of memory: "torch.OutOfMemoryError' in result.stderr
    assert "--mem-fraction-static" in result.stderr


def test_one_engine_against_the_other(tmp_path, fake_sglang, monkeypatch):
    monkeypatch.setenv("FAKE_PACES", '{"all": {"step_ms": 4}}')
    monkeypatch.setenv("PYTHONPATH", str(FAKE_ENGINE))
    candidate = f'[candidate]\nengine = "sglang"\nenv = {{ PYTHONPATH = "{FAKE_SGLANG}" }}\n'
    run(tmp_path, PAIR, f'[engine]\nplacement = "together"\n{candidate}{GREEDY}')
    card = read(tmp_path / "out/card.json")
    assert card["verdict"] == "accept"
    assert card["drift"]["mode"] == "close"
    assert card["cells"][0]["acceptance_by_position"]
    assert "paircard_sglang" in argv(tmp_path / "out", "candidate")
    assert "vllm" in argv(tmp_path / "out", "baseline")


def test_ngram_is_flushed_so_that_its_acceptance_does_not_rise(tmp_path, attached):
    limit = "--max-running-requests 64"
    servers = attach(attached(limit), attached(f"{limit} {NGRAM_FLAGS}"))
    load = '[[workload]]\nname = "short"\nmax_tokens = 24\nrequests = 4\n[load]\nconcurrency = [2]\n'
    run(tmp_path, NGRAM, servers + GREEDY, rounds=5, load=load)
    card = read(tmp_path / "out/card.json")
    # Unflushed, the stand-in accepts every draft after 35 answers.
    assert card["cells"][0]["acceptance_by_position"][0] < 0.6
    assert {"config", "speculated", "baseline_plain", "misses_counted"} <= codes(card).keys()
    assert "arms_differ" not in codes(card)


def test_an_ngram_server_that_cannot_be_flushed_is_not_measured(tmp_path, attached):
    result = run(tmp_path, NGRAM, attach(attached(""), attached(f"{NGRAM_FLAGS} --admin-api-key marker-key")))
    assert result.exit_code == 4
    assert "could not be made to forget them. /flush_cache answered 401" in result.stderr
    assert [path for path in tmp_path.rglob("*.*") if b"marker-key" in path.read_bytes()] == []


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--attention-backend triton", "arms_differ", "attention.backend fa3 / triton"),
        ("--speculative-accept-threshold-acc 0.5", "config_mismatch", "accept threshold below 1"),
    ],
)
def test_what_an_attached_server_changes_blocks_the_card(tmp_path, attached, flags, code, words):
    run(tmp_path, NGRAM, attach(attached(""), attached(f"{NGRAM_FLAGS} {flags}")) + GREEDY)
    card = read(tmp_path / "out/card.json")
    assert card["verdict"] != "accept"
    assert words in codes(card)[code]["message"]


def test_the_silent_limit_of_an_attached_candidate_blocks_the_card(tmp_path, attached):
    run(tmp_path, NGRAM, attach(attached(""), attached(NGRAM_FLAGS)) + GREEDY)
    card = read(tmp_path / "out/card.json")
    finding = codes(card)["arms_differ"]
    assert card["verdict"] == "inconclusive"
    assert "scheduler.max_num_seqs None / 48" in finding["message"]
    assert "lowers --max-running-requests" in finding["remedy"]


def test_an_attached_server_that_ignores_min_p_is_refused(tmp_path, attached):
    servers = attach(attached(""), attached(NGRAM_FLAGS))
    result = run(tmp_path, NGRAM, f"{servers}[sampling]\ntemperature = 0.7\nmin_p = 0.1\n")
    assert result.exit_code == 2
    assert "min_p, which the candidate's engine ignores" in result.stderr


def test_a_bench_has_a_timeline_and_is_told_of_the_drafters_memory(tmp_path, attached):
    url = attached(f"--enable-metrics {NGRAM_FLAGS}")
    result = cli(
        "bench", url, "--concurrency", 2, "--requests", 4, "--max-tokens", 8, "--out", tmp_path / "out"
    )
    played = [
        entry for entry in lines(tmp_path / "out", "evidence/journal-*.jsonl") if entry["type"] == "played"
    ]
    assert "drafts from its earlier answers" in result.stderr
    assert read(tmp_path / "out/summary.json")["bench"]["engine_version"] == "SGLang 0.5.23"
    assert played[-1]["server"][0] | {"at_s": 0} == {"at_s": 0, "waiting": 0, "preemptions": 0}


def test_tune_searches_its_settings(tmp_path, fake_sglang):
    head = PAIR.replace("= 3", "= [1, 3]")
    plan = write(tmp_path / "plan.toml", f"{head}{ONE_CELL}rounds = 2\nmax_rounds = 2\n{SGLANG}{GREEDY}")
    result = cli("tune", plan, "--out", tmp_path / "out")
    assert result.exit_code == 0
    assert "--speculative-num-steps 3" in " ".join(result.stdout.split())
