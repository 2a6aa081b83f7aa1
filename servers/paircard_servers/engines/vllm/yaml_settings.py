"""vLLM's YAML file of settings, as flags."""

import json
import re
from typing import Any

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.engines.vllm.flags import flag_name, recorded_flags

# A flag as it was written, and its values.
Flag = tuple[str, list[str]]
# Of the file with its aliases written out. A few hundred bytes of aliases can stand for gigabytes.
_MOST_VALUES, _MOST_CHARACTERS = 20_000, 1 << 20
_TOO_DEEP = f"it is nested more than {MOST_NESTING} deep, or an alias refers to itself. Flatten it."
_OTHER_YAML = (
    "this YAML is not vLLM's own file of flags, and Kubernetes, Helm and Compose files are not read. "
    "Write the container's variables and command as one line, `NAME=value vllm serve MODEL FLAGS`, "
    "and give that."
)


def yaml_flags(text: str, notes: list[str]) -> list[Flag] | None:
    """None if the text is no YAML table, and so may be a script."""
    import yaml

    try:
        for node in yaml.compose_all(text, yaml.SafeLoader):
            _check_size(node)
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # The last three: bad tags.
        if re.search(r"(?m)^(apiVersion|services):", text) and not text.startswith("#!"):
            raise InputError(_OTHER_YAML) from None
        if not re.search("(?m)^model:", text) or text.startswith("#!"):
            return None
        # The parser's own words may quote a secret.
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{f'line {mark.line + 1}' if mark else 'it'} is not valid YAML. Correct it."
        ) from None
    if not documents or not all(map(_is_table_of_names, documents)):
        return None
    if len(documents) > 1 or any(_is_foreign(str(key), value) for key, value in documents[0].items()):
        raise InputError(_OTHER_YAML)
    return [flag for key, value in documents[0].items() if (flag := _flag(str(key), value, notes))]


def _check_size(root: Any) -> None:
    waiting, characters = [(root, 0)], 0
    for node, depth in waiting:
        if isinstance(node.value, str):
            characters += len(node.value)
        else:
            members = [part for pair in node.value for part in pair] if node.id == "mapping" else node.value
            waiting += ((member, depth + 1) for member in members)
        if depth > MOST_NESTING:
            raise InputError(_TOO_DEEP)
        if len(waiting) > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise InputError(
                f"with its aliases written out, it has over {_MOST_VALUES:,} values or 1 MiB. Shorten it."
            )


def _is_table_of_names(document: Any) -> bool:
    return isinstance(document, dict) and all(re.fullmatch(r"[\w.+-]+", str(key)) for key in document)


def _is_foreign(key: str, value: Any) -> bool:
    """Other programs' files have tables under keys that are no flags."""
    has_table = any(isinstance(member, dict) for member in (value if isinstance(value, list) else [value]))
    is_flag = flag_name(f"--{key}") in recorded_flags() or re.search(r"[-_](config|kwargs|scaling)$", key)
    return key == "apiVersion" or (has_table and (key == "model" or not is_flag))


def _flag(key: str, value: Any, notes: list[str]) -> Flag | None:
    if value is True:
        return f"--{key}", []
    if value is False:  # Only some flags have a negation, which vLLM looks for as the key is spelt.
        if f"--no-{key}" in recorded_flags():
            return f"--no-{key}", []
        if flag_name(f"--no-{key}") in recorded_flags():
            notes.append(f"Left out `{key}: false`: vLLM ignores it too, unless the key has dashes.")
        return None
    if value in (None, []):
        return None
    try:
        listed = value if isinstance(value, list) else [value]
        return f"--{key}", [json.dumps(one) if isinstance(one, dict) else str(one) for one in listed]
    except (TypeError, ValueError):
        raise InputError(f"{key} holds a date or a number that no flag can. Put it in quotes.") from None
