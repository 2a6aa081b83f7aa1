"""Flags and variables that may not stand in a plan's [engine], and what to write instead."""

import re

from paircard.plan.tables import EngineTable
from paircard_loadgen import InputError
from paircard_servers import flag_name, names_a_secret, option

# Separate flags of older and newer vLLM, and the [speculation] key that each stands for.
_SPECULATION_FLAGS = {
    "--speculative-model": "model",
    "--num-speculative-tokens": "num_speculative_tokens",
    "--speculative-draft-tensor-parallel-size": "draft_tensor_parallel_size",
    "-spec-draft-tp": "draft_tensor_parallel_size",
    "--speculative-model-quantization": "quantization",
    "--speculative-max-model-len": "max_model_len",
    "--speculative-disable-by-batch-size": "disable_by_batch_size",
    "--ngram-prompt-lookup-max": "prompt_lookup_max",
    "--ngram-prompt-lookup-min": "prompt_lookup_min",
    "--spec-method": "method",
    "--spec-model": "model",
    "--spec-tokens": "num_speculative_tokens",
}
_SAVED = "the plan is saved with the result"
_REFUSED = {
    ("--speculative-config", "-sc"): "it would reach the baseline too. Write its keys under [speculation]",
    ("--model", "--revision", "--served-model-name"): "[target] names the model. Remove it",
    ("--host", "--port", "--uds"): "servers get a free port on loopback. Remove it",
    ("--ssl-keyfile", "--ssl-certfile", "--api-key"): "launched servers listen on loopback only. Remove it",
    ("--hf-token",): f"{_SAVED}. Set HF_TOKEN in your shell",
    ("--disable-log-stats",): "it turns off the counters that prove speculation. Remove it",
    ("--config",): "the card could not show what the file holds. List its flags here",
    (
        "--use-v2-block-manager",
        "--speculative-disable-mqa-scorer",
        "--spec-decoding-acceptance-method",
        "--disable-logprobs-during-spec-decoding",
    ): "vLLM dropped it with its old engine. Remove it",
}


def check_engine(engine: EngineTable) -> None:
    flags = [flag_name(arg) for arg in engine.args]
    if old := [flag for flag in flags if flag in _SPECULATION_FLAGS]:
        modern = "\n".join(_modern_line(flag, option(engine.args, flag) or "") for flag in old)
        raise InputError(
            f"engine.args: speculation is not set by {', '.join(old)}. Remove that and write:\n"
            f"[speculation]\n{modern}"
        )
    for arg, flag in zip(engine.args, flags, strict=True):
        if re.match(r"--[\w-]+\s", arg):
            raise InputError(
                f'engine.args: {arg.split()[0]} and its value are one item. Write ["--flag", "value"].'
            )
        for names, reason in _REFUSED.items():
            if flag in names:
                raise InputError(f"engine.args: {flag} cannot be used: {reason}.")
    for name in engine.env:
        if names_a_secret(name):
            raise InputError(f"engine.env.{name} looks like a secret, and {_SAVED}. Set it in your shell.")
        if name == "CUDA_VISIBLE_DEVICES":
            raise InputError(
                f"engine.env.{name}: paircard shares out the GPUs it sees. Set it in your shell."
            )


def _modern_line(flag: str, value: str) -> str:
    key = _SPECULATION_FLAGS[flag]
    if value == "[ngram]":
        return 'method = "ngram"'
    line = f"{key} = {value}" if value.isdecimal() else f'{key} = "{value}"'
    return f'method = "draft_model"\n{line}' if flag == "--speculative-model" else line
