"""What answers: vLLM and the simulator. Internal to paircard: nothing here is a stable interface."""

from paircard_servers.checkpoint import Checkpoint, Pin, model_identity, resolve, same_model
from paircard_servers.engines.counters import Snapshot, final_metrics, settings_in_metrics, snapshot
from paircard_servers.engines.gauges import ServerState, ServerWatch
from paircard_servers.engines.interface import Abilities, Config, Engine, Installation, Needs, Serving
from paircard_servers.engines.interface import SamplingSources, StartupFacts
from paircard_servers.engines.known import LAUNCHED, count_tokens, effective_config, engine_version, recognise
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
from paircard_servers.vocabulary import Vocabulary, read_vocabulary, same_opaque_tokenizer

__all__ = [
    "LAUNCHED", "Abilities", "Behaviour", "Checkpoint", "Command", "Config", "Engine", "Exchange", "Gpu",
    "GpuUse", "GpuWatch", "Hardware", "Installation", "Metronome", "Needs", "Pace", "Pin", "SamplingSources",
    "ServerProcess", "ServerState", "ServerWatch", "Serving", "SimulatedEngine", "Simulator", "Snapshot",
    "StartupFacts", "Truth", "Vocabulary", "count_tokens", "effective_config", "engine_version",
    "final_metrics", "free_host_gib", "gpu_processes", "listen", "local_hardware", "metronome",
    "minimal_exchanges", "model_identity", "own_servers", "read_vocabulary", "recognise", "resolve",
    "same_model", "same_opaque_tokenizer", "scrub", "scrub_arguments", "settings_in_metrics", "snapshot",
    "visible_gpus", "wait_until_released",
]  # fmt: skip
