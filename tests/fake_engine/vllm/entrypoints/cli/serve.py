import json
from pathlib import Path
from types import SimpleNamespace

RECORDING = Path(__file__).parents[5] / "servers/paircard_servers/engines/vllm/recording.json"


class ServeSubcommand:
    """It has the flags of the recorded version."""

    def subparser_init(self, _subparsers):
        return SimpleNamespace(_option_string_actions=json.loads(RECORDING.read_bytes())["flags"])

    def validate(self, _args):
        pass
