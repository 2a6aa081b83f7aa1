"""What one version of SGLang takes, whatever the plan. probe.py finds it out."""

import functools
import re
from pathlib import Path

import msgspec

# The profile of the newest release, made by .ci/record_sglang.py.
RECORDING = Path(__file__).with_name("recording.json")
# The oldest release whose routes and replies paircard is known to read rightly.
OLDEST_VERSION = "0.5.23"
_APPLIES_MIN_P_FROM = "1.0.1"


class SglangProfile(msgspec.Struct, frozen=True):
    version: str
    # Each spelling of a flag, and the flag's first name.
    flags: dict[str, str]
    # The values of --speculative-algorithm.
    algorithms: list[str]


@functools.cache
def recorded_profile() -> SglangProfile:
    return msgspec.json.decode(RECORDING.read_bytes(), type=SglangProfile)


def is_before(version: str, other: str) -> bool:
    """A build from a checkout without tags calls itself 0.0.0. It is taken to be recent."""
    release = _release(version)
    return any(release) and release < _release(other)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,6}", version)[:3]))


def ignored_under_speculation(version: str) -> list[str]:
    """The sampling fields that this version leaves out as it verifies drafts."""
    return ["min_p"] if is_before(version, _APPLIES_MIN_P_FROM) else []
