"""vLLM's command line as `init` meets it: its programs and images, its file of settings, its speculation."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_servers.engines.command_line import CommandLine, Deployment, StatedFlag, adapters_loaded_later
from paircard_servers.engines.server_flags import only_value
from paircard_servers.engines.vllm.charts.kserve import huggingface_command, kserve_services
from paircard_servers.engines.vllm.charts.llm_d import llm_d_services
from paircard_servers.engines.vllm.charts.production_stack import stack_services
from paircard_servers.engines.vllm.flags import (
    REFUSED,
    SPECULATION_FLAGS,
    flag_name,
    flag_of_several_machines,
    full_name,
    lora_adapters,
    option,
)
from paircard_servers.engines.vllm.implied_speculation import NGRAM_AS_MODEL, with_implied_speculation
from paircard_servers.engines.vllm.profile import recorded_profile
from paircard_servers.startup.container import DeclaredService
from paircard_servers.startup.documents import YamlValue
from paircard_servers.startup.kubernetes import Cluster
from paircard_servers.startup.reading import program_name, without_marks
from paircard_servers.startup.settings_file import setting_words

_SERVER_MODULE = "vllm.entrypoints.openai.api_server"
_PROGRAM_WITH_SERVE = re.compile(r"vllm(@[\w.+]+)?|vllm\.entrypoints\.cli\.main")
_LONG_NAMES = {
    "-q": "--quantization",
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-dcp": "--decode-context-parallel-size",
    "-pcp": "--prefill-context-parallel-size",
    "-dpl": "--data-parallel-size-local",
    "-dpb": "--data-parallel-backend",
    "-ep": "--enable-expert-parallel",
    "-sc": "--speculative-config",
    "-cc": "--compilation-config",
    "-ac": "--attention-config",
    "-asc": "--api-server-count",
}
_SERVER_IMAGE = re.compile(r"(?i)vllm|llm-d-(cuda|rocm|xpu|hpu|cpu|aws)")
# Images that stand beside a server often have its name in theirs.
_COMPANION_IMAGE = re.compile(r"router|proxy|gateway|exporter|sidecar|operator|bench|dashboard|webui|\bui\b")
# No other server has these flags, so they tell what an image of any name starts.
_TELLING_FLAGS = ("--max-model-len", "--gpu-memory-utilization", "--max-num-seqs", "--tensor-parallel-size")
# The key by which each chart's values are known, and their reader.
_CHARTS = {"servingEngineSpec": stack_services, "modelArtifacts": llm_d_services}


class VllmCommandLine(CommandLine):
    command = "vllm serve"
    model_flags = ("--model",)
    refused = {**REFUSED, ("--kv-events-config",): "only a router listens to it, and it opens a port"}
    refused_switches = ("--disable-log-stats",)
    kept_variables = re.compile(
        r"(VLLM|NCCL|PYTORCH|TORCH|OMP)_(?!HOST_IP$|PORT$|CONFIGURE_LOGGING$|LOGGING_)\w+"
    )
    first_try = {
        "method": "ngram",
        "num_speculative_tokens": 4,
        "prompt_lookup_min": 2,
        "prompt_lookup_max": 4,
    }

    flag_of_several_machines = staticmethod(flag_of_several_machines)

    def arguments_start(self, words: Sequence[str]) -> int | None:
        for index, name in enumerate(map(program_name, words)):
            if name == _SERVER_MODULE:
                return index + 1
            if _PROGRAM_WITH_SERVE.fullmatch(name) and list(words[index + 1 : index + 2]) == ["serve"]:
                return index + 2
        return None

    def image_command(self, image: str, words: Sequence[str], notes: list[str]) -> list[str] | None:
        if "huggingfaceserver" in image:
            return huggingface_command(words, notes)
        if not words or _COMPANION_IMAGE.search(program_name(image).partition(":")[0]):
            return None
        arguments = words[1:] if words[0] == "serve" else words
        if not _SERVER_IMAGE.search(image):
            begins_with_flags = any(word.startswith("-") for word in arguments[:2])
            if not begins_with_flags or option(arguments, *_TELLING_FLAGS) is None:
                return None
            notes.append(f"Took the image {without_marks(image)} to start vLLM, by its flags. Check that.")
        names_a_model = option(arguments, "--model", "--config") or not "".join(arguments[:1]).startswith("-")
        return ["vllm", "serve", *arguments] if names_a_model or "vllm-openai" in image else None

    def full_name(self, flag: str) -> str:
        name = full_name(flag)
        return _LONG_NAMES.get(name, name)

    def settings_flags(self, settings: Mapping[str, Any], notes: list[str]) -> list[StatedFlag]:
        if key := next((key for key, value in settings.items() if _is_of_another_program(key, value)), None):
            raise InputError(
                f"it has a table under `{key}`, which is no flag of vLLM's. If these are the values of a "
                "chart, give what `helm template` prints."
            )
        return list(filter(None, (_as_flag(key, value, notes) for key, value in settings.items())))

    def sets_speculation(self, name: str) -> bool:
        return name == "--speculative-config" or name in SPECULATION_FLAGS

    def speculation(self, flags: Sequence[StatedFlag]) -> dict[str, Any]:
        """As in vLLM, dotted flags together replace the JSON, and the separate flags add to it."""
        from_json: dict[str, Any] = {}
        from_dotted_flags: dict[str, Any] = {}
        from_separate_flags: dict[str, Any] = {}
        for flag in flags:
            value = _json_or_text(only_value(flag))
            if key := SPECULATION_FLAGS.get(full_name(flag.name)):
                from_separate_flags[key] = value
            elif "." in flag.name:
                _set_nested(from_dotted_flags, flag.name.split(".")[1:], value)
            elif isinstance(value, dict):
                from_json = value
            else:
                raise InputError(f"{flag.name} is not a JSON object. Check the quotes around it.")
        table = (from_dotted_flags or from_json) | from_separate_flags
        draft_tokens = table.get("num_speculative_tokens")
        if isinstance(draft_tokens, str):  # vLLM takes the number in quotes too.
            table["num_speculative_tokens"] = _json_or_text(draft_tokens)
        return {key.replace("-", "_"): value for key, value in table.items() if value is not None}

    def completed(self, deployment: Deployment, base: Path) -> Deployment:
        deployment = with_implied_speculation(deployment, base)
        if deployment.speculation.get("model") in NGRAM_AS_MODEL:
            del deployment.speculation["model"]
        if adapters := lora_adapters(deployment.args):
            deployment.notes.append(
                f"It serves the LoRA adapters {', '.join(adapters)}. Give each [[workload]] "
                f'model = "ADAPTER" with one of them, or model = "{deployment.model}" for the base model.'
            )
        elif option(deployment.args, "--enable-lora") is not None:
            deployment.notes.append(adapters_loaded_later("--lora-modules"))
        if re.search(
            r"Nixl|Mooncake|P2p|kv_producer|kv_consumer",
            option(deployment.args, "--kv-transfer-config") or "",
        ):
            deployment.notes.append(
                "Its --kv-transfer-config passes the KV cache between servers, and the plan launches "
                "this one alone. To judge a service that splits prefill and decode, attach to it."
            )
        return deployment

    def chart_services(self, document: YamlValue, cluster: Cluster) -> Iterator[DeclaredService] | None:
        if (services := kserve_services(document, cluster)) is not None:
            return services
        # The values may stand under a parent chart's key, or in an object of Flux or Argo CD.
        if document["kind"].text() in ("", "HelmRelease", "Application"):
            for key, read_values in _CHARTS.items():
                for values in document.tables_with(key):
                    return read_values(values, cluster)
        return None


def _is_of_another_program(key: str, value: Any) -> bool:
    """Other programs' files have tables under keys that are no flags."""
    has_table = any(isinstance(member, dict) for member in (value if isinstance(value, list) else [value]))
    is_flag = flag_name(f"--{key}") in recorded_profile().flags or re.search(
        r"[-_](config|kwargs|scaling)$", key
    )
    return has_table and not is_flag


def _as_flag(key: str, value: Any, notes: list[str]) -> StatedFlag | None:
    """The flag that vLLM makes of a setting, if it makes one."""
    if value is True:
        return StatedFlag(f"--{key}", [])
    if value is False:  # Only some flags have a negation, which vLLM looks for as the key is spelt.
        if f"--no-{key}" in recorded_profile().flags:
            return StatedFlag(f"--no-{key}", [])
        if flag_name(f"--no-{key}") in recorded_profile().flags:
            notes.append(f"Left out `{key}: false`: vLLM ignores it too, unless the key has dashes.")
        return None
    return None if value in (None, []) else StatedFlag(f"--{key}", setting_words(key, value))


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _set_nested(table: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        if not isinstance(table.get(key), dict):
            table[key] = {}
        table = table[key]
    table[keys[-1]] = value
