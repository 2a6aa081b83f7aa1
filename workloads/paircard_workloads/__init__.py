"""What is sent. Internal to paircard: nothing here is a stable interface."""

from paircard_workloads.builtin.dialogues import DIALOGUES
from paircard_workloads.builtin.sized import MIN_PROMPT_TOKENS
from paircard_workloads.builtin.synthetic import WORKLOADS
from paircard_workloads.draws import Draw, Padding
from paircard_workloads.files.logs.mapping import MAPPED_FIELDS
from paircard_workloads.files.logs.reading import LogFile
from paircard_workloads.files.trace import Trace, read_trace
from paircard_workloads.filling import BuiltInFiller, Documents, FilledSource, Filler
from paircard_workloads.hub import is_on_hub, local_path, pinned
from paircard_workloads.images import SAVED_IMAGES, PromptSize, SeededImages, image_bytes, image_urls
from paircard_workloads.images import saved_image_url, with_image_urls
from paircard_workloads.mixes import weighted_cycle
from paircard_workloads.prompts import DEFAULT_MAX_TOKENS, DRAWN_SPREAD, Mix, Origin, Prompts, name_of_file
from paircard_workloads.replays import LogSource, Replay, RequestLog, Stretches
from paircard_workloads.scripts import OngoingSessions, WholeSessions
from paircard_workloads.sources import FileSource, ProseSource, Source
from paircard_workloads.traces import TraceSource

__all__ = [
    "DEFAULT_MAX_TOKENS",
    "DIALOGUES",
    "DRAWN_SPREAD",
    "MAPPED_FIELDS",
    "MIN_PROMPT_TOKENS",
    "SAVED_IMAGES",
    "WORKLOADS",
    "BuiltInFiller",
    "Documents",
    "Draw",
    "FileSource",
    "FilledSource",
    "Filler",
    "LogFile",
    "LogSource",
    "Mix",
    "OngoingSessions",
    "Origin",
    "Padding",
    "PromptSize",
    "Prompts",
    "ProseSource",
    "Replay",
    "RequestLog",
    "SeededImages",
    "Source",
    "Stretches",
    "Trace",
    "TraceSource",
    "WholeSessions",
    "image_bytes",
    "image_urls",
    "is_on_hub",
    "local_path",
    "name_of_file",
    "pinned",
    "read_trace",
    "saved_image_url",
    "weighted_cycle",
    "with_image_urls",
]  # fmt: skip
