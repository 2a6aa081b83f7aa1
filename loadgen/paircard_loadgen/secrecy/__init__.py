"""The one rule for what is a secret, for plans, deployments, logs and every file that is written.

A value is one if it stands under a secret's name or has a secret's form; `text.py` lists both.
Here the rule is applied to tables, lists and command lines.
"""

import re
from collections.abc import Callable
from typing import Any

from paircard_loadgen.errors import InputError
from paircard_loadgen.secrecy.text import HIDDEN, names_a_secret, replace_secrets, secret_part

MOST_NESTING = 64
_FLAG = re.compile(r"(--?[A-Za-z][\w.-]*)\+?(=?)")


def secrets_in(value: Any) -> list[str]:
    """The secrets of a text, a list or a table. In a command line, a flag names its values."""
    secrets: list[str] = []

    def collect(secret: str) -> str:
        secrets.append(secret)
        return secret

    without_secrets(value, collect)
    return secrets


def is_secret_parameter(name: str, value: str) -> bool:
    """Whether a parameter of a URL's query is a secret, as a signature is too."""
    return bool(secrets_in([{name: value}, f"?{name}={value}"]))


def without_secrets(value: Any, replace: Callable[[str], str] = lambda _: HIDDEN) -> Any:
    """A copy of a text, a list or a table, with what `replace` gives in the place of each secret."""

    def clean(member: Any, secret_name: str, depth: int, names_count: bool = True) -> Any:
        if depth > MOST_NESTING:
            raise InputError(f"it is nested more than {MOST_NESTING} deep. Flatten it.")
        if isinstance(member, dict):
            cleaned = {}
            for name, inner in member.items():
                inner_name = name if names_count and names_a_secret(name) else secret_name
                # The properties of a JSON schema describe fields, and hold no values of them.
                cleaned[name] = clean(inner, inner_name, depth + 1, names_count=name != "properties")
            return cleaned
        if isinstance(member, list):
            return clean_list(member, secret_name, depth + 1)
        if isinstance(member, str | int) and secret_name:
            text = str(member)
            if span := secret_part(secret_name, text):
                return text[: span[0]] + replace(text[span[0] :])
        return replace_secrets(member, replace) if isinstance(member, str) else member

    def clean_list(members: list[Any], secret_name: str, depth: int) -> list[Any]:
        cleaned = []
        # The name of the latest flag, if its values are secrets.
        flag_name = ""
        for member in members:
            flag = _FLAG.match(member) if isinstance(member, str) and not secret_name else None
            if flag and (flag[2] or flag.end() == len(member)):
                flag_name = next(filter(names_a_secret, flag[1].split(".")), "")
                cleaned.append(flag[0] + clean(member[flag.end() :], flag_name, depth))
            else:
                cleaned.append(clean(member, secret_name or flag_name, depth))
        return cleaned

    return clean(value, secret_name="", depth=0)
