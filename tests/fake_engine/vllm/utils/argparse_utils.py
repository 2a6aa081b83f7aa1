import json
from types import SimpleNamespace


class FlexibleArgumentParser:
    """It takes any words, and reads only the model and the speculation."""

    def add_subparsers(self, dest):
        return None

    def parse_args(self, words):
        speculation = json.loads(words[-1]) if words[-2] == "--speculative-config" else None
        return SimpleNamespace(model_tag=words[1], speculation=speculation)
