"""An engine's own YAML file of settings, read as Python's engines read it."""

import json
import re
from typing import Any

import yaml

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.startup.documents import TOO_DEEP_OR_CIRCULAR, yaml_documents
from paircard_servers.startup.reading import require_short

# These limit the file with its aliases written out. A few hundred bytes of aliases can stand for gigabytes.
_MOST_VALUES = 20_000
_MOST_CHARACTERS = 1 << 20


def settings_in(text: str) -> dict[str, Any] | None:
    """The settings by their keys, or None if the text is not one table of names."""
    require_short(text, "it")
    if len(yaml_documents(text)) != 1:
        return None
    try:
        for node in yaml.compose_all(text, yaml.SafeLoader):
            _check_size(node)
        document = next(filter(None, yaml.safe_load_all(text)), None)
    except RecursionError:
        raise InputError(TOO_DEEP_OR_CIRCULAR) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # A bad tag, such as `!!int x`, raises one of the last three. The message may quote a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}" if mark else "it"
        raise InputError(f"{place} is not YAML that an engine would read. Correct it.") from None
    if not isinstance(document, dict) or not all(re.fullmatch(r"[\w.+-]+", str(key)) for key in document):
        return None
    return {str(key): value for key, value in document.items()}


def setting_words(key: str, value: Any) -> list[str]:
    """A setting's value as the values of a flag: a list gives several, and a table is JSON."""
    members = value if isinstance(value, list) else [value]
    try:
        words = [json.dumps(member) if isinstance(member, dict) else str(member) for member in members]
    except (TypeError, ValueError):
        raise InputError(f"{key} holds a date or a number that no flag can. Put it in quotes.") from None
    if any("\0" in word for word in words):
        raise InputError(f"{key} holds a NUL, which no program can be given. Remove it.")
    return words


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
            raise InputError(TOO_DEEP_OR_CIRCULAR)
        if len(nodes_and_depths) > _MOST_VALUES or characters > _MOST_CHARACTERS:
            raise InputError(
                f"with its aliases written out, it has over {_MOST_VALUES:,} values or 1 MiB. Shorten it."
            )
