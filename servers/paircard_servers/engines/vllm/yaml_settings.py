"""vLLM's YAML file of settings, as flags."""

import json
import re
from typing import Any, NamedTuple

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.engines.vllm.flags import flag_name
from paircard_servers.engines.vllm.profile import recorded_profile

# These limit the file with its aliases written out. A few hundred bytes of aliases can stand for gigabytes.
_MOST_VALUES = 20_000
_MOST_CHARACTERS = 1 << 20
_TOO_DEEP = f"it is nested more than {MOST_NESTING} deep, or an alias refers to itself. Flatten it."
_OTHER_YAML = (
    "this YAML is not vLLM's own file of flags, and Kubernetes, Helm and Compose files are not read. "
    "Write the container's variables and command as one line, `NAME=value vllm serve MODEL FLAGS`, "
    "and give that."
)


class Flag(NamedTuple):
    """A flag, spelt as it was written, and its values."""

    name: str
    values: list[str]


def yaml_flags(text: str, notes: list[str]) -> list[Flag] | None:
    """The flags that the YAML sets, or None if the text is no YAML table and so may be a script."""
    import yaml

    try:
        for node in yaml.compose_all(text, yaml.SafeLoader):
            _check_size(node)
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # A bad tag, such as `!!int x`, raises one of the last three.
        _refuse_if_meant_as_yaml(text, error)
        return None
    if not documents or not all(map(_is_table_of_names, documents)):
        return None
    settings = {str(key): value for key, value in documents[0].items()}
    if len(documents) > 1 or any(_is_of_another_program(key, value) for key, value in settings.items()):
        raise InputError(_OTHER_YAML)
    flags = [_as_flag(key, value, notes) for key, value in settings.items()]
    return [flag for flag in flags if flag is not None]


def _refuse_if_meant_as_yaml(text: str, error: Exception) -> None:
    if text.startswith("#!"):
        return
    if re.search(r"(?m)^(apiVersion|services):", text):
        raise InputError(_OTHER_YAML) from None
    if re.search("(?m)^model:", text):
        # The parser's own message may quote a secret, so only its line is given.
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}" if mark else "it"
        raise InputError(f"{place} is not valid YAML. Correct it.") from None


def _check_size(root: Any) -> None:
    """Walks the nodes as loading would, following each alias, and stops at the first limit."""
    nodes_and_depths = [(root, 0)]
    characters = 0
    for node, depth in nodes_and_depths:
        if isinstance(node.value, str):
            characters += len(node.value)
        else:
            members = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value
            nodes_and_depths += ((member, depth + 1) for member in members)
        if depth > MOST_NESTING:
            raise InputError(_TOO_DEEP)
        if len(nodes_and_depths) > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise InputError(
                f"with its aliases written out, it has over {_MOST_VALUES:,} values or 1 MiB. Shorten it."
            )


def _is_table_of_names(document: Any) -> bool:
    return isinstance(document, dict) and all(re.fullmatch(r"[\w.+-]+", str(key)) for key in document)


def _is_of_another_program(key: str, value: Any) -> bool:
    """Other programs' files have tables under keys that are no flags."""
    has_table = any(isinstance(member, dict) for member in (value if isinstance(value, list) else [value]))
    is_flag = flag_name(f"--{key}") in recorded_profile().flags or re.search(
        r"[-_](config|kwargs|scaling)$", key
    )
    return key == "apiVersion" or (has_table and (key == "model" or not is_flag))


def _as_flag(key: str, value: Any, notes: list[str]) -> Flag | None:
    """The flag that vLLM makes of a setting, if it makes one."""
    if value is True:
        return Flag(f"--{key}", [])
    if value is False:  # Only some flags have a negation, which vLLM looks for as the key is spelt.
        if f"--no-{key}" in recorded_profile().flags:
            return Flag(f"--no-{key}", [])
        if flag_name(f"--no-{key}") in recorded_profile().flags:
            notes.append(f"Left out `{key}: false`: vLLM ignores it too, unless the key has dashes.")
        return None
    if value in (None, []):
        return None
    members = value if isinstance(value, list) else [value]
    try:
        words = [json.dumps(member) if isinstance(member, dict) else str(member) for member in members]
    except (TypeError, ValueError):
        raise InputError(f"{key} holds a date or a number that no flag can. Put it in quotes.") from None
    return Flag(f"--{key}", words)
