import hashlib

import pytest

from paircard_workloads import WORKLOADS

# Whoever changes these changes what every seed sends, and makes old and new results incomparable.
DIGESTS = {"short": "e94fc76def6b626d", "long": "045ce7a5c724d4e2", "document": "fd6ccf93c0685bbc"}


def prompts(name, seed, count):
    return [WORKLOADS[name].request(seed, at).prompt for at in range(count)]


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_seed_gives_the_same_bytes_everywhere(name):
    assert hashlib.sha256("\0".join(prompts(name, 7, 50)).encode()).hexdigest()[:16] == DIGESTS[name]
    assert prompts(name, 8, 50) != prompts(name, 7, 50)


@pytest.mark.parametrize(("name", "count"), [("short", 40_000), ("long", 48_000), ("document", 2_000)])
def test_prompts_are_distinct(name, count):
    assert WORKLOADS[name].distinct >= 40_000
    assert len(set(prompts(name, 0, count))) == count


def test_kinds_take_turns():
    kinds = [WORKLOADS["long"].request(0, at).kind for at in range(8)]
    assert kinds == ["explanation", "story", "code", "reasoning"] * 2
