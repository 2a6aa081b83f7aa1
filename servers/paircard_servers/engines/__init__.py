"""All that paircard knows about particular inference engines. No code elsewhere asks which one it meets.

Only code that checks, starts or loads a server imports this package. A result saves the facts that it needs.
"""

from paircard_servers.engines.command_line import Deployment, SecretNames, ServiceChoice
from paircard_servers.engines.counters import final_metrics, settings_in_metrics, snapshot
from paircard_servers.engines.gauges import ServerWatch
from paircard_servers.engines.interface import Abilities, Engine, Installation, LaunchableEngine, Needs
from paircard_servers.engines.interface import SamplingSources, Serving
from paircard_servers.engines.known import Identity, count_tokens, engine_named, identify, known_extra_fields
from paircard_servers.engines.known import read_deployment
from paircard_servers.engines.known import adapter_model
from paircard_servers.engines.scoring import ScoredToken, Scorer

__all__ = [
    "Abilities",
    "Deployment",
    "Engine",
    "Identity",
    "Installation",
    "LaunchableEngine",
    "Needs",
    "SamplingSources",
    "ScoredToken",
    "Scorer",
    "SecretNames",
    "ServerWatch",
    "ServiceChoice",
    "Serving",
    "adapter_model",
    "count_tokens",
    "engine_named",
    "final_metrics",
    "identify",
    "known_extra_fields",
    "read_deployment",
    "settings_in_metrics",
    "snapshot",
]  # fmt: skip
