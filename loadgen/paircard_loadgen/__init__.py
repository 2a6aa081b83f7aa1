"""Sending and timing requests. Internal to paircard: nothing here is a stable interface."""

from paircard_loadgen.apis import CODECS, Api
from paircard_loadgen.apis.codec import Codec, ErrorEvent
from paircard_loadgen.body import check_fields, joined_fields
from paircard_loadgen.capabilities import Capabilities, ExtraFields
from paircard_loadgen.errors import (
    InputError,
    MeasureError,
    SettingError,
    nearest,
    unknown_choice,
    valid_instead,
)
from paircard_loadgen.handshake import ServedModel, negotiate, only_model, served_models
from paircard_loadgen.load import DEFAULT_TIMEOUT_S, Load, Sink, Timing, reserve_files
from paircard_loadgen.loop import run_async
from paircard_loadgen.playing.player import records_of
from paircard_loadgen.record import MOST_TOKEN_IDS, Record
from paircard_loadgen.request import NEUTRAL_SAMPLING, Request, Requests, Sampling
from paircard_loadgen.schedule import DEFAULT_BURSTINESS, Arrival, Arrivals, Recorded, Schedule, Slots
from paircard_loadgen.schedule import Turn, WorkerShare
from paircard_loadgen.secrecy import MOST_NESTING, secrets_in, without_secrets
from paircard_loadgen.secrecy.text import HIDDEN, names_a_secret, replace_secrets, secret_spans
from paircard_loadgen.sessions import Chain, Sessions
from paircard_loadgen.settings import Settings
from paircard_loadgen.signals import on_stop_signal, raise_if_stopped
from paircard_loadgen.spawn import own_module
from paircard_loadgen.steady import SHORT_LEAD_IN_SHARE, SteadyArrivals, SteadySlots
from paircard_loadgen.wire.access import Proxy, check_header
from paircard_loadgen.wire.endpoint import Endpoint
from paircard_loadgen.wire.intake import SO_TIMESTAMPNS, Reader
from paircard_loadgen.workers.fleet import Fleet, fleet
from paircard_loadgen.record import Defect, Flaw

__all__ = [
    "CODECS", "DEFAULT_BURSTINESS", "DEFAULT_TIMEOUT_S", "HIDDEN", "MOST_NESTING", "MOST_TOKEN_IDS",
    "NEUTRAL_SAMPLING", "SHORT_LEAD_IN_SHARE", "SO_TIMESTAMPNS", "Api", "Arrival", "Arrivals", "Capabilities",
    "Chain", "Codec", "Defect", "Endpoint", "ErrorEvent", "ExtraFields", "Flaw", "Fleet", "InputError",
    "Load", "MeasureError", "Proxy", "Reader", "Record", "Recorded", "Request", "Requests", "Sampling",
    "Schedule", "ServedModel", "Sessions", "SettingError", "Settings", "Sink", "Slots", "SteadyArrivals",
    "SteadySlots", "Timing", "Turn", "WorkerShare", "check_fields", "check_header", "fleet", "joined_fields",
    "names_a_secret", "nearest", "negotiate", "on_stop_signal", "only_model", "own_module",
    "raise_if_stopped", "records_of", "replace_secrets", "reserve_files", "run_async", "secret_spans",
    "secrets_in", "served_models", "unknown_choice", "valid_instead", "without_secrets",
]  # fmt: skip
