"""FAKE_TROUBLE picks what goes wrong in the candidate; FAKE_PIDS is a file that collects process ids.

FAKE_PACES is JSON: fields of the simulator's Behaviour for "all", by a draft's folder name or a method,
and for a candidate that is "scheduled".
"""

import argparse
import asyncio
import importlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def import_bare(name):
    """Makes a package's modules importable without its __init__.py, until an export is needed."""
    spec = importlib.util.find_spec(name)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)

    def import_all(export):
        del package.__getattr__
        spec.loader.exec_module(package)
        return getattr(package, export)

    package.__getattr__ = import_all
    return package


import_bare("paircard_servers")
loadgen = import_bare("paircard_loadgen")
loadgen.CODECS = importlib.import_module("paircard_loadgen.apis").CODECS
from paircard_servers.simulated import http_server  # noqa: E402
from paircard_servers.simulated.http_server import Response, listen  # noqa: E402
from paircard_servers.simulated.model import Behaviour, SimulatedEngine  # noqa: E402
from paircard_servers.simulated.simulator import Simulator  # noqa: E402

parser = argparse.ArgumentParser()
for flag in ("--model", "--served-model-name", "--host", "--port", "--revision", "--speculative-config"):
    parser.add_argument(flag)
parser.add_argument("--lora-modules", nargs="+", default=[])
parser.add_argument("--middleware", action="append", default=[])
parser.add_argument("--per-request-spec-decode-metrics")
parser.add_argument("--no-async-scheduling", action="store_true")
parser.add_argument("--enable-sleep-mode", action="store_true")
parser.add_argument("--kv-cache-memory-bytes")
args, _ = parser.parse_known_args()
speculation = json.loads(args.speculative_config or "null")
trouble = os.environ.get("FAKE_TROUBLE") if speculation else None
old_mode = bool(speculation) or os.environ.get("VLLM_USE_V2_MODEL_RUNNER") == "0"
if args.per_request_spec_decode_metrics and not speculation:
    sys.exit("ValueError: --per-request-spec-decode-metrics requires speculative decoding")

# Like EngineCore at its worst: in a session of its own, and deaf to SIGTERM when asked to be.
signal.signal(signal.SIGTERM, signal.SIG_IGN if trouble in ("stubborn", "hang") else signal.SIG_DFL)
child = subprocess.Popen(["sleep", "300"], start_new_session=True, stdout=subprocess.DEVNULL)
signal.signal(signal.SIGTERM, signal.SIG_DFL)
with open(os.environ["FAKE_PIDS"], "a") as pids:
    pids.write(f"{os.getpid()}\n{child.pid}\n")


def hold_the_gpu(holding):
    """With sleep mode, a file stands for a GPU that only one server fits in, unless its cache is small."""
    gpu = Path(f"{os.environ['FAKE_PIDS']}.gpu")
    fills_it = args.enable_sleep_mode and not args.kv_cache_memory_bytes
    if fills_it and holding:
        gpu.touch(exist_ok=False)
    elif fills_it:
        gpu.unlink()
    state["asleep"] = not holding


state = {}
hold_the_gpu(True)
print(f"INFO token {os.environ.get('HF_TOKEN')} in {os.path.expanduser('~')}/models")
print(f"INFO Started with the key {os.environ.get('VLLM_API_KEY')}")
print("INFO using the V1 model runner instead." if old_mode else "INFO Using V2 Model Runner")
print(f"INFO Model loading took {1.25 if speculation else 1.0} GiB memory")
if trouble == "oom" or (trouble == "crowded" and args.kv_cache_memory_bytes):
    print("(EngineCore pid=1) ERROR 01-01 00:00:00 [core.py:1] torch.OutOfMemoryError: CUDA out of memory.")
    sys.exit("RuntimeError: Engine core initialization failed. See root cause above.")
if trouble == "hang":
    print("INFO Capturing CUDA graphs")
    time.sleep(300)

config = {
    "model_config": {"model": args.model, "revision": args.revision, "hf_token": os.environ.get("HF_TOKEN")},
    "scheduler_config": {"async_scheduling": not (speculation or args.no_async_scheduling)},
    "speculative_config": speculation
    and {**speculation, "draft_model_config": {"model": speculation.get("model")}},
}
draft_tokens = speculation["num_speculative_tokens"] if speculation else 0
paces = json.loads(os.environ.get("FAKE_PACES", "{}"))
pace = {"ttft_ms": 1, "step_ms": 2, "draft_cost": 0.05, "acceptance": 1} | paces.get("all", {})
if speculation:
    pace |= paces.get(os.path.basename(speculation.get("model", speculation["method"])), {})
if draft_tokens > pace.pop("longest", 99):
    sys.exit("torch.OutOfMemoryError: CUDA out of memory.")
schedule = (speculation or {}).get("num_speculative_tokens_per_batch_size", [])
if schedule:
    pace |= paces.get("scheduled", {})
pace["shorter_from"] = tuple((first, length) for first, _, length in schedule)
pace["adapters"] = tuple(module.partition("=")[0] for module in args.lora_modules)
behaviour = Behaviour(args.served_model_name, draft_tokens=draft_tokens, **pace)
simulator = Simulator(SimulatedEngine(behaviour))


class Incoming(http_server._Incoming):
    """The simulator's server hands on no headers, so the credentials go in front of the route."""

    authorization = b""

    def on_header(self, name, value):
        if name.lower() == b"authorization":
            self.authorization = value

    def on_headers_complete(self):
        self.url = self.authorization + b"|" + self.url


async def status_of_middleware(authorization):
    """Runs the middleware of the command line around an application that answers 200."""
    sent = []

    async def send(message):
        sent.append(message)

    async def app(_scope, _receive, send):
        await send({"status": 200})

    for path in args.middleware:
        module, _, name = path.rpartition(".")
        app = getattr(importlib.import_module(module), name)(app)
    await app({"type": "http", "headers": [(b"authorization", authorization.encode())]}, None, send)
    return sent[0]["status"]


async def admit(request, body):
    authorization, _, route = request.partition("|")
    # With this trouble it is like a front end that runs no middleware, and has only vLLM's own key.
    guarded = trouble != "open" or route.startswith("/v1")
    if guarded and (status := await status_of_middleware(authorization)) != 200:
        return Response(status, "text/plain", b"")
    return await respond(route, body)


async def respond(route, body):
    if route == "/collective_rpc":
        return Response(405, "text/plain", b"")
    if b"quotable" in body:
        print(f"ERROR Cannot make sense of {body}")
    if route == "/behaviour":
        return Response(200, "application/json", json.dumps(vars(behaviour)).encode())
    if route == "/server_info":
        return Response(200, "application/json", json.dumps({"vllm_config": config}).encode())
    if (
        route in ("/sleep", "/wake_up")
        and args.enable_sleep_mode
        and (trouble, route) != ("coma", "/wake_up")
    ):
        hold_the_gpu(route == "/wake_up")
        print(f"INFO {route}")
    if route in ("/sleep", "/wake_up", "/is_sleeping"):
        return Response(200, "application/json", json.dumps({"is_sleeping": state["asleep"]}).encode())
    if state["asleep"] and route.endswith("completions"):
        os._exit(1)
    if route == "/tokenize" and b"enormous" in body:
        return Response(200, "application/json", b'{"count": 1000000}')
    if trouble == "dies" and simulator.engine.counts["generation_tokens"] > 200:
        print("torch.OutOfMemoryError: CUDA out of memory.")
        os._exit(1)
    return await simulator.respond(route, body)


async def serve():
    http_server._Incoming = Incoming
    await (await listen(admit, args.host, int(args.port))).serve_forever()


asyncio.run(serve())
