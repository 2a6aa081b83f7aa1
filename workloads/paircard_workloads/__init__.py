"""What is sent. Internal to paircard: nothing here is a stable interface."""

from paircard_workloads.builtin.dialogues import DIALOGUES
from paircard_workloads.builtin.sized import SHORTEST
from paircard_workloads.builtin.synthetic import WORKLOADS
from paircard_workloads.draws import Draw, Padding
from paircard_workloads.files.trace import Trace, read_trace
from paircard_workloads.filling import BuiltInFiller, Documents, FilledSource, Filler
from paircard_workloads.mixes import cycle_of
from paircard_workloads.prompts import DEFAULT_MAX_TOKENS, DRAWN_SPREAD, Mix, Origin, Prompts, name_of_file
from paircard_workloads.scripts import OngoingSessions, WholeSessions
from paircard_workloads.sources import FileSource, ProseSource, Source
from paircard_workloads.traces import TraceSource

__all__ = [
    "DEFAULT_MAX_TOKENS", "DIALOGUES", "DRAWN_SPREAD", "SHORTEST", "WORKLOADS", "BuiltInFiller", "Documents",
    "Draw", "FileSource", "FilledSource", "Filler", "Mix", "OngoingSessions", "Origin", "Padding", "Prompts",
    "ProseSource", "Source", "Trace", "TraceSource", "WholeSessions", "cycle_of", "name_of_file",
    "read_trace",
]  # fmt: skip
