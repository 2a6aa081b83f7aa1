"""The rows of a file as conversations, and each conversation as one request for each of its turns."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import Request
from paircard_workloads.builtin.dialogues import sentences
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.files import limits
from paircard_workloads.files.fields import CONVERSATION_IDS, ReadContext
from paircard_workloads.files.formats.json_file import numbered_items
from paircard_workloads.files.messages import ASKING_ROLES, role_of, user_message
from paircard_workloads.files.notes import Notes, refusals_at
from paircard_workloads.files.ordering import PlacedRow, group_by_conversation
from paircard_workloads.files.row import to_request
from paircard_workloads.files.settings import RowSettings
from paircard_workloads.files.turns import LoggedMessage, pop_messages, pop_think_time, with_usual_names

STAND_IN_NOTE = "No answer was recorded, so a fixed text stands in for it in later turns"
# A stand-in answer is about as long as its request's output limit, or else has the usual length.
_USUAL_STAND_IN_SENTENCES = 8
_MOST_STAND_IN_SENTENCES = 10_000
_TOKENS_PER_SENTENCE = 20
_CHARACTERS_PER_TOKEN = 5


@dataclass
class _Conversation:
    # A refusal names the conversation by this.
    subject: str
    first_place: str
    log: list[LoggedMessage] = field(default_factory=list)
    # Its requests have these settings unless their own row says otherwise.
    defaults: RowSettings = field(default_factory=RowSettings)
    # Its rows' remaining fields, such as `system` and `kind`. The first row that has a field decides it.
    other_fields: dict[str, Any] = field(default_factory=dict)

    def add_row(self, row: dict[str, Any], context: ReadContext) -> None:
        think_s = pop_think_time(row)
        groups = pop_messages(row, context)
        settings = RowSettings.pop_from(row, context)
        self.other_fields = row | self.other_fields
        # A log states its tools and its stop rules once, for all turns.
        self.defaults = self.defaults.with_defaults(
            RowSettings(stop=settings.stop, extra=settings.extra, model=settings.model)
        )
        start = len(self.log)
        for group in groups:
            self._add_group(group, context.notes)
        self.log[start:] = [
            entry._replace(think_s=entry.think_s or think_s, settings=entry.settings.with_defaults(settings))
            for entry in self.log[start:]
        ]
        roles = {role_of(entry.message) for entry in self.log[start:]}
        if roles == {"assistant"} and start:
            # The settings on an answer's row are those of the request that it answers.
            request = self.log[start - 1]
            self.log[start - 1] = request._replace(settings=request.settings.with_defaults(settings))
        elif roles.isdisjoint(ASKING_ROLES):
            self.defaults = self.defaults.with_defaults(settings)

    def _add_group(self, group: list[LoggedMessage], notes: Notes) -> None:
        """A user's turn that follows an unanswered one gets a stand-in answer put before it."""
        repeats_history = len(group) > len(self.log) and all(
            new.message == known.message for new, known in zip(group, self.log, strict=False)
        )
        if repeats_history:
            group = group[len(self.log) :]
        if self.log and role_of(self.log[-1].message) in ASKING_ROLES and role_of(group[0].message) == "user":
            notes.add(STAND_IN_NOTE)
            self.log.append(_stand_in_answer(self.log[-1].settings.max_tokens))
        self.log.extend(group)

    def history_characters(self) -> int:
        """Estimates the characters of all its requests, each with its history, without making up any text."""
        lengths = set(_request_lengths([role_of(entry.message) for entry in self.log]))
        limits.check(len(lengths), limits.TURNS, "turns")
        history = 0
        total = 0
        for length, entry in enumerate(self.log, 1):
            history += entry.made_up_tokens * _CHARACTERS_PER_TOKEN or len(str(entry.message))
            if length in lengths:
                total += history
        return total

    def _messages_with_text(self) -> list[Any]:
        messages: list[Any] = []
        for entry in self.log:
            if not entry.made_up_tokens:
                messages.append(entry.message)
            elif entry.text_key:
                prompt = sized_prompt(entry.text_key, entry.made_up_tokens)
                messages.append(entry.message | {"content": prompt})
            else:
                answer = sentences(
                    key=ascii(messages[-1]), count=entry.made_up_tokens // _TOKENS_PER_SENTENCE
                )
                messages.append(entry.message | {"content": answer})
        return messages

    def requests(self, context: ReadContext) -> Iterator[Request]:
        """The conversation is read as one row, and each turn's request is a beginning of that row's."""
        row = self.other_fields | (self.defaults.extra or {})
        if self.log:
            row["messages"] = self._messages_with_text()
        last_request = to_request(row, 0, context)
        if last_request is None:
            return
        messages = last_request.messages or [user_message(last_request.prompt)]
        entries = self._entries_beside(messages)
        lengths = _request_lengths([message["role"] for message in messages])
        # The last request also has whatever follows its turn, such as an answer that is to be continued.
        lengths[-1:] = [len(messages)]
        for turn, length in enumerate(lengths, 1):
            entry = entries[length - 1]
            think_s = entry.think_s if turn > 1 else 0.0
            request = replace(last_request, prompt="", messages=messages[:length], turn=turn, think_s=think_s)
            yield entry.settings.with_defaults(self.defaults).applied_to(request)

    def _entries_beside(self, messages: list[dict[str, Any]]) -> list[LoggedMessage]:
        """The log's entry for each message. One that came from a field such as `system` gets a blank."""
        blank = LoggedMessage(message=None)
        if not self.log:
            return [blank] * len(messages)
        if messages[0]["role"] == "system" and role_of(self.log[0].message) != "system":
            return [blank, *self.log]
        return self.log


def _stand_in_answer(max_tokens: int) -> LoggedMessage:
    count = math.ceil(max_tokens / _TOKENS_PER_SENTENCE) or _USUAL_STAND_IN_SENTENCES
    tokens = min(count, _MOST_STAND_IN_SENTENCES) * _TOKENS_PER_SENTENCE
    return LoggedMessage({"role": "assistant", "content": ""}, made_up_tokens=tokens)


def _request_lengths(roles: list[Any]) -> list[int]:
    """How many messages each request has. A request ends where an answer is due."""
    next_roles = [*roles[1:], "assistant"]
    return [
        index + 1
        for index, role in enumerate(roles)
        if role in ASKING_ROLES and next_roles[index] == "assistant"
    ]


def session_requests(rows: Iterator[tuple[str, Any]], context: ReadContext) -> Iterator[tuple[str, Request]]:
    # All conversations are measured before any text is made up, so a file past a limit is refused at once.
    for conversation in list(_conversations(rows, context)):
        context.notes.place = conversation.first_place
        with refusals_at(conversation.subject):
            requests = list(conversation.requests(context))
        for request in requests:
            yield f"{conversation.first_place}, turn {request.turn}", request


def _conversations(rows: Iterator[tuple[str, Any]], context: ReadContext) -> Iterator[_Conversation]:
    made_up_tokens = 0
    characters = 0
    for group in group_by_conversation(_renamed_rows(rows, context), context.notes):
        first_place, _ = group[0]
        last_place, _ = group[-1]
        subject = first_place if len(group) == 1 else f"the conversation that begins at {first_place}"
        conversation = _Conversation(subject, first_place)
        for place, row in group:
            context.notes.place = place
            with refusals_at(place):
                conversation.add_row(row, context)
        with refusals_at(subject):
            characters += conversation.history_characters()
        made_up_tokens += sum(entry.made_up_tokens for entry in conversation.log)
        file_so_far = f"up to {last_place}, it"
        limits.check(made_up_tokens, limits.MADE_UP_TOKENS, "tokens of text to make up", file_so_far)
        limits.check(characters, limits.HISTORY_CHARACTERS, "characters in its turns' histories", file_so_far)
        yield conversation


def _renamed_rows(rows: Iterator[tuple[str, Any]], context: ReadContext) -> Iterator[PlacedRow]:
    for value_place, value in rows:
        for place, row in numbered_items(value) if _is_message_log(value) else [(value_place, value)]:
            with refusals_at(place):
                renamed = with_usual_names(row if isinstance(row, dict) else {"prompt": row}, context)
            yield place, renamed


def _is_message_log(value: Any) -> bool:
    """A JSON list of messages with ids looks like one conversation, but each message is a row."""
    if not isinstance(value, list):
        return False
    return all(isinstance(item, dict) and item.keys() & CONVERSATION_IDS for item in value)
