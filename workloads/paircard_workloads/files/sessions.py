"""The rows of a file as conversations, and each conversation as one request for each of its turns."""

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from paircard_loadgen import InputError, Request
from paircard_workloads.builtin.dialogues import sentences
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.files import json_file, rules
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.row import ASKING, TURN_KEYS, output_limit, role_of, to_request

_IDS = ("session_id", "conversation_id")
_LIMITS = (*rules.MAX_TOKENS, "output_length")
# The seconds in each one's unit.
_DELAYS = {"delay": 1e-3, "delay_seconds": 1.0}
_NUMBERED = r"prompt[_-](\d{1,4})"
_OTHERS = ("turn", "tool_results", "prefix", "input_length", r"output_tokens_count[_-]\d+")
# The fields that only conversations have.
SESSION_FIELDS = "|".join([*_IDS, *_LIMITS, *_DELAYS, *TURN_KEYS, _NUMBERED, *_OTHERS])
STAND_IN = "No answer was recorded, so a fixed text stands in for it in later turns"
_STAND_IN_SENTENCES, _TOKENS_A_SENTENCE = 8, 20


class _Said(NamedTuple):
    message: Any
    think_s: float = 0.0
    max_tokens: int = 0


@dataclass
class _Conversation:
    # What all its requests share, as a row's fields.
    settings: dict[str, Any] = field(default_factory=dict)
    said: list[_Said] = field(default_factory=list)

    def ask(self, turn: _Said, notes: Notes) -> None:
        """A user's turn that follows an unanswered one gets an answer put before it."""
        last = self.said[-1] if self.said else None
        if last and role_of(last.message) in ASKING and role_of(turn.message) == "user":
            notes.add(STAND_IN)
            count = math.ceil(last.max_tokens / _TOKENS_A_SENTENCE) or _STAND_IN_SENTENCES
            answer = sentences(ascii(last.message), min(count, 10_000))
            self.said.append(_Said({"role": "assistant", "content": answer}))
        self.said.append(turn)

    def take(self, row: dict[str, Any], notes: Notes) -> None:
        """Whatever of the row is no part of a turn is a setting."""
        think_s, limit = _pace(row)
        first = len(self.said)
        for group in _turns(row, notes.place):
            known = [said.message for said in self.said]
            if known and [said.message for said in group[: len(known)]] == known and group[len(known) :]:
                group = group[len(known) :]  # The row repeats the history.
            self.ask(group[0], notes)
            self.said += group[1:]
        added = self.said[first:]
        self.said[first:] = [
            _Said(one.message, one.think_s or think_s, one.max_tokens or limit) for one in added
        ]
        self.settings = row | self.settings

    def requests(self, notes: Notes) -> Iterator[Request]:
        messages = {"messages": [said.message for said in self.said]} if self.said else {}
        if (whole := to_request(self.settings | messages, 0, notes)) is None:
            notes.add("A row with an empty prompt or no user turn was skipped")
            return
        history = whole.messages or [{"role": "user", "content": whole.prompt}]
        added = bool(self.said) and history[0]["role"] == "system" != role_of(self.said[0].message)
        paces = [_Said(None)] * added + (self.said or [_Said(None)] * len(history))
        roles = [*(message["role"] for message in history), "assistant"]
        ends = [at + 1 for at in range(len(history)) if roles[at] in ASKING and roles[at + 1] == "assistant"]
        ends[-1:] = [len(history)]
        rules.check_limit(len(ends), rules.TURNS, "turns")
        for turn, end in enumerate(ends, 1):
            _, think_s, limit = paces[end - 1]
            own = {"turn": turn, "think_s": think_s * (turn > 1), "max_tokens": limit or whole.max_tokens}
            yield replace(whole, prompt="", messages=history[:end], **own)


def session_requests(found: Iterator[tuple[str, Any]], notes: Notes) -> Iterator[tuple[str, Request]]:
    for rows in _by_conversation(found):
        conversation = _Conversation()
        for notes.place, row in rows:
            with _placed(notes.place):
                conversation.take(row, notes)
        notes.place = first = rows[0][0]
        with _placed(first if len(rows) == 1 else f"the conversation that begins at {first}"):
            yield from ((f"{first}, turn {one.turn}", one) for one in list(conversation.requests(notes)))


@contextlib.contextmanager
def _placed(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _by_conversation(found: Iterator[tuple[str, Any]]) -> Iterator[list[tuple[str, dict[str, Any]]]]:
    """Rows that share an id, in the order of their `turn` if they have one. Any other row stands alone."""
    groups: dict[object, list[tuple[str, dict[str, Any]]]] = {}
    for place, value in found:
        log = isinstance(value, list) and all(isinstance(v, dict) and v.keys() & _IDS for v in value)
        for own, one in ((f"item {at}", v) for at, v in enumerate(value, 1)) if log else [(place, value)]:
            row = _named(one if isinstance(one, dict) else {"prompt": one})
            ids = [str(row.pop(name)) for name in _IDS if name in row]
            if not ids and "role" in row:
                raise InputError(f"{own}: it is one message, of no conversation. Add a conversation_id.")
            groups.setdefault(ids[0] if ids else len(groups), []).append((own, row))
    for rows in groups.values():
        numbers = [str(row.pop("turn", "")).strip() for _, row in rows]
        if all(re.fullmatch("[0-9]{1,9}", number) for number in numbers):
            rows = [rows[at] for at in sorted(range(len(rows)), key=lambda at: int(numbers[at]))]
        yield rows


def _named(row: dict[str, Any]) -> dict[str, Any]:
    """The fields that hold something. Those that are read here get their usual names."""
    kept = {key: value for key, value in row.items() if value not in (None, [], {}) and value == value}
    names = {key: rules.field(key) or rules.plain_name(key) for key in kept}
    named = {names[key] if re.fullmatch(SESSION_FIELDS, names[key]) else key: kept[key] for key in kept}
    return {key: value for key, value in named.items() if value != "" or key == "content"}


def _pop(row: dict[str, Any], names: tuple[str, ...]) -> Any:
    key = next((key for key in row if rules.field(key) in names), None)
    return None if key is None else row.pop(key)


def _pace(row: dict[str, Any]) -> tuple[float, int]:
    """The think time before a turn, and its output limit."""
    think_s = 0.0
    for name in _DELAYS.keys() & row.keys():
        text = str(value := row.pop(name)).strip()
        if name == "delay" and isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
            raise InputError(f"'delay' is {quoted(text)}, which may be thousands of ms. Write whole ms.")
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?([eE]-[0-9]+)?", text):
            raise InputError(f"'{name}' is {quoted(text)}. Write a number that is not negative.")
        think_s = float(text) * _DELAYS[name]
    return think_s, max((output_limit(row.pop(name)) for name in _LIMITS if name in row), default=0)


def _user(content: Any, think_s: float = 0.0, limit: int = 0) -> list[_Said]:
    return [_Said({"role": "user", "content": content}, think_s, limit)]


def _listed(value: Any, name: str) -> list[Any]:
    if not isinstance(value := json_file.parse_json(value, name) if isinstance(value, str) else value, list):
        raise InputError(f"{name} is {quoted(value)}. Write a list.")
    return value


def _turns(row: dict[str, Any], place: str) -> list[list[_Said]]:
    """Takes the row's messages out of it, in groups between which an answer may be missing."""
    if "role" in row:
        results = _listed(row.pop("tool_results", []), "'tool_results'")
        message = {key: row.pop(key) for key in TURN_KEYS if key in row}
        if "tool_calls" in message:
            message["tool_calls"] = _listed(message["tool_calls"], "'tool_calls'")
        return [[_Said({"role": "tool"} | r if isinstance(r, dict) else r) for r in results or [message]]]
    if numbered := sorted((int(m[1]), key) for key in row if (m := re.fullmatch(_NUMBERED, key))):
        if "prefix" in row:
            row["system"] = row.pop("prefix")
        limits = (row.pop(key.replace("prompt", "output_tokens_count"), None) for _, key in numbered)
        return [_user(row.pop(key), 0, output_limit(next(limits))) for _, key in numbered]
    if (turns := _pop(row, ("turns",))) is not None:
        return [group for turn in _listed(turns, "'turns'") for group in _turn(turn)]
    if (messages := _pop(row, rules.CONVERSATION)) is not None:
        return [list(map(_Said, listed))] if (listed := _listed(messages, "the conversation")) else []
    if "instruction" not in map(rules.field, row) and (prompt := _pop(row, (*rules.PROMPT, "input"))):
        several = isinstance(prompt, list) and all(isinstance(one, list) and one for one in prompt)
        return [group for turn in (prompt if several else [prompt]) for group in _turn(turn)]
    if "input_length" in row:
        return [_user(sized_prompt(place, output_limit(row.pop("input_length"))))]
    return []


def _turn(turn: Any) -> list[list[_Said]]:
    if isinstance(turn, list) and turn and all(isinstance(one, dict) and role_of(one) for one in turn):
        return [list(map(_Said, turn))]
    if not isinstance(turn, dict):
        return [
            _user(turn[0] if isinstance(turn, list) and len(turn) == 1 and type(turn[0]) is str else turn)
        ]
    pace = _pace(turn := _named(turn))
    if (text := _pop(turn, rules.PROMPT)) is not None:
        return [[_Said({"role": turn.get("role", "user"), "content": text}, *pace)]]
    if not role_of(turn):
        raise InputError("one of its turns has no text. Give each a 'text', or a 'role' and 'content'.")
    return [[_Said(turn, *pace)]]
