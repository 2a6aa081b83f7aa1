"""How far `paircard bench` is from the truth at one stream, against a server of known timing.

python benchmarks/accuracy.py [--requests 200]

The server shares no code with paircard. It spins to each due time, so that its timing is exact to
microseconds. Exits 1 if a token count is wrong, or a mean is off by 1 ms or more.
"""

import argparse
import json
import multiprocessing
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TTFT_S, TOKEN_S, TOKENS = 0.020, 0.002, 32


def _wait_until(due: float) -> None:
    time.sleep(max(0.0, due - time.perf_counter() - 0.001))
    while time.perf_counter() < due:
        pass


def _chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


def _event(text: str, tokens: int) -> bytes:
    choice = {"delta": {"content": text}, "finish_reason": "length" if tokens == TOKENS else None}
    return _chunk(json.dumps({"choices": [choice], "usage": {"completion_tokens": tokens}}))


def _serve(listener: socket.socket, per_chunk: int) -> None:
    opening = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + _event("", 0)
    events = [_event(" word" * per_chunk, tokens) for tokens in range(per_chunk, TOKENS + 1, per_chunk)]
    while True:
        with listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while request := client.recv(65536):  # On loopback a small request comes in one piece.
                arrived = time.perf_counter()
                if not request.startswith(b"POST"):
                    client.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
                    continue
                client.sendall(opening)
                for at, event in enumerate(events):
                    _wait_until(arrived + TTFT_S + at * per_chunk * TOKEN_S)
                    client.sendall(event)
                client.sendall(_chunk("[DONE]") + b"0\r\n\r\n")


def _measure(per_chunk: int, requests: int) -> tuple[int, float, float, float]:
    """Tokens, and the errors of mean TTFT, latency and TPOT in ms."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as out:
        server = multiprocessing.Process(target=_serve, args=(listener, per_chunk), daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        flags = ["--model", "known", "--concurrency", "1", "--requests", str(requests), "--out", out]
        try:
            subprocess.run(
                [sys.executable, "-m", "paircard", "bench", url, *flags], check=True, capture_output=True
            )
        finally:
            server.kill()
        (cell,) = json.loads(Path(out, "summary.json").read_text())["cells"]
    latency_s = TTFT_S + (TOKENS - per_chunk) * TOKEN_S
    return (
        cell["output_tokens"],
        cell["ttft_ms"]["mean"] - TTFT_S * 1e3,
        cell["latency_ms"]["mean"] - latency_s * 1e3,
        cell["tpot_ms"]["mean"] - TOKEN_S * 1e3,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    requests = parser.parse_args().requests
    print(
        "| Tokens per chunk | Tokens counted / sent | TTFT error, ms | Latency error, ms | TPOT error, ms |"
    )
    print("|" + " --- |" * 5)
    exact = True
    for per_chunk in (1, 4):
        tokens, ttft, latency, tpot = _measure(per_chunk, requests)
        print(
            f"| {per_chunk} | {tokens} / {requests * TOKENS} | {ttft:+.2f} | {latency:+.2f} | {tpot:+.3f} |"
        )
        exact &= tokens == requests * TOKENS and max(abs(ttft), abs(latency)) < 1
    sys.exit(0 if exact else 1)


if __name__ == "__main__":
    main()
