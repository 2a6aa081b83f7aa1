"""Reading a journal's entries, and the files that an arm saved when it was ready."""

from typing import Any

from paircard.evidence.files import Files, arm_folder
from paircard.evidence.header import RunHeader
from paircard.evidence.types import ArmLaunch, ConfigFile, JournalEntry, MinimalFile, Ready
from paircard.evidence.upgrades import format_1_engine, upgraded_journal_line


def journal_entry(files: Files, line: bytes, where: str) -> JournalEntry:
    """`where` names the line, for the message if it is damaged."""
    kind: Any = JournalEntry
    entry: JournalEntry = files.decode(upgraded_journal_line(line), kind, where)
    return entry


def arm_launch(files: Files, header: RunHeader, ready: Ready) -> ArmLaunch:
    folder = arm_folder(ready.arm, ready.launch)
    saved = files.json(f"{folder}/config.json", ConfigFile)
    exchanges = files.json(f"{folder}/minimal.json", MinimalFile).exchanges
    engine = saved.engine
    if engine is None:
        engine = format_1_engine(
            ready.engine_version, saved.config, header.study.arms[ready.arm], header.pins
        )
    return ArmLaunch(ready, saved.config, exchanges, engine)
