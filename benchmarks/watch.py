"""One run of one client against the metronome, watched from outside. Linux only."""

import contextlib
import functools
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import psutil
import trustme
from clients import CLIENTS

from paircard_loadgen import reserve_files
from paircard_servers import Metronome, Pace, Truth, metronome
from paircard_servers.simulated.metronome import MODEL

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
# CPU is counted between these shares of the chunks, which leaves out start-up and reporting.
_WINDOW = (0.2, 0.85)
_TRUST: dict[str, str] = {}


@dataclass(frozen=True)
class Case:
    streams: int
    requests: int
    pace: Pace
    https: bool = False


@dataclass(frozen=True)
class Seen:
    seconds: float
    # From the first chunk to the last.
    loading_s: float
    cpu_us_per_chunk: float | None
    loading_mb: float | None
    ttft_error_ms: float
    latency_error_ms: float
    truth: Truth


@contextlib.contextmanager
def own_core() -> Iterator[Metronome]:
    """The server gets one core. This process, and so every client, gets the others."""
    reserve_files(None)
    first, *others = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {first})
    with (
        (authority := trustme.CA()).cert_pem.tempfile() as trusted,
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as certificate,
        metronome("--certificate", certificate) as server,
    ):
        os.sched_setaffinity(0, others or {first})
        _TRUST["SSL_CERT_FILE"] = trusted
        yield server


@functools.cache
def _tokenizer_folder() -> str:
    """For the peers, so that none of them spends its time asking the hub."""
    return huggingface_hub.snapshot_download(TOKENIZER, allow_patterns=["*token*.json", "config.json"])


def _usage(root: psutil.Process) -> tuple[dict[int, float], float]:
    """Each process's CPU seconds by its own exact clock, and the tree's resident MB."""
    cpu, resident = {}, 0
    with contextlib.suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(OSError, psutil.Error):
                cpu[process.pid] = time.clock_gettime(~process.pid << 3 | 2)
                resident += process.memory_info().rss
    return cpu, resident / 1e6


def watch(server: Metronome, name: str, program: str | None, case: Case) -> Seen:
    endpoint, total = server.process.endpoint, case.requests * case.pace.tokens
    argv = CLIENTS[name].argv(
        program=program,
        url=endpoint.url.replace("http", "https" if case.https else "http"),
        port=endpoint.port,
        model=MODEL,
        tokenizer=program and _tokenizer_folder(),
        streams=case.streams,
        requests=case.requests,
        tokens=case.pace.tokens,
    )
    server.set(case.pace)
    marks: list[tuple[int, dict[int, float]]] = []
    sizes: list[float] = []
    loading: list[float] = []
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "output"), "wb") as output:
        began, env = time.perf_counter(), os.environ | (_TRUST if case.https else {})
        with psutil.Popen(argv, cwd=scratch, env=env, stdout=output, stderr=subprocess.STDOUT) as client:
            while client.poll() is None:
                time.sleep(0.01 if case.requests < 10 else 0.1)
                if not 0 < (chunks := server.truth().chunks) < total:
                    continue
                loading.append(time.perf_counter())
                due = len(marks) < 2 and chunks >= _WINDOW[len(marks)] * total
                if due or (marks and len(loading) % 10 == 0):  # Looking costs the client's core time.
                    cpu, megabytes = _usage(client)
                    marks += [(server.truth().chunks, cpu)] if due else []
                    sizes.append(megabytes)
        seconds, truth = time.perf_counter() - began, server.truth()
        if client.returncode or truth.replies < case.requests:
            said = Path(scratch, "output").read_text(errors="replace")[-2000:]
            raise RuntimeError(f"{name} finished {truth.replies} of {case.requests} requests:\n{said}")
        ttft, latency = CLIENTS[name].read(Path(scratch))
    per_chunk = None
    if len(marks) == 2 and marks[1][0] > marks[0][0]:
        (first, before), (last, after) = marks
        per_chunk = sum(after[pid] - before.get(pid, 0) for pid in after) / (last - first) * 1e6
    return Seen(
        seconds,
        loading[-1] - loading[0] if loading else 0.0,
        per_chunk,
        max(sizes, default=None),
        ttft - truth.ttft_ms / truth.replies,
        latency - truth.latency_ms / truth.replies,
        truth,
    )
