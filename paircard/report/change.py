"""The change that a card judges, in words, and what a user has to do to make it."""

import json
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from paircard.plan import SPECULATION, Change
from paircard.verdict import Card
from paircard_servers import DRAFT_LENGTH, Speculation

# A longer value, such as a chat template, is cut. The card's set-up has it whole.
_LONGEST_VALUE = 60
_MOST_NAMED = 4


def switches_speculation_on(card: Card) -> bool:
    """Whether that is the whole change."""
    return [(change.setting, change.baseline) for change in card.changes] == [(SPECULATION, None)]


def change_in_words(card: Card) -> str:
    """Such as "3 draft tokens instead of 1, and --quantization fp8"."""
    changes = card.changes
    if any(change.setting == "engine" for change in changes):  # No flag of one engine is one of the other.
        changes = [change for change in changes if not change.setting.startswith(("-", "$", "python"))]
    if any(change.setting == "engine version" for change in changes):
        changes = [change for change in changes if change.setting != "python"]
    phrases = list(map(_phrase, changes[:_MOST_NAMED]))
    if len(changes) > _MOST_NAMED:
        phrases.append(f"and {len(changes) - _MOST_NAMED} more")
    return "; ".join(phrases) or "something that the servers do not show"


def steps_to_deploy(card: Card) -> Iterator[str]:
    """What a launched candidate needs beside the flags of `deploy_command`."""
    changes_engine = any(change.setting == "engine" for change in card.changes)
    for change in card.changes:
        setting = change.setting
        if setting == "model":
            yield f"Serve {change.candidate}."
        elif setting == "revision":
            yield f"Serve the revision {card.target.revision or change.candidate}."
        elif setting == "engine":
            yield f"Serve with {change.candidate}, and leave out the flags of {change.baseline}."
        elif setting == "engine version":
            yield f"Use version {change.candidate} of the engine."
        elif setting == "python":
            yield f"Start it with the interpreter {change.candidate or 'that ran paircard'}."
        elif setting.startswith("$"):
            yield (
                f"Unset {setting[1:]}."
                if change.candidate is None
                else f"Set {setting[1:]}={change.candidate}."
            )
        elif change.candidate is None and not changes_engine:
            yield f"Remove {'the speculation' if setting == SPECULATION else setting}."


def _phrase(change: Change) -> str:
    if change.setting == SPECULATION:
        return _speculation_phrase(change.baseline, change.candidate)
    name = change.setting.removeprefix("$")
    if change.baseline is None and change.candidate is None:
        return f"{name}, as declared"
    if change.candidate is None:
        return f"no {name}"
    is_flag = name.startswith("-")
    separator = "=" if change.setting.startswith("$") else " "
    after = f"{name}{separator}{_value(change.candidate, is_flag)}".strip()
    return after if change.baseline is None else f"{after} instead of {_value(change.baseline, is_flag)}"


def _speculation_phrase(before: Speculation | None, after: Speculation | None) -> str:
    if not before or not after or before["method"] != after["method"]:
        return (
            f"{speculation_in_words(after)} instead of {speculation_in_words(before)}"
            if before
            else speculation_in_words(after)
        )
    phrases = []
    for key in {**before, **after}:
        if before.get(key) == after.get(key):
            continue
        if key == DRAFT_LENGTH and key in before and key in after:
            phrases.append(f"{_draft_tokens(after[key])} instead of {before[key]}")
        else:
            phrases.append(
                _phrase(Change("the draft" if key == "model" else key, before.get(key), after.get(key)))
            )
    return ", ".join(phrases)


def speculation_in_words(speculation: Speculation | None) -> str:
    if not speculation:
        return "no speculation"
    text = str(speculation["method"])
    if draft := speculation.get("model"):
        text += f" ({_value(draft)})"
    if tokens := speculation.get(DRAFT_LENGTH):
        text += f", {_draft_tokens(tokens)}"
    others = [key for key in speculation if key not in ("method", "model", "revision", DRAFT_LENGTH)]
    return ", ".join([text, *(f"{key} {_value(speculation[key])}" for key in others)])


def _draft_tokens(count: int) -> str:
    return f"{count} draft {'token' if count == 1 else 'tokens'}"


def _value(value: Any, is_flag: bool = False) -> str:
    """A flag's value is the list of its words. Of a path, only the end is shown."""
    if is_flag:
        return " ".join(map(_value, value))
    text = " ".join(value.split()) if isinstance(value, str) else json.dumps(value)
    if text.startswith(("/", "~/")):
        text = f".../{PurePosixPath(text).name}"
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
