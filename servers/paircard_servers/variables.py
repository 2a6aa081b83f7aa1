"""`${NAME}` in a server's arguments: a secret that comes from the shell, so that no plan has to hold it."""

import json
import os
import re
from collections.abc import Sequence

from paircard_loadgen import SettingError

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_JSON_START = re.compile(r"(-[\w.-]+=)?\s*[\[{]")
_JSON_STRING = re.compile(r'("(?:\\.|[^"\\])*+"?)')
# The variables that this process has filled in. Their values are secret, whatever their names are.
filled_names: set[str] = set()


def fill_variables(words: Sequence[str]) -> list[str]:
    """The words as the server is to get them. They must not be saved or shown."""
    return [_fill_json(word) if _JSON_START.match(word) else REFERENCE.sub(_value_of, word) for word in words]


def _fill_json(word: str) -> str:
    """Within a JSON string, a quote or a backslash of the value is escaped."""
    filled = []
    for piece in _JSON_STRING.split(word):
        is_string = piece.startswith('"')
        filled.append(REFERENCE.sub(_escaped_value_of if is_string else _value_of, piece))
    return "".join(filled)


def _escaped_value_of(reference: re.Match[str]) -> str:
    return json.dumps(_value_of(reference))[1:-1]


def _value_of(reference: re.Match[str]) -> str:
    name = reference[1]
    if not os.environ.get(name):
        raise SettingError("engine.args", f": the plan needs ${{{name}}}, which has no value. Export it.")
    filled_names.add(name)
    return os.environ[name]
