"""What answers: vLLM and the simulator. Internal to paircard: nothing here is a stable interface."""

from paircard_servers.checkpoint import Checkpoint, Pin, resolve
from paircard_servers.engines.counters import Snapshot, metrics_text, snapshot
from paircard_servers.engines.llama import ENGINE
from paircard_servers.engines.vllm.config import Config, effective_config, engine_version, model_identity
from paircard_servers.engines.vllm.installation import (
    LOSSY_SAMPLERS,
    Installation,
    find_installation,
    flag_name,
    gpus_needed,
    number,
    option,
)
from paircard_servers.engines.vllm.log import StartupFacts, compilations, startup_facts
from paircard_servers.engines.vllm.schema import Schema, recorded_schemas
from paircard_servers.gpu import (
    Gpu,
    GpuUse,
    GpuWatch,
    Hardware,
    gpu_processes,
    local_hardware,
    visible_gpus,
    wait_until_released,
)
from paircard_servers.minimal import Exchange, minimal_exchanges
from paircard_servers.process import Command, ServerProcess
from paircard_servers.scrubbing import names_a_secret, scrub
from paircard_servers.simulated.http_server import listen
from paircard_servers.simulated.metronome import Pace, Truth
from paircard_servers.simulated.model import Behaviour, SimulatedEngine
from paircard_servers.simulated.own import Metronome, metronome, own_servers
from paircard_servers.simulated.simulator import Simulator
from paircard_servers.vocabulary import Vocabulary, read_vocabulary, same_opaque_tokenizer

__all__ = [
    "ENGINE", "LOSSY_SAMPLERS", "Behaviour", "Checkpoint", "Command", "Config", "Exchange", "Gpu", "GpuUse",
    "GpuWatch", "Hardware", "Installation", "Metronome", "Pace", "Pin", "Schema", "ServerProcess",
    "SimulatedEngine", "Simulator", "Snapshot", "StartupFacts", "Truth", "Vocabulary", "compilations",
    "effective_config", "engine_version", "find_installation", "flag_name", "gpu_processes", "gpus_needed",
    "listen", "local_hardware", "metrics_text", "metronome", "minimal_exchanges", "model_identity",
    "names_a_secret", "number", "option", "own_servers", "read_vocabulary", "recorded_schemas", "resolve",
    "same_opaque_tokenizer", "scrub", "snapshot", "startup_facts", "visible_gpus", "wait_until_released",
]  # fmt: skip
