import json
import os
from pathlib import Path
from types import SimpleNamespace

RECORDING = Path(__file__).parents[5] / "servers/paircard_servers/engines/vllm/recording.json"


class ServeSubcommand:
    """It has the recorded version's flags. Like 0.26.0 it lacks one, unless FAKE_PROBE=all_flags."""

    def subparser_init(self, _subparsers):
        flags = json.loads(RECORDING.read_bytes())["flags"]
        if os.environ.get("FAKE_PROBE") != "all_flags":
            flags.remove("--per-request-spec-decode-metrics")
        return SimpleNamespace(_option_string_actions=flags)

    def validate(self, _args):
        pass
