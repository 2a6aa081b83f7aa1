"""Loads spread over processes, and over a Ray cluster of two nodes that these tests start."""

import contextlib
import pickle
import signal
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from helpers import DONE, cli, event, http, lines, wait_for
from loads import always, answer, only_cell, planned
from msgspec.structs import replace
from studies import MadeUpPair

from paircard_loadgen import WorkerShare, fleet
from paircard_servers.process import free_port

SMALL_NODE = {
    "num_cpus": 1,
    "object_store_memory": 80 * 2**20,
    "node_ip_address": "127.0.0.1",
    "include_log_monitor": False,
}
RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # This keeps every Ray process on loopback.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Each of Ray's own workers takes a second of CPU to start, so none is started before it is needed.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
BENCH_FLAGS = ("--model", "m", "--warmup", 0)


@pytest.fixture(scope="module")
def running_clusters():
    """At most one cluster, which the tests share until one of them ends it."""
    clusters = []
    with pytest.MonkeyPatch.context() as patch:
        for name, value in RAY_VARIABLES.items():
            patch.setenv(name, value)
        yield clusters
        for cluster in clusters:
            cluster.shutdown()


@pytest.fixture
def cluster(running_clusters):
    if not running_clusters:
        from ray.cluster_utils import Cluster

        head = SMALL_NODE | {"include_dashboard": False, "no_monitor": True}
        running_clusters.append(Cluster(initialize_head=True, head_node_args=head))
        running_clusters[0].add_node(**SMALL_NODE)
    return running_clusters[0]


@pytest.fixture(params=["processes", "ray"])
def spread(request):
    """The flags that give a bench two workers."""
    if request.param == "processes":
        return ["--workers", "2"]
    return ["--ray", request.getfixturevalue("cluster").address]


def bench(url, out, *flags, meanwhile=lambda: None):
    """Runs a bench in this process, and `meanwhile` in a thread beside it."""
    with ThreadPoolExecutor() as threads:
        interference = threads.submit(meanwhile)
        result = cli("bench", url, "--out", out, *BENCH_FLAGS, *flags)
        interference.result()
    return result


@contextlib.contextmanager
def bench_process(url, out, *flags):
    """Starts a bench as a process, which the block may signal. It then waits for the end."""
    arguments = map(str, ["bench", url, "--out", out, *BENCH_FLAGS, *flags])
    with subprocess.Popen(
        [sys.executable, "-m", "paircard", *arguments], stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield process
            process.wait(120)
        finally:
            process.kill()


def running_workers():
    workers = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "paircard_loadgen.workers.process" in process.cmdline():
                workers.append(process)
    return workers


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def is_timed(head, body):
    return head.startswith("POST") and b"Name one colour" not in body


def wait_for_records(out, count=1):
    wait_for(lambda: len(lines(out, "records/*")) >= count, 120)


def last_message(out):
    return lines(out, "evidence/journal-*")[-1]["message"]


def saved_requests(out):
    return sorted(lines(out, "requests.jsonl"), key=lambda request: request["id"])


def test_workers_send_the_same_requests_at_the_same_concurrency(tmp_path, raw_server, spread):
    full = threading.Barrier(5, timeout=60)

    def script(head, body, socket):
        if is_timed(head, body):
            full.wait()
        return answer(head, body, socket)

    alone = tmp_path / "alone"
    shared = tmp_path / "shared"
    bench(raw_server(script), alone, "--concurrency", 5, "--requests", 20)
    bench(raw_server(script), shared, "--concurrency", 5, "--requests", 20, *spread)
    cell = only_cell(shared)
    records = lines(shared, "records/*")
    assert len(saved_requests(alone)) == 20
    assert saved_requests(shared) == saved_requests(alone)
    assert cell["succeeded"] == 20
    assert cell["client"]["workers"] == 2
    assert sum(record.get("worker") == 1 for record in records) == 8
    assert cell["ttft_ms"]["p50"] == pytest.approx(statistics.median(record["ttft_ms"] for record in records))
    assert (cell["client"]["clock_error_ms"] is not None) == ("--ray" in spread)
    assert cli("verify", shared).exit_code == 0
    assert running_workers() == []


@pytest.mark.parametrize(
    ("spread", "victim"), [("processes", "worker"), ("ray", "worker"), ("ray", "actor")], indirect=["spread"]
)
def test_a_lost_worker_ends_the_bench_and_loses_no_record(tmp_path, raw_server, spread, victim):
    answered = []
    held = []
    release = threading.Event()

    def script(head, body, socket):
        if is_timed(head, body):
            # Each worker has one connection, and gets five replies on it.
            if answered.count(socket) == 5:
                held.append(socket)
                release.wait()
            answered.append(socket)
        return answer(head, body, socket)

    def kill_one():
        wait_for(lambda: len(held) == 2, 120)
        wait_for_records(tmp_path, 10)
        worker = running_workers()[0]
        (worker if victim == "worker" else worker.parent()).kill()

    # The other worker's reply is held back for good, so the bench can only end by not waiting for it.
    try:
        flags = ("--concurrency", 2, "--requests", 60, "--timeout", 9999, *spread)
        result = bench(raw_server(script), tmp_path, *flags, meanwhile=kill_one)
    finally:
        release.set()
    cell = only_cell(tmp_path)
    assert result.exit_code == 4
    assert cell["valid"] is False
    assert cell["latency_ms"]["mean"] is None
    assert cell["succeeded"] == 10
    assert cell["client"]["lost_workers"] == 1
    assert "A worker was lost" in last_message(tmp_path)
    assert cli("verify", tmp_path).exit_code == 0
    wait_for(lambda: not running_workers())


def test_a_worker_that_cannot_write_says_why(tmp_path, raw_server):
    def forbid_writing():
        wait_for_records(tmp_path)
        running_workers()[0].rlimit(psutil.RLIMIT_FSIZE, (1, 1))

    flags = ("--rate", 20, "--duration", 100, "--workers", 2)
    assert bench(raw_server(answer), tmp_path, *flags, meanwhile=forbid_writing).exit_code == 4
    assert "could not write" in last_message(tmp_path)
    assert cli("verify", tmp_path).exit_code == 0


def test_what_a_dead_actor_had_not_handed_on_is_fetched_from_its_node(cluster, simulate):
    load = planned(simulate(), count=3)
    with fleet(workers=1, ray_address=cluster.address) as workers:
        (hired,) = workers.hire(load, 1)
        hired.worker.start(pickle.dumps((load, WorkerShare())))
        wait_for(lambda: hired.worker.read(0)[0])
        actor = running_workers()[0].parent()
        hired.worker.go(0.0)
        wait_for(lambda: not hired.worker.read(0)[1])
        actor.kill()
        wait_for(lambda: has_ended(actor))
        assert hired.worker.read(0)[0].count(b"\nR{") == 3


def test_a_private_runs_text_is_never_in_a_workers_file(tmp_path, raw_server, spread):
    url = raw_server(always(http(event("marker-reply", "stop", 1) + DONE)))
    (tmp_path / "rows.jsonl").write_text('{"prompt": "marker-prompt"}\n')
    flags = ("--workload", tmp_path / "rows.jsonl", "--rate", 50, "--duration", 100, "--private")
    with bench_process(url, tmp_path / "out", *flags, *spread) as process:
        wait_for_records(tmp_path / "out", 9)
        workers = running_workers()
        outputs = [Path(f"/proc/{worker.pid}/fd/1") for worker in workers]
        written = b"".join(output.read_bytes() for output in outputs)
        files = [output.resolve() for output in outputs]
        process.kill()
    assert written.count(b"\nR") >= 9
    assert b"marker" not in written
    wait_for(lambda: all(map(has_ended, workers)))
    wait_for(lambda: not any(file.exists() for file in files))


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_workers_end_with_the_command(tmp_path, simulate, stop_signal):
    flags = ("--concurrency", 2, "--duration", 100, "--workers", 2)
    with bench_process(simulate(model="m"), tmp_path, *flags) as process:
        wait_for_records(tmp_path, 5)
        workers = running_workers()
        process.send_signal(stop_signal)
    assert len(workers) == 2
    wait_for(lambda: all(map(has_ended, workers)))
    assert cli("report", tmp_path).exit_code == 0
    assert cli("verify", tmp_path).exit_code == 0


def test_no_cluster(tmp_path, raw_server):
    result = bench(raw_server(answer), tmp_path / "out", "--ray", f"127.0.0.1:{free_port()}")
    assert result.exit_code == 4
    assert "Cannot join" in result.stderr


def test_too_small_a_cluster(tmp_path, raw_server, cluster):
    result = bench(raw_server(answer), tmp_path / "out", "--ray", cluster.address, "--workers", 3)
    assert result.exit_code == 2
    assert "has 2" in result.stderr


def test_the_death_of_the_ray_head_ends_the_run_with_its_cause(
    tmp_path, raw_server, cluster, running_clusters
):
    def kill_head():
        wait_for_records(tmp_path)
        cluster.head_node.kill_gcs_server()

    flags = ("--rate", 10, "--duration", 150, "--ray", cluster.address, "--workers", 1)
    try:
        result = bench(raw_server(answer), tmp_path, *flags, meanwhile=kill_head)
    finally:
        running_clusters.pop().shutdown()
    assert result.exit_code == 4
    assert "The Ray cluster was lost" in last_message(tmp_path)
    assert cli("verify", tmp_path).exit_code == 0


def test_a_pair_that_lost_a_worker_is_not_accepted():
    study = MadeUpPair()
    study.candidate.on_play = lambda played: replace(played, timing=replace(played.timing, lost_workers=1))
    card = study.card()
    assert card.verdict == "inconclusive"
    assert card.reasons[0].code == "worker_lost"
