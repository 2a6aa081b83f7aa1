"""A plan is saved as it was written, so it may hold no secret: in no setting, and in no comment."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from paircard.plan.lines import comments_of
from paircard_loadgen import InputError, SettingError, secret_spans, secrets_in, without_secrets

# An engine's own refusal of arguments that may stand in no plan. It has a better remedy than ours.
ArgumentCheck = Callable[[list[str]], None]
_SAVED = "looks like a secret, and plans are saved"
_FROM_THE_SHELL = "Write ${NAME} in the secret's place, and export NAME: it is filled in at the launch."
_EXPORT = "Remove it here and export it: the servers get the variables of your shell."
_ARGUMENTS = ("engine.args", "baseline.args", "candidate.args")
_VARIABLES = ("engine.env", "baseline.env", "candidate.env")
_REMEDIES = {
    **dict.fromkeys([*_ARGUMENTS, "speculation", "baseline.speculation"], _FROM_THE_SHELL),
    **dict.fromkeys(_VARIABLES, _EXPORT),
    "load.body": "Use headers_env.",
    "baseline.url": "Take the credentials out, and use OPENAI_API_KEY or baseline.headers_env.",
    "candidate.url": "Take the credentials out, and use OPENAI_API_KEY or candidate.headers_env.",
    "baseline.proxy": "Use baseline.proxy_env.",
    "candidate.proxy": "Use candidate.proxy_env.",
}


def refuse_secrets(tables: dict[str, Any], text: str, check_arguments: ArgumentCheck | None = None) -> None:
    """`tables` are those of `text`. The refusal says where the secret is, and does not repeat it."""
    for key, value in _settings(tables):
        if not secrets_in(value):
            continue
        remedy = next((remedy for start, remedy in _REMEDIES.items() if key.startswith(start)), "Remove it.")
        where = _secret_flag(value["args"], check_arguments) if key in _ARGUMENTS else ""
        raise SettingError(without_secrets(key), f"{where} holds what {_SAVED}. {remedy}")
    comments = comments_of(text)
    if spans := secret_spans(comments):
        line = comments.count("\n", 0, spans[0][0]) + 1
        raise InputError(f"the comment on line {line} holds what {_SAVED} with their comments. Remove it.")


def _settings(tables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each setting's full key, and a table that holds only that setting."""
    for name, value in tables.items():
        key = prefix + name
        if name == "headers_env" and isinstance(value, dict):  # Its values are the names of variables.
            yield key, {name: list(value.values())}
        elif isinstance(value, dict) and (
            not prefix or key in (*_VARIABLES, "load.body", "baseline.speculation")
        ):
            yield from _settings(value, f"{key}.")
        elif key == "workload" and isinstance(value, list) and all(isinstance(row, dict) for row in value):
            for index, workload in enumerate(value):
                yield from _settings(workload, f"workload[{index}].")
        else:
            yield key, {name: value}


def _secret_flag(args: Any, check_arguments: ArgumentCheck | None) -> str:
    """The words that name the first flag with a secret."""
    if not isinstance(args, list) or not all(isinstance(word, str) for word in args):
        return ""
    cleaned = without_secrets(args)
    if check_arguments:
        check_arguments(cleaned)
    named = ""
    for word, clean in zip(args, cleaned, strict=True):
        if flag := re.match(r"--?[A-Za-z][\w.-]*", clean):
            named = f": {flag[0]}"
        if word != clean:
            break
    return named
