"""The built-in workloads give the same prompts everywhere, and none twice."""

import hashlib

import pytest

from paircard_workloads import DIALOGUES, WORKLOADS
from paircard_workloads.builtin import words

# Whoever changes these changes what every seed sends, and makes old and new results incomparable.
DIGESTS = {"short": "e94fc76def6b626d", "long": "045ce7a5c724d4e2", "document": "fd6ccf93c0685bbc"}


def prompts(name, seed, count):
    return [WORKLOADS[name].request(seed, index).prompt for index in range(count)]


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_seed_gives_the_same_bytes_everywhere(name):
    texts = prompts(name, seed=7, count=50)
    assert hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16] == DIGESTS[name]
    assert prompts(name, seed=8, count=5) != texts[:5]


@pytest.mark.parametrize(("name", "count"), [("short", 40_000), ("long", 48_000), ("document", 2_000)])
def test_prompts_are_distinct(monkeypatch, name, count):
    # Reports that differ without their sections also differ with them, and the sections take long to write.
    monkeypatch.setattr(words, "HEADINGS", ())
    assert WORKLOADS[name].distinct >= 40_000
    assert len(set(prompts(name, seed=0, count=count))) == count


def test_kinds_take_turns():
    kinds = [WORKLOADS["long"].request(0, index).kind for index in range(8)]
    assert kinds == ["explanation", "story", "code", "reasoning"] * 2


@pytest.mark.parametrize("name", DIALOGUES)
def test_built_in_turns_extend_each_other_and_conversations_differ(name):
    turns = [DIALOGUES[name].request(0, index) for index in range(400)]
    assert [turn.turn for turn in turns[:5]] == [1, 2, 3, 4, 1]
    assert all(turns[3].messages[: len(turn.messages)] == turn.messages for turn in turns[:3])
    assert {turn.messages[-1]["role"] for turn in turns} <= {"user", "tool"}
    assert len({turn.plain_text for turn in turns}) == 400
    assert turns[0] == DIALOGUES[name].request(0, 0)
    assert turns[0] != DIALOGUES[name].request(1, 0)
