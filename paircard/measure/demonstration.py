"""`demo`: the real protocol, attached to two simulators."""

import tempfile
from pathlib import Path

from paircard.evidence import require_unused
from paircard.measure.pair import run_pair
from paircard.report import Progress
from paircard.result import Analysis
from paircard_servers import own_servers

# The draft pays on prompts with something to copy, and does not on open ones.
_ARMS = {
    "baseline": "",
    "candidate": "--draft-tokens 3 --draft-cost 0.3 --acceptance 0.95 --open-acceptance 0.25",
}
_PLAN = """\
# SIMULATED: both servers were paircard's simulator.
[target]
model = "simulated"

[speculation]
method = "draft_model"
model = "simulated-draft"
num_speculative_tokens = 3

[baseline]
url = "{baseline}"

[candidate]
url = "{candidate}"

[load]
concurrency = [1, 8]
rounds = 6
max_rounds = 8

[[workload]]
name = "short"
max_tokens = 20
requests = [2, 16]

[[workload]]
name = "long"
max_tokens = 24
requests = [4, 8]
"""


def demo(out: Path, progress: Progress) -> Analysis:
    require_unused(out)
    modules = {arm: ["paircard.cli", "simulate", *flags.split()] for arm, flags in _ARMS.items()}
    with tempfile.TemporaryDirectory() as scratch, own_servers(modules) as servers:
        plan = Path(scratch, "plan.toml")
        plan.write_text(_PLAN.format_map({arm: server.endpoint.url for arm, server in servers.items()}))
        return run_pair(plan, out, progress)
