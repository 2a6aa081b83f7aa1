"""A flag for each setting that a real server showed, and the changes that SGLang makes under speculation."""

import argparse
import json

from sglang import captured
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

SHOWN = json.loads(captured("baseline.server_info.json"))
# The captured server was given these, or had resolved them.
_UNSET = ("max_running_requests", "max_total_tokens", "mem_fraction_static", "attention_backend")
_TYPES = {
    "speculative_num_steps": int,
    "speculative_eagle_topk": int,
    "speculative_num_draft_tokens": int,
}


class ServerArgs(argparse.Namespace):
    @staticmethod
    def add_cli_args(parser):
        for name, value in SHOWN.items():
            flag = "--" + name.replace("_", "-")
            if isinstance(value, bool):
                parser.add_argument(flag, action="store_true")
            elif not name.startswith("_"):
                kind = _TYPES.get(name, type(value) if isinstance(value, int | float) else str)
                parser.add_argument(flag, type=kind, default=None if name in _UNSET else value)

    def resolve_once(self):
        algorithm = self.speculative_algorithm
        if algorithm not in (None, "NEXTN", *SpeculativeAlgorithm.__members__):
            raise ValueError(f"Unknown speculative algorithm name: {algorithm}")
        if algorithm and self.max_running_requests is None:
            self.max_running_requests = 48
        if algorithm == "NGRAM":
            self.speculative_eagle_topk = self.speculative_ngram_max_bfs_breadth
            self.speculative_num_steps = self.speculative_num_draft_tokens // self.speculative_eagle_topk
        if self.speculative_use_rejection_sampling and algorithm == "STANDALONE":
            raise NotImplementedError("--speculative-use-rejection-sampling is only supported for EAGLE")
        is_tree = (self.speculative_eagle_topk or 1) > 1
        self.attention_backend = self.attention_backend or ("flashinfer" if is_tree else "fa3")
        self.mem_fraction_static = self.mem_fraction_static or (0.81 if algorithm else 0.83)


def prepare_server_args(argv):
    parser = argparse.ArgumentParser(prog="sglang serve")
    ServerArgs.add_cli_args(parser)
    args = parser.parse_args(argv, ServerArgs())
    args.launch_command = " ".join(argv)
    return args
