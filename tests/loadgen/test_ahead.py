"""Requests that are made before the load begins."""

import os
import time
from dataclasses import replace

import pytest
from loads import answer, planned

from paircard_loadgen import Request, Sink
from paircard_loadgen.playing import ahead
from paircard_loadgen.playing.player import play


class SlowRequests:
    def __init__(self, log):
        self.log = log

    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.002)
        self.log.append("made")
        return Request(index, "prose", "prose", f"prompt {index}", 8)


@pytest.mark.parametrize(("room", "made_late"), [(1 << 20, False), (200, True)])
def test_slow_prompts_are_made_before_the_first_send_as_far_as_there_is_room(
    raw_server, monkeypatch, room, made_late
):
    monkeypatch.setattr(ahead, "_MOST_BYTES", room)
    log = []
    load = replace(planned(raw_server(answer)), requests=SlowRequests(log))
    play(load, Sink(record=lambda _: None, request=lambda request: log.append(request.prompt)))
    assert [entry for entry in log if entry != "made"] == [f"prompt {index}" for index in range(12)]
    assert ("made" in log[log.index("prompt 0") :]) is made_late


def test_a_private_loads_prompts_are_not_readable_in_their_file():
    requests = [Request(0, "w", "k", "marker-prompt", 1)]
    stock = ahead._InFile(requests, wanted=iter([0]), most_bytes=1000, key=b"k" * 32)
    assert b"marker" not in os.pread(stock._file.fileno(), 1000, 0)
    assert stock[0] == requests[0]
