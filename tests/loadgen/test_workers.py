"""Loads spread over processes, and over a Ray cluster of two nodes that these tests start."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from helpers import DONE, GOOD_STREAM, cli, event, http, lines, read, wait_for
from msgspec.structs import replace
from studies import Study

from paircard_loadgen import Endpoint, Load, Request, Settings, WorkerShare, fleet
from paircard_servers.process import free_port

SMALL_NODE = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}


@contextlib.contextmanager
def ray_head():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps every Ray process on loopback.
        from ray.cluster_utils import Cluster

        nodes = Cluster(True, head_node_args=SMALL_NODE | {"include_dashboard": False})
        try:
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with ray_head() as nodes:
        nodes.add_node(**SMALL_NODE)
        yield nodes.address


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
def test_a_lost_worker_ends_the_bench_and_loses_no_record(tmp_path, raw_server, spread, victim):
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

    with started(raw_server(script), tmp_path, "--concurrency", 2, "--requests", 60, *spread) as process:
        wait_for(lambda: len(waiting) == 2, 120)
        finished, one = len(answered), workers()[0]
        wait_for(lambda: len(lines(tmp_path, "records/*")) == finished)
        (one if victim == "worker" else one.parent()).kill()
        wait_for(lambda: has_ended(one))  # It outlives its actor for a moment, and could finish its share.
        process.wait(60)  # The other worker's reply is still held back, so the run did not wait for it.
        release.set()
    (cell,) = read(tmp_path / "summary.json")["cells"]
    assert process.returncode == 4
    assert cell["valid"] is False
    assert cell["latency_ms"]["mean"] is None
    assert cell["succeeded"] == finished
    assert cell["client"]["lost_workers"] == 1
    assert "A worker was lost" in lines(tmp_path, "evidence/journal-*")[-1]["message"]
    assert cli("verify", tmp_path).exit_code == 0


def test_a_worker_that_cannot_write_says_why(tmp_path, simulate):
    with started(simulate(model="m"), tmp_path, "--concurrency", 2, "--duration", 100, "--workers", 2) as run:
        wait_for(lambda: lines(tmp_path, "records/*"))
        workers()[0].rlimit(psutil.RLIMIT_FSIZE, (1, 1))
    assert run.returncode == 4
    assert "could not write" in lines(tmp_path, "evidence/journal-*")[-1]["message"]
    assert cli("verify", tmp_path).exit_code == 0


def test_what_a_dead_actor_had_not_handed_on_is_fetched_from_its_node(cluster, simulate):
    load = Load(
        Endpoint(simulate()), Settings("simulated"), [Request(at, "w", "k", "p", 2) for at in range(3)]
    )
    with fleet(1, cluster) as crew:
        (hired,) = crew.hire(load, 1)
        hired.worker.start(pickle.dumps((load, WorkerShare())))
        wait_for(lambda: hired.worker.read(0)[0])
        actor = workers()[0].parent()
        hired.worker.go(0.0)
        wait_for(lambda: not hired.worker.read(0)[1])
        actor.kill()
        wait_for(lambda: has_ended(actor))
        assert hired.worker.read(0)[0].count(b"\nR{") == 3


def test_a_private_runs_text_is_never_in_a_workers_file(tmp_path, raw_server, spread):
    url = raw_server(lambda _h, _b, socket: not socket.sendall(http(event("marker-reply", "stop", 1) + DONE)))
    (tmp_path / "rows.jsonl").write_text('{"prompt": "marker-prompt"}\n')
    flags = ("--workload", tmp_path / "rows.jsonl", "--rate", 20, "--duration", 100, "--private")
    with started(url, tmp_path / "out", *flags, *spread) as run:
        wait_for(lambda: len(lines(tmp_path / "out", "records/*")) > 8, 120)
        running = workers()
        outputs = [Path(f"/proc/{worker.pid}/fd/1") for worker in running]
        written, names = b"".join(path.read_bytes() for path in outputs), [p.resolve() for p in outputs]
        run.kill()
    assert written.count(b"\nR") > 8
    assert b"marker" not in written
    wait_for(lambda: all(map(has_ended, running)) and not any(name.exists() for name in names))


def test_the_death_of_the_ray_head_ends_the_run_with_its_cause(tmp_path, simulate):
    with (
        ray_head() as nodes,
        started(
            simulate(model="m"), tmp_path, "--concurrency", 1, "--duration", 300, "--ray", nodes.address
        ) as run,
    ):
        wait_for(lambda: lines(tmp_path, "records/*"), 120)
        nodes.head_node.kill_gcs_server()
    assert run.returncode == 4
    assert "The Ray cluster was lost" in lines(tmp_path, "evidence/journal-*")[-1]["message"]
    assert cli("verify", tmp_path).exit_code == 0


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
