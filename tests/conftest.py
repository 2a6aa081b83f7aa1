import asyncio
import contextlib
import os
import socketserver
import ssl
import threading

import pytest
import trustme
from calm_client import play as play_calmly
from helpers import FAKE_ENGINE, FAKE_SGLANG, checkpoint
from nominal_time import play as play_in_nominal_time
from runs import simulated

from paircard_loadgen import Fleet
from paircard_loadgen.wire import intake
from paircard_servers import listen

# Hundreds of processes are started here, and each would compile paircard again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, request):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    if not request.node.get_closest_marker("engine"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(autouse=True)
def _calm_client(monkeypatch, request):
    if not request.node.get_closest_marker("client_effort"):
        monkeypatch.setattr(Fleet, "play", play_calmly)


@pytest.fixture
def serve():
    """Serves an async handler of (route, body) on loopback and gives its URL."""
    loop, servers = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def start(handler):
        servers.append(asyncio.run_coroutine_threadsafe(listen(handler, "127.0.0.1", 0), loop).result())
        return f"http://127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"

    async def close():
        for server in servers:
            server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    yield start
    asyncio.run_coroutine_threadsafe(close(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def simulate(serve):
    return lambda **behaviour: serve(simulated(**behaviour))


@pytest.fixture
def nominal_time(monkeypatch):
    """For a test whose outcome rests on the times of a simulated server."""
    monkeypatch.setattr(Fleet, "play", play_in_nominal_time)


@pytest.fixture
def raw_server():
    """Serves `script(head, body, socket)` for each request; a true result keeps the connection open."""
    servers = []

    def start(script, tls=None):
        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with contextlib.suppress(OSError):
                    while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n") + b"\n", b"\n")):
                        length = head.lower().partition(b"content-length: ")[2].partition(b"\n")[0]
                        if not script(head.decode(), self.rfile.read(int(length or 0)), self.connection):
                            return

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = 128

        servers.append(server := Server(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def fake_engine(tmp_path, monkeypatch):
    """Puts the stand-in for vLLM on the path, two models in tmp_path, and gives the file of process ids."""
    monkeypatch.setenv("PYTHONPATH", str(FAKE_ENGINE))
    monkeypatch.setenv("FAKE_PIDS", str(pids := tmp_path / "pids"))
    pids.touch()
    checkpoint(tmp_path / "target")
    checkpoint(tmp_path / "draft")
    return pids


@pytest.fixture
def fake_sglang(fake_engine, monkeypatch):
    """The same with the stand-in for SGLang."""
    monkeypatch.setenv("PYTHONPATH", str(FAKE_SGLANG))
    return fake_engine


@pytest.fixture(params=["compiled", "python"])
def reader(request, monkeypatch):
    if request.param == "compiled" and intake.ReadingThread is None:
        pytest.skip("it was installed without a compiler")
    monkeypatch.setenv("PAIRCARD_READER", request.param)
    return request.param


@pytest.fixture
def private_tls(tmp_path):
    """A server's context. Its authority is in tmp_path/ca.pem."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context
