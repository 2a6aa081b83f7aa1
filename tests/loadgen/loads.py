"""What the client's tests share: small loads, scripts for `raw_server`, and replies on a made-up clock."""

import json

from helpers import GOOD_STREAM, PAIR, SMALL_LOAD, cli, http, read, snapshot, write

from paircard_loadgen import CODECS, Endpoint, Load, Record, Request, Settings, Slots, records_of
from paircard_loadgen.wire.reply import Reply

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
LAST_CHUNK = b"0\r\n\r\n"
ONE_CELL = ("--concurrency", 2, "--requests", 4, "--warmup", 0, "--max-tokens", 5)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def usage(**counts):
    """An event with counts and no choice."""
    return b"data: %b\n\n" % json.dumps({"choices": [], "usage": counts}).encode()


def new_reply(api="chat"):
    return Reply(Record(0, 0, 0), sent_s=0.0, codec=CODECS[api])


def record_of(*timed, api="chat"):
    """The record of a reply whose body comes as pairs of an arrival time in ms and bytes."""
    reply = new_reply(api)
    for ms, data in timed:
        reply.feed(data, ms / 1e3)
    return reply.finish(origin=0.0, now=99.0)


def always(response, keep_open=True):
    """A script that gives every request the same response."""

    def script(_head, _body, socket):
        socket.sendall(response)
        return keep_open

    return script


answer = always(http(GOOD_STREAM))


def posting(raw_server, respond):
    """Serves only POSTs, whose responses `respond` makes from their bodies. Gives the URL."""

    def script(head, body, socket):
        socket.sendall(respond(body) if head.startswith("POST") else http(b"", 404))
        return True

    return raw_server(script)


def planned(url, count=1, concurrency=1, timeout=120, key=None):
    requests = [Request(number, "short", "copy", f"prompt {number}", 8) for number in range(count)]
    endpoint = Endpoint(url, headers={"Authorization": f"Bearer {key}"} if key else None)
    return Load(endpoint, Settings("simulated"), requests, Slots(concurrency), timeout)


def records_from(url, **options):
    return records_of(planned(url, **options))


def errors_from(url, **options):
    return [record.error for record in records_from(url, **options)]


def bench(tmp_path, url, *flags):
    """Runs a bench of four requests into tmp_path/out."""
    return cli("bench", url, "--out", tmp_path / "out", *ONE_CELL, *flags)


def only_cell(folder):
    (cell,) = read(folder / "summary.json")["cells"]
    return cell


def saved_and_printed(tmp_path, result):
    return b"".join(snapshot(tmp_path / "out").values()).decode() + result.output


def unwrapped(text):
    return " ".join(text.split())


def attached_plan(tmp_path, baseline_url, candidate_url, load="", baseline="", candidate=""):
    """Writes the plan of a small pair. The last three are further lines of those tables."""
    one_cell = SMALL_LOAD.replace("concurrency = [1, 2]", "concurrency = [2]")
    return write(
        tmp_path / "plan.toml",
        f"{PAIR}{one_cell}rounds = 2\nmax_rounds = 2\n{load}\n"
        f'[baseline]\nurl = "{baseline_url}"\n{baseline}\n'
        f'[candidate]\nurl = "{candidate_url}"\n{candidate}\n',
    )
