"""What answers, but for its engine: processes, GPUs, checkpoints and the simulator.

It is internal to paircard: nothing here is a stable interface.
"""

from paircard_servers.checkpoint import Checkpoint, Pin, model_identity, resolve, same_model
from paircard_servers.default_engine import DEFAULT_ENGINE
from paircard_servers.facts import SCHEDULE_PLACEHOLDER, Config, EngineFacts, ServerState, SettingRules
from paircard_servers.facts import IGNORED_SAMPLING, Snapshot, StartupFacts
from paircard_servers.gpu import Gpu, GpuUse, GpuWatch, Hardware, gpu_processes, local_hardware, visible_gpus
from paircard_servers.gpu import wait_until_released
from paircard_servers.host import free_host_gib
from paircard_servers.minimal import Exchange, minimal_exchanges
from paircard_servers.process import Command, ServerProcess
from paircard_servers.scrubbing import scrub, scrub_arguments
from paircard_servers.simulated.http_server import listen
from paircard_servers.simulated.metronome import Pace, Truth
from paircard_servers.simulated.model import Behaviour, SimulatedEngine
from paircard_servers.simulated.own import Metronome, metronome, own_servers
from paircard_servers.simulated.simulator import Simulator
from paircard_servers.speculation import (
    DRAFT_LENGTH,
    LOOKUP_METHODS,
    SCHEDULE,
    Speculation,
    draft_length,
    without_lengths,
)
from paircard_servers.vocabulary import Vocabulary, read_vocabulary, same_opaque_tokenizer

__all__ = [
    "DEFAULT_ENGINE",
    "DRAFT_LENGTH",
    "IGNORED_SAMPLING",
    "LOOKUP_METHODS",
    "SCHEDULE",
    "SCHEDULE_PLACEHOLDER",
    "Behaviour",
    "Checkpoint",
    "Command",
    "Config",
    "EngineFacts",
    "Exchange",
    "Gpu",
    "GpuUse",
    "GpuWatch",
    "Hardware",
    "Metronome",
    "Pace",
    "Pin",
    "ServerProcess",
    "ServerState",
    "SettingRules",
    "SimulatedEngine",
    "Simulator",
    "Snapshot",
    "Speculation",
    "StartupFacts",
    "Truth",
    "Vocabulary",
    "draft_length",
    "free_host_gib",
    "gpu_processes",
    "listen",
    "local_hardware",
    "metronome",
    "minimal_exchanges",
    "model_identity",
    "own_servers",
    "read_vocabulary",
    "resolve",
    "same_model",
    "same_opaque_tokenizer",
    "scrub",
    "scrub_arguments",
    "visible_gpus",
    "wait_until_released",
    "without_lengths",
]  # fmt: skip
