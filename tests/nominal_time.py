"""Gives a simulated server's replies the times that its Behaviour prescribes, however busy the machine is.

The requests are really sent. Only closed loops on a server that answers /behaviour get new times.
`python nominal_time.py WORDS` is `paircard WORDS` with these times, and its `simulate` answers that route.
"""

import dataclasses
import json

from calm_client import play as play_calmly
from msgspec.structs import replace

from paircard import cli
from paircard_loadgen import Fleet, Sink
from paircard_servers import Behaviour, Simulator
from paircard_servers.simulated.http_server import Response

_really_respond = Simulator.respond


async def respond_with_behaviour(simulator, route, body):
    if route != "/behaviour":
        return await _really_respond(simulator, route, body)
    behaviour = dataclasses.asdict(simulator.engine.behaviour)
    return Response(200, "application/json", json.dumps(behaviour).encode())


def play(fleet, load, sink):
    status, body = load.endpoint.get("/behaviour")
    slots = load.schedule.concurrency
    if status != 200 or not slots:
        return play_calmly(fleet, load, sink)
    behaviour = Behaviour(**json.loads(body))
    step_s = behaviour.step_s(batch=slots)
    records = []
    timing = play_calmly(fleet, load, Sink(records.append, sink.request))
    free_at = [0.0] * slots
    for record in sorted(records, key=lambda record: record.sent_s):
        sent_s = free_at.pop(free_at.index(min(free_at)))
        ttft_s = behaviour.ttft_ms / 1e3 + step_s
        latency_s = ttft_s + len(record.gaps_us) * step_s
        free_at.append(sent_s + latency_s)
        sink.record(
            replace(
                record,
                sent_s=sent_s,
                ended_s=sent_s + latency_s,
                ttft_ms=record.ttft_ms and ttft_s * 1e3,
                latency_ms=record.latency_ms and latency_s * 1e3,
                gaps_us=[round(step_s * 1e6)] * len(record.gaps_us),
                flaws=[flaw for flaw in record.flaws if flaw != "burst"],
            )
        )
    return replace(timing, wall_s=max(free_at))


def main():
    Fleet.play = play
    Simulator.respond = respond_with_behaviour
    cli.main(prog_name="paircard")


if __name__ == "__main__":
    main()
