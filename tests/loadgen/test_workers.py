"""Loads spread over processes, and over a Ray cluster of two nodes that these tests start."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from helpers import GOOD_STREAM, cli, http, lines, read, wait_for
from msgspec.structs import replace
from studies import Study

from paircard_servers.process import free_port


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps every Ray process on loopback.
        from ray.cluster_utils import Cluster

        small = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
        nodes = Cluster(True, head_node_args=small | {"include_dashboard": False})
        try:
            nodes.add_node(**small)
            yield nodes.address
        finally:
            nodes.shutdown()


@pytest.fixture(params=["processes", "ray"])
def spread(request):
    return (
        ["--workers", "2"] if request.param == "processes" else ["--ray", request.getfixturevalue("cluster")]
    )


@contextlib.contextmanager
def started(url, out, *flags):
    argv = [sys.executable, "-m", "paircard", "bench", url, "--out", out, "--model", "m", "--warmup", "0"]
    with subprocess.Popen([*argv, *map(str, flags)], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
            process.wait(120)
        finally:
            process.kill()


def workers():
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] if "paircard_loadgen.workers.process" in process.cmdline() else []
    return found


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_send_the_same_requests_at_the_same_concurrency(tmp_path, raw_server, spread):
    full, sent = threading.Barrier(5, timeout=60), []

    def script(head, body, socket):
        if b"Name one colour" not in body and "POST" in head:
            full.wait()
        return not socket.sendall(http(GOOD_STREAM))

    for name, flags in (("alone", []), ("spread", spread)):
        with started(raw_server(script), tmp_path / name, "--concurrency", 5, "--requests", 20, *flags):
            sent.append(tmp_path / name)
    alone, shared = (sorted(lines(out, "requests.jsonl"), key=lambda request: request["id"]) for out in sent)
    (cell,), records = read(sent[1] / "summary.json")["cells"], lines(sent[1], "records/*")
    assert (len(alone), alone, cell["succeeded"], cell["client"]["workers"]) == (20, shared, 20, 2)
    assert sum(record.get("worker", 0) for record in records) == 8
    assert cell["ttft_ms"]["p50"] == pytest.approx(sum(sorted(r["ttft_ms"] for r in records)[9:11]) / 2)
    assert (cell["client"]["clock_error_ms"] is not None) == ("--ray" in spread)
    assert (cli("verify", sent[1]).exit_code, workers()) == (0, [])


@pytest.mark.parametrize("victim", ["worker", "actor"])
def test_a_lost_worker_spoils_the_cell_and_loses_no_record(tmp_path, raw_server, spread, victim):
    if victim == "actor" and "--ray" not in spread:
        pytest.skip("only Ray has actors")
    answered, waiting, release = [], [], threading.Event()

    def script(head, body, socket):
        if b"Name one colour" not in body and "POST" in head:
            if len(answered) >= 10 and not release.is_set():
                waiting.append(body)
                release.wait(60)
            else:
                answered.append(body)
        return not socket.sendall(http(GOOD_STREAM))

    with started(raw_server(script), tmp_path, "--concurrency", 2, "--requests", 60, *spread):
        wait_for(lambda: len(waiting) == 2, 120)
        finished, one = len(answered), workers()[0]
        wait_for(lambda: len(lines(tmp_path, "records/*")) == finished)
        (one if victim == "worker" else one.parent()).kill()
        wait_for(lambda: has_ended(one))  # It outlives its actor for a moment, and could finish its share.
        release.set()
    (cell,) = read(tmp_path / "summary.json")["cells"]
    assert (cell["valid"], cell["output_tokens_per_s"], cell["latency_ms"]["mean"]) == (False, None, None)
    assert (cell["succeeded"], cell["client"]["lost_workers"]) == (len(answered) + 1, 1)


def test_what_a_dead_actor_had_not_handed_on_is_fetched_from_its_node(cluster, simulate):
    import pickle

    import ray

    from paircard_loadgen import Endpoint, Load, Request, Settings
    from paircard_loadgen import fleet as joined
    from paircard_loadgen.schedule import WorkerShare

    load = Load(
        Endpoint(simulate()), Settings("simulated"), [Request(at, "w", "k", "p", 2) for at in range(3)]
    )
    with joined(1, cluster) as fleet:
        (hired,) = fleet.hire(load, 1)
        hired.worker.start(pickle.dumps((load, WorkerShare())))
        wait_for(lambda: hired.worker.read(0)[0])
        hired.worker.go(0.0)
        wait_for(lambda: not hired.worker.read(0)[1])
        ray.kill(hired.worker._handle)
        wait_for(lambda: hired.worker.stop() or hired.worker.lost)
        assert hired.worker.read(0)[0].count(b"\nR{") == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_the_command(tmp_path, simulate, number):
    url = simulate(model="m")
    with started(url, tmp_path, "--concurrency", 2, "--duration", 100, "--workers", 2) as process:
        wait_for(lambda: len(lines(tmp_path, "records/*")) > 4)
        running = workers()
        os.kill(process.pid, number)
    wait_for(lambda: all(map(has_ended, running)))
    assert (len(running), cli("report", tmp_path).exit_code, cli("verify", tmp_path).exit_code) == (2, 0, 0)


def test_no_cluster_or_too_small_a_one(tmp_path, simulate, cluster):
    for flags, status, words in (
        (["--ray", f"127.0.0.1:{free_port()}"], 4, "Cannot join"),
        (["--ray", cluster, "--workers", 3], 2, "has 2"),
    ):
        result = cli("bench", simulate(), "--out", tmp_path / "out", *flags)
        assert (result.exit_code, words in result.stderr) == (status, True)


def test_a_pair_that_lost_a_worker_is_not_accepted():
    study = Study()
    study.candidate.on_play = lambda played: replace(played, timing=replace(played.timing, lost_workers=1))
    assert (study.card().verdict, study.card().reasons[0].code) == ("inconclusive", "worker_lost")
