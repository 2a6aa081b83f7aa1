"""SGLang's command line as `init` meets it: its programs, its file of settings, and its speculation."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.engines.command_line import CommandLine, Deployment, StatedFlag, adapters_loaded_later
from paircard_servers.engines.server_flags import only_value
from paircard_servers.engines.sglang import flags
from paircard_servers.engines.sglang.speculation import SPELT_OTHERWISE, draft_length_in, method_of
from paircard_servers.speculation import DRAFT_LENGTH
from paircard_servers.startup.reading import program_name
from paircard_servers.startup.settings_file import setting_words

_SERVER_MODULE = "sglang.launch_server"
_PROGRAM_WITH_SERVE = re.compile(r"sglang(@[\w.+]+)?")
# What a server has whose command does not say. A plan's own default is a chain.
_NGRAM_DEFAULTS = {"num_draft_tokens": 12, "ngram_max_bfs_breadth": 10}
_TEXT_KEYS = ("algorithm", "draft_model_path", "draft_model_revision")


class SglangCommandLine(CommandLine):
    command = "sglang serve"
    model_flags = ("--model-path",)
    # `sglang serve` itself takes --model-type.
    refused = flags.REFUSED | {("--model-type",): "a plan serves a language model. Remove it"}
    refused_switches = ("--enable-ssl-refresh", "--delete-ckpt-after-loading")
    kept_variables = re.compile(r"(SGLANG|SGL|NCCL|PYTORCH|TORCH|OMP)_(?!HOST_IP$|PORT$|LOGGING_)\w+")
    first_try = {"method": "ngram", DRAFT_LENGTH: 4}

    flag_of_several_machines = staticmethod(flags.flag_of_several_machines)

    def arguments_start(self, words: Sequence[str]) -> int | None:
        for index, name in enumerate(map(program_name, words)):
            if name == _SERVER_MODULE:
                return index + 1
            if _PROGRAM_WITH_SERVE.fullmatch(name) and list(words[index + 1 : index + 2]) == ["serve"]:
                return index + 2
        return None

    def full_name(self, flag: str) -> str:
        return flags.full_name(flag)

    def settings_flags(self, settings: Mapping[str, Any], notes: list[str]) -> list[StatedFlag]:
        return [
            StatedFlag(f"--{key}", [] if value is True else setting_words(key, value))
            for key, value in settings.items()
            if value is not False and value not in (None, [])
        ]

    def sets_speculation(self, name: str) -> bool:
        return name.startswith(flags.SPECULATION_PREFIX)

    def speculation(self, stated: Sequence[StatedFlag]) -> dict[str, Any]:
        settings = dict(map(_setting, stated))
        if "algorithm" not in settings:  # Without it the others do nothing.
            return {}
        method = method_of(settings["algorithm"], has_own_draft="draft_model_path" in settings)
        if method == "none":
            return {}
        if method == "ngram":
            settings = _NGRAM_DEFAULTS | settings
            settings.pop("eagle_topk", None)  # SGLang puts the breadth in its place.
        common = {
            "method": method,
            "model": None if method == "ngram" else settings.get("draft_model_path"),
            "revision": settings.get("draft_model_revision"),
            DRAFT_LENGTH: draft_length_in(method, settings),
        }
        if settings.get("eagle_topk", 1) == 1:
            settings.pop("eagle_topk", None)
            settings.pop("num_draft_tokens", None)
        further = {key: value for key, value in settings.items() if key not in SPELT_OTHERWISE}
        return {key: value for key, value in common.items() if value is not None} | further

    def completed(self, deployment: Deployment, base: Path) -> Deployment:
        speculation = deployment.speculation
        if speculation.get("method") == "eagle" and speculation["model"] == deployment.model:
            speculation["method"] = "mtp"
            del speculation["model"]
        if adapters := flags.lora_adapters(deployment.args):
            deployment.notes.append(
                f"It serves the LoRA adapters {', '.join(adapters)}. Give each [[workload]] "
                f'model = "ADAPTER" with one of them, or model = "{deployment.model}" for the base model.'
            )
        elif flags.option(deployment.args, "--enable-lora") is not None:
            deployment.notes.append(adapters_loaded_later("--lora-paths"))
        return deployment


def _setting(flag: StatedFlag) -> tuple[str, Any]:
    """The flag's name without its prefix, and its value."""
    key = flags.full_name(flag.name).removeprefix(flags.SPECULATION_PREFIX).replace("-", "_")
    if not flag.values and key not in _TEXT_KEYS:
        return key, True
    text = only_value(flag)
    if key not in _TEXT_KEYS and re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d{1,17})?", text):
        return key, json.loads(text)
    if key in ("num_steps", "eagle_topk", "num_draft_tokens"):
        raise InputError(f"{flag.name} takes a whole number. Correct it.")
    return key, text
