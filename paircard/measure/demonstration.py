"""`demo`: the real protocol, attached to two simulators."""

import tempfile
from pathlib import Path

from paircard.evidence import require_unused
from paircard.measure.pair import run_pair
from paircard.progress import Progress
from paircard.result import Analysis
from paircard_servers import own_servers

# The draft pays on prompts with something to copy, and does not on open ones.
_ARMS = {
    "baseline": "",
    "candidate": "--draft-tokens 3 --draft-cost 0.3 --acceptance 0.95 --open-acceptance 0.25",
}
_PLAN = Path(__file__).with_name("demo.toml")


def demo(out: Path, progress: Progress) -> Analysis:
    require_unused(out)
    modules = {arm: ["paircard.cli", "simulate", *flags.split()] for arm, flags in _ARMS.items()}
    with tempfile.TemporaryDirectory() as scratch, own_servers(modules) as servers:
        plan = Path(scratch, "plan.toml")
        urls = {arm: server.endpoint.url for arm, server in servers.items()}
        plan.write_text(_PLAN.read_text().format_map(urls))
        return run_pair(plan, out, progress)
