"""A launched server answers only the run that started it, and a private run's text stays out of its log."""

import asyncio
import socket
import subprocess
import sys

import psutil
import pytest
from helpers import PAIR, cli, lines, read, snapshot, wait_for, write
from msgspec.structs import replace
from runs import survivors

from paircard.measure.harness import Harness
from paircard_loadgen import Endpoint
from paircard_servers import Command, ServerProcess
from paircard_servers.engines.interface import Installation
from paircard_servers.engines.vllm import access, asking
from paircard_servers.engines.vllm.profile import recorded_profile
from paircard_servers.importable.paircard_secret import RequireSecret

ONE_ROUND = """
[load]
concurrency = [1]
rounds = 1
max_rounds = 1
[[workload]]
name = "short"
max_tokens = 4
requests = 2
"""


def timed_loads(out):
    journal = lines(out, "evidence/journal-*.jsonl")
    return [entry for entry in journal if entry["type"] == "played" and entry["place"]["phase"] == "timed"]


def through_middleware(monkeypatch, kind, headers):
    """What the caller is sent, where the application behind the middleware sends "served"."""
    monkeypatch.setenv("PAIRCARD_SERVER_SECRET", "right")
    sent = []

    async def send(message):
        sent.append(message)

    async def app(_scope, _receive, its_send):
        assert its_send is send
        await its_send("served")

    async def call():
        await RequireSecret(app)({"type": kind, "headers": headers}, None, send)

    asyncio.run(call())
    return sent


@pytest.mark.parametrize("given", [None, b"", b"Bearer ", b"Bearer wrong", b"Bearer right ", b"\xff"])
def test_the_middleware_refuses_any_other_credentials(monkeypatch, given):
    headers = [] if given is None else [(b"authorization", given)]
    assert through_middleware(monkeypatch, "http", headers)[0]["status"] == 401


def test_the_middleware_closes_a_websocket(monkeypatch):
    assert through_middleware(monkeypatch, "websocket", []) == [{"type": "websocket.close"}]


def test_the_middleware_hands_on_the_stream_untouched(monkeypatch):
    assert through_middleware(monkeypatch, "http", [(b"authorization", b"Bearer right")]) == ["served"]


def test_the_secret_is_needed_and_is_shown_nowhere(tmp_path, fake_engine, monkeypatch):
    secrets = set()
    statuses = set()
    command_lines = []
    out = tmp_path / "out"

    def looking(harness, arm, *args, play=Harness.play):
        secrets.add(arm.endpoint.headers["Authorization"].removeprefix("Bearer "))
        anonymous = Endpoint(arm.endpoint.url)
        statuses.update(anonymous.get(route)[0] for route in ("/health", "/metrics", "/server_info"))
        command_lines.extend(child.cmdline() for child in psutil.Process().children(recursive=True))
        return play(harness, arm, *args)

    monkeypatch.setattr(Harness, "play", looking)
    result = cli("run", write(tmp_path / "plan.toml", PAIR + ONE_ROUND), "--out", out)
    assert read(out / "card.json")["complete"]
    assert statuses == {401}
    assert len(secrets) == 2
    shown = f"{command_lines} {result.output} {snapshot(out)}"
    assert [secret for secret in secrets if secret in shown] == []
    assert "the key <secret>" in (out / "evidence/baseline/launch-01/server.log").read_text()


@pytest.mark.parametrize("probe", ["answers", "fails"])
def test_a_server_that_stays_open_gets_no_load(tmp_path, fake_engine, monkeypatch, probe):
    monkeypatch.setattr(asking, "_profiles", {})
    monkeypatch.setenv("FAKE_PROBE", probe)
    monkeypatch.setenv("FAKE_TROUBLE", "open")
    result = cli("run", write(tmp_path / "plan.toml", PAIR + ONE_ROUND), "--out", tmp_path / "out")
    assert result.exit_code == 4
    assert "does not refuse /collective_rpc" in result.stderr
    assert timed_loads(tmp_path / "out") == []
    assert survivors(fake_engine) == []


def test_another_listener_on_the_port_is_not_sent_the_secret(tmp_path):
    command = Command(
        [sys.executable, "-c", "import time; time.sleep(60)"], lock=access.lock(saves_api_key=True)
    )
    server = ServerProcess("baseline", command, tmp_path / "server.log")
    try:
        with socket.create_server(("127.0.0.1", server.endpoint.port)) as other:
            other.setblocking(False)
            assert not server.is_ready(60)
            with pytest.raises(BlockingIOError):
                other.accept()
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('args = ["--grpc"]', "--grpc opens a port"),
        ('args = ["--grpc_port=5000"]', "--grpc-port opens a port"),
        ('args = ["--kv-events-config", "{}"]', "--kv-events-config opens a port"),
        ('env = { VLLM_USE_RUST_FRONTEND = "1" }', "cannot be closed"),
    ],
)
def test_ways_round_the_middleware_are_refused(tmp_path, fake_engine, table, named):
    result = cli("check", write(tmp_path / "plan.toml", f"{PAIR}[engine]\n{table}"))
    assert result.exit_code == 2
    assert named in result.stderr


@pytest.mark.parametrize(("saves_api_key", "output"), [(True, "None"), (False, "<secret>")])
def test_vllms_own_key_is_the_secret_unless_it_would_be_saved(tmp_path, monkeypatch, saves_api_key, output):
    monkeypatch.setenv("VLLM_API_KEY", "inherited")
    script = "import os; print(str(os.environ.get('VLLM_API_KEY')).replace('inherited', 'kept'))"
    command = Command([sys.executable, "-S", "-c", script], lock=access.lock(saves_api_key))
    server = ServerProcess("baseline", command, tmp_path / "server.log")
    try:
        wait_for(server.log)
    finally:
        server.stop()
    assert server.log().strip() == output


@pytest.mark.parametrize(
    ("source", "is_saved"),
    [
        (None, True),
        ("def compile_factors():\n    return variables\n", True),
        ('def compile_factors():\n    ignored = {\n        "VLLM_API_KEY",\n    }\n', False),
        ("variables = {}\n", False),
    ],
)
def test_a_vllm_that_cannot_be_asked_is_judged_by_its_list_of_variables(tmp_path, source, is_saved):
    if source:
        write(tmp_path / "envs.py", source)
    installation = Installation(sys.executable, tmp_path, "0.26.0")
    assert access.saves_api_key(installation, None) is is_saved
    # Its own answer counts for more than the file.
    traits = replace(recorded_profile().traits, saves_api_key=not is_saved)
    assert access.saves_api_key(installation, replace(recorded_profile(), traits=traits)) is not is_saved


def test_a_killed_private_run_leaves_no_text_in_a_log(tmp_path, fake_engine):
    write(tmp_path / "rows.txt", "".join(f"A quotable prompt, number {index}.\n" for index in range(500)))
    load = "[load]\nconcurrency = [1]\nrounds = 50\nprivate = true\n"
    plan = write(tmp_path / "plan.toml", f'{PAIR}{load}[[workload]]\nfile = "rows.txt"\nmax_tokens = 8\n')
    out = tmp_path / "out"

    def logs():
        return "".join(path.read_text() for path in out.glob("evidence/*/launch-*/server.log"))

    with subprocess.Popen([sys.executable, "-m", "paircard", "run", plan, "--out", out]) as process:
        try:
            wait_for(lambda: len(timed_loads(out)) >= 2, seconds=150)
            while_running = logs()
        finally:
            process.kill()
    wait_for(lambda: not survivors(fake_engine))
    assert "quotable" not in while_running
    assert "quotable" not in logs()
    assert "Model loading took" in logs()


def test_a_private_log_tells_of_compilations_until_the_server_ends(tmp_path):
    script = "import time\nwhile True:\n print('text, during inference: kernel'); time.sleep(0.01)"
    server = ServerProcess("baseline", Command([sys.executable, "-c", script]), tmp_path / "server.log")
    try:
        server.make_log_private(r"during inference: \w+")
        wait_for(lambda: "during inference: kernel" in server.log().splitlines())
    finally:
        server.stop()
    assert "during inference: kernel" not in server.log().splitlines()
