"""The rows of a file as conversations, and each conversation as one request for each of its turns."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import InputError, Request
from paircard_workloads.builtin.dialogues import sentences
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.files import rules
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.ordering import IDS, Placed, by_conversation
from paircard_workloads.files.row import ASKING, role_of, to_request
from paircard_workloads.files.settings import RowSettings
from paircard_workloads.files.turns import Said, named, take_think_time, take_turns

STAND_IN = "No answer was recorded, so a fixed text stands in for it in later turns"
_STAND_IN_SENTENCES, _MOST_SENTENCES, _TOKENS_A_SENTENCE = 8, 10_000, 20
_CHARACTERS_A_TOKEN = 5


@dataclass
class _Conversation:
    # How a refusal names it, and the place of its first row.
    subject: str
    place: str
    said: list[Said] = field(default_factory=list)
    # What its requests have unless their own row says otherwise.
    shared: RowSettings = field(default_factory=RowSettings)
    # Whatever else its rows hold, such as `system` and `kind`.
    fields: dict[str, Any] = field(default_factory=dict)

    def take(self, row: dict[str, Any], notes: Notes) -> None:
        think_s = take_think_time(row)
        groups = take_turns(row, notes)
        settings = RowSettings.take(row, notes)
        self.fields = row | self.fields
        # A log states its tools and its stop rules once, for all turns.
        self.shared = self.shared.over(RowSettings(stop=settings.stop, extra=settings.extra))
        first = len(self.said)
        for group in groups:
            self._add(group, notes)
        self.said[first:] = [
            said._replace(think_s=said.think_s or think_s, settings=said.settings.over(settings))
            for said in self.said[first:]
        ]
        roles = {role_of(said.message) for said in self.said[first:]}
        if roles == {"assistant"} and first:  # What is said of an answer is said of its request.
            asked = self.said[first - 1]
            self.said[first - 1] = asked._replace(settings=asked.settings.over(settings))
        elif roles.isdisjoint(ASKING):
            self.shared = self.shared.over(settings)

    def _add(self, group: list[Said], notes: Notes) -> None:
        """A user's turn that follows an unanswered one gets an answer put before it."""
        known = len(self.said)
        if len(group) > known and all(a.message == b.message for a, b in zip(group, self.said, strict=False)):
            group = group[known:]  # The row repeats the history.
        if known and role_of(self.said[-1].message) in ASKING and role_of(group[0].message) == "user":
            notes.add(STAND_IN)
            count = math.ceil(self.said[-1].settings.max_tokens / _TOKENS_A_SENTENCE) or _STAND_IN_SENTENCES
            tokens = min(count, _MOST_SENTENCES) * _TOKENS_A_SENTENCE
            self.said.append(Said({"role": "assistant", "content": ""}, made_up_tokens=tokens))
        self.said += group

    def sent_characters(self) -> int:
        """About how many its requests hold together, each with its history. No text is made up for this."""
        ends = set(_request_ends([role_of(said.message) for said in self.said]))
        rules.check_limit(len(ends), rules.TURNS, "turns")
        history = total = 0
        for number, said in enumerate(self.said, 1):
            history += said.made_up_tokens * _CHARACTERS_A_TOKEN or len(str(said.message))
            total += history if number in ends else 0
        return total

    def _messages(self) -> list[Any]:
        messages: list[Any] = []
        for said in self.said:
            if not said.made_up_tokens:
                messages.append(said.message)
            elif said.key:
                messages.append(said.message | {"content": sized_prompt(said.key, said.made_up_tokens)})
            else:
                answer = sentences(ascii(messages[-1]), said.made_up_tokens // _TOKENS_A_SENTENCE)
                messages.append(said.message | {"content": answer})
        return messages

    def requests(self, notes: Notes) -> Iterator[Request]:
        row = self.fields | (self.shared.extra or {})
        if self.said:
            row["messages"] = self._messages()
        if (whole := to_request(row, 0, notes)) is None:
            notes.add("A row with an empty prompt or no user turn was skipped")
            return
        history = whole.messages or [{"role": "user", "content": whole.prompt}]
        added = bool(self.said) and history[0]["role"] == "system" != role_of(self.said[0].message)
        said = [Said(None)] * added + (self.said or [Said(None)] * len(history))
        ends = _request_ends([message["role"] for message in history])
        ends[-1:] = [len(history)]
        for turn, end in enumerate(ends, 1):
            last = said[end - 1]
            think_s = last.think_s if turn > 1 else 0.0
            request = replace(whole, prompt="", messages=history[:end], turn=turn, think_s=think_s)
            yield last.settings.over(self.shared).applied_to(request)


def _request_ends(roles: list[Any]) -> list[int]:
    """How many of the messages each request has."""
    following = [*roles[1:], "assistant"]
    return [at + 1 for at, role in enumerate(roles) if role in ASKING and following[at] == "assistant"]


def session_requests(found: Iterator[tuple[str, Any]], notes: Notes) -> Iterator[tuple[str, Request]]:
    # All are measured before any text is made up, so that a file past a limit is refused at once.
    for conversation in list(_conversations(found, notes)):
        notes.place = conversation.place
        with _placed(conversation.subject):
            requests = list(conversation.requests(notes))
        yield from ((f"{conversation.place}, turn {request.turn}", request) for request in requests)


def _conversations(found: Iterator[tuple[str, Any]], notes: Notes) -> Iterator[_Conversation]:
    made_up = characters = 0
    for rows in by_conversation(_named_rows(found, notes), notes):
        first = rows[0][0]
        subject = first if len(rows) == 1 else f"the conversation that begins at {first}"
        conversation = _Conversation(subject, first)
        for notes.place, row in rows:
            with _placed(notes.place):
                conversation.take(row, notes)
        with _placed(subject):
            characters += conversation.sent_characters()
        made_up += sum(said.made_up_tokens for said in conversation.said)
        so_far = f"up to {rows[-1][0]}, it"
        rules.check_limit(made_up, rules.MADE_UP_TOKENS, "tokens of text to make up", so_far)
        rules.check_limit(characters, rules.HISTORY_CHARACTERS, "characters in its turns' histories", so_far)
        yield conversation


def _named_rows(found: Iterator[tuple[str, Any]], notes: Notes) -> Iterator[Placed]:
    """A JSON list of messages with ids is a log of rows, though it looks like one conversation."""
    for place, value in found:
        is_log = isinstance(value, list) and all(isinstance(one, dict) and one.keys() & IDS for one in value)
        rows = ((f"item {at}", row) for at, row in enumerate(value, 1)) if is_log else [(place, value)]
        for own_place, row in rows:
            with _placed(own_place):
                fields = named(row if isinstance(row, dict) else {"prompt": row}, notes)
            yield own_place, fields


@contextlib.contextmanager
def _placed(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
