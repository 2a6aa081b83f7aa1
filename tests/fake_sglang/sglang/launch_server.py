"""FAKE_TROUBLE picks what goes wrong in a server that speculates. FAKE_PIDS collects process ids."""

import asyncio
import os
import sys

from fastapi import FastAPI

from paircard_servers.simulated import http_server
from sglang import captured
from sglang.srt.server_args import prepare_server_args
from sglang.stand_in import StandIn

args = prepare_server_args(sys.argv[1:])
stand_in = StandIn(args)
with open(os.environ["FAKE_PIDS"], "a") as pids:
    pids.write(f"{os.getpid()}\n")
print(f"server_args={vars(args)}")
capture = {None: "baseline", "NGRAM": "ngram"}.get(args.speculative_algorithm, "draft")
print(captured(f"{capture}.log").partition("Uvicorn running")[0])
if args.speculative_algorithm and os.environ.get("FAKE_TROUBLE") == "oom":
    print("torch.OutOfMemoryError: CUDA out of memory.")
    sys.exit("EOFError")
middleware = FastAPI().build_middleware_stack()


class Incoming(http_server._Incoming):
    """The simulator's server hands on no headers, so the credentials go in front of the route."""

    authorization = b""

    def on_header(self, name, value):
        if name.lower() == b"authorization":
            self.authorization = value

    def on_headers_complete(self):
        self.url = self.authorization + b"|" + self.url


async def admit(request, body):
    authorization, _, route = request.partition("|")
    sent = []

    async def send(message):
        sent.append(message)

    await middleware({"type": "http", "headers": [(b"authorization", authorization.encode())]}, None, send)
    is_open = not args.api_key or route.startswith(("/health", "/ready", "/metrics"))
    if sent[0]["status"] != 200 or not (is_open or authorization == f"Bearer {args.api_key}"):
        return http_server.Response(401, "text/plain", b"")
    return await stand_in.respond(route, body)


async def serve():
    http_server._Incoming = Incoming
    await (await http_server.listen(admit, args.host, args.port)).serve_forever()


asyncio.run(serve())
