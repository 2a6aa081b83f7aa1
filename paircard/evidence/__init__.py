"""What a result folder holds before any judgement, and which of its requests count."""

from paircard.evidence.finding import Finding, Status, Verdict, finding_of, verdict_of
from paircard.evidence.folder import CARD, CONFIRM, HEADER, MANIFEST, PLAN, RENDERED, SEARCH, SUMMARY
from paircard.evidence.folder import DamagedError, Folder, arm_folder, most_unpacked
from paircard.evidence.header import FORMAT, BenchSetup, Declared, RunHeader
from paircard.evidence.private import WITHHELD
from paircard.evidence.replies import ends_in_loop, ran_past_stop
from paircard.evidence.store import Store, locked, partial_name, require_unused, write_file, write_json
from paircard.evidence.types import Arm, ConfigFile, CountedLoad, Evidence, MinimalFile, Outcome, Phase, Place
from paircard.evidence.types import Played, Ready, RoundDone, Stopped, TokensCounted

__all__ = [
    "CARD", "CONFIRM", "FORMAT", "HEADER", "MANIFEST", "PLAN", "RENDERED", "SEARCH", "SUMMARY", "WITHHELD",
    "Arm", "BenchSetup", "ConfigFile", "CountedLoad", "DamagedError", "Declared", "Evidence", "Finding",
    "Folder", "MinimalFile", "Outcome", "Phase", "Place", "Played", "Ready", "RoundDone", "RunHeader",
    "Status", "Stopped", "Store", "TokensCounted", "Verdict", "arm_folder", "ends_in_loop", "finding_of",
    "locked", "most_unpacked", "partial_name", "ran_past_stop", "require_unused", "verdict_of", "write_file",
    "write_json",
]  # fmt: skip
