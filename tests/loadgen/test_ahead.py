import os
import time
from dataclasses import replace

import pytest
from test_client import answer, planned

from paircard_loadgen import Request, Sink, ahead
from paircard_loadgen.player import play


class Slow:
    def __init__(self, log):
        self.log = log

    def __len__(self):
        return 12

    def __getitem__(self, at):
        time.sleep(0.002)
        self.log.append("made")
        return Request(at, "prose", "prose", f"prompt {at}", 8)


@pytest.mark.parametrize("room", [1 << 20, 200])
def test_slow_prompts_are_made_before_the_first_send_as_far_as_there_is_room(raw_server, monkeypatch, room):
    monkeypatch.setattr(ahead, "_MOST_BYTES", room)
    load = replace(planned(raw_server(answer)), requests=Slow(log := []))
    play(load, Sink(lambda _: None, lambda request: log.append(request.prompt)))
    assert [entry for entry in log if entry != "made"] == [f"prompt {at}" for at in range(12)]
    assert ("made" in log[log.index("prompt 0") :]) == (room == 200)


def test_a_private_loads_prompts_are_not_readable_in_their_file():
    requests = [Request(0, "w", "k", "marker-prompt", 1)]
    stock = ahead._InFile(requests, iter([0]), 1000, key=b"k" * 32)
    assert b"marker" not in os.pread(stock._file.fileno(), 1000, 0)
    assert stock[0] == requests[0]
