"""What a result folder holds before any judgement, and which of its requests count."""

from paircard.evidence.finding import Finding, Status, Verdict, verdict_of
from paircard.evidence.folder import (
    CARD,
    CONFIRM,
    HEADER,
    MANIFEST,
    PLAN,
    RENDERED,
    REQUESTS,
    SEARCH,
    SUMMARY,
    DamagedError,
    Folder,
    arm_folder,
    most_unpacked,
)
from paircard.evidence.private import WITHHELD
from paircard.evidence.replies import is_looping
from paircard.evidence.store import Store, locked, now, partial_name, require_unused, write_file, write_json
from paircard.evidence.types import (
    FORMAT,
    KEYS_SINCE_2,
    METHOD,
    Arm,
    BenchSetup,
    ConfigFile,
    Counted,
    Declared,
    Evidence,
    Launched,
    MinimalFile,
    Outcome,
    Phase,
    Place,
    Played,
    Ready,
    RoundDone,
    RunHeader,
    Stopped,
)

__all__ = [
    "CARD", "CONFIRM", "FORMAT", "HEADER", "KEYS_SINCE_2", "MANIFEST", "METHOD", "PLAN", "RENDERED",
    "REQUESTS", "SEARCH", "SUMMARY", "WITHHELD", "Arm", "BenchSetup", "ConfigFile", "Counted", "DamagedError",
    "Declared", "Evidence", "Finding", "Folder", "Launched", "MinimalFile", "Outcome", "Phase", "Place",
    "Played", "Ready", "RoundDone", "RunHeader", "Status", "Stopped", "Store", "Verdict", "arm_folder",
    "is_looping", "locked", "most_unpacked", "now", "partial_name", "require_unused", "verdict_of",
    "write_file", "write_json",
]  # fmt: skip
