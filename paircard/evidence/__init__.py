"""What a result folder holds before any judgement, and which of its requests count."""

from paircard.evidence.finding import REASONS, WORTH_KNOWING, Facts, Finding, Status, Verdict, Wording
from paircard.evidence.finding import verdict_of, verdict_of_statuses
from paircard.evidence.files import CARD, CONFIRM, HEADER, MANIFEST, PLAN, RENDERED, SEARCH, SUMMARY
from paircard.evidence.files import JOURNALS, RECORDS, REQUESTS, DamagedError, most_unpacked
from paircard.evidence.folder import Folder
from paircard.evidence.header import BenchFacts, Declared, RunHeader
from paircard.evidence.selections import grouped, joined, ordered, succeeded, where
from paircard.evidence.bulky import bytes_on_disk
from paircard.evidence.pins import joined_pins, pins_of_arm
from paircard.evidence.private import WITHHELD, Mask
from paircard.evidence.public import PublicView
from paircard.evidence.replies import PARTS, defect_of, ends_in_loop, ran_past_stop, reply_parts, shows_marker
from paircard.evidence.scores import AnswerScore, Passage, ScoredPair, Unscored
from paircard.evidence.store import Store
from paircard.evidence.writing import (
    close_to_others,
    json_file,
    require_apart,
    write_folder,
    locked,
    staged,
    partial_name,
    require_unused,
    write_file,
    write_json,
)
from paircard.evidence.types import (
    Accident,
    ArmLaunch,
    ConfigFile,
    CountedLoad,
    Evidence,
    MinimalFile,
    MoreRounds,
)
from paircard.evidence.types import Outcome, Phase, Place, Played, Ready, Rejudged, RoundDone, SetAside
from paircard.evidence.types import CannotScore, Scored, Stopped, SweepRose, TokensCounted
from paircard.evidence.upgrades import upgraded_card, upgraded_summary, upgraded_tuning
from paircard.evidence.upgrades import upgraded_request
from paircard.evidence.versions import FORMAT, LAST_RELEASES, METHOD

__all__ = [
    "CARD", "CONFIRM", "FORMAT", "HEADER", "JOURNALS", "LAST_RELEASES", "MANIFEST", "METHOD", "PARTS", "PLAN",
    "REASONS", "RECORDS", "RENDERED", "REQUESTS", "SEARCH", "SUMMARY", "WITHHELD", "WORTH_KNOWING",
    "Accident", "AnswerScore", "ArmLaunch", "BenchFacts", "CannotScore", "ConfigFile", "CountedLoad",
    "DamagedError", "Declared", "Evidence", "Facts", "Finding", "Folder", "Mask", "MinimalFile", "MoreRounds",
    "Outcome", "Passage", "Phase", "Place", "Played", "PublicView", "Ready", "Rejudged", "RoundDone",
    "RunHeader", "Scored", "ScoredPair", "SetAside", "Status", "Stopped", "Store", "SweepRose",
    "TokensCounted", "Unscored", "Verdict", "Wording", "bytes_on_disk", "close_to_others",
    "defect_of", "ends_in_loop", "grouped", "joined", "joined_pins", "json_file", "locked", "most_unpacked",
    "ordered", "partial_name", "pins_of_arm", "ran_past_stop", "reply_parts", "require_apart",
    "require_unused", "shows_marker", "staged", "succeeded", "upgraded_card", "upgraded_request",
    "upgraded_summary", "upgraded_tuning", "verdict_of", "verdict_of_statuses", "where", "write_file",
    "write_folder", "write_json",
]  # fmt: skip
