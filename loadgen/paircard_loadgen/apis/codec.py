"""All that differs from one API to another: its route, its request body and the events of its stream."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from paircard_loadgen.capabilities import ExtraFields
from paircard_loadgen.request import Request
from paircard_loadgen.wire.transcript import Transcript

Fields = dict[str, Any]
# The last pieces of a stream may be a finish reason, the usage and [DONE].
_CLOSING_PIECES = 3


class ErrorEvent(Exception):
    """An event reports an error. The reply fails with the message that the event holds."""


class Codec(ABC):
    """A codec keeps no state, so one serves every request."""

    # It begins with /v1, which is left out for a server that has no such prefix.
    route: str
    # Whether a request may hold several messages and tools, and not only one prompt.
    takes_conversations: bool
    # The field of the body that holds the prompt.
    prompt_field: str
    # The names of the output limit. The first is sent unless the server's refusal names another.
    limit_fields: tuple[str, ...]
    # The method of the openai SDK's client that makes a request, and a prompt that any model answers there.
    sdk_method: str
    minimal_prompt = "Write two sentences about the sea."
    # Turns an event's data into what `read_event` takes. It raises ValueError if the data is no such event.
    decode_event: Callable[[bytes], Any]

    @abstractmethod
    def prompt(self, request: Request) -> object:
        """The value of `prompt_field`."""

    def cannot_say(self, messages: list[Fields], fields: Fields) -> str | None:
        """Names something in a request's messages or further fields that this API has no words for."""
        return None

    def worded(self, fields: Fields) -> Fields:
        """A request's further fields, such as tools, which are given in the chat API's layout."""
        return fields

    def on_route(self, fields: ExtraFields) -> ExtraFields:
        """What becomes of an engine's extra fields here. It may ignore one that it has only for chat."""
        return fields

    @abstractmethod
    def usage_fields(self, running_option: str | None) -> Fields:
        """The fields that ask for the token counts at the end of the stream.

        `running_option` is the engine's name for an option that asks for them in every chunk, if it has one.
        """

    @abstractmethod
    def logprobs_fields(self, count: int) -> Fields:
        """The fields that ask for that many of the likeliest tokens at each position."""

    @abstractmethod
    def read_event(self, event: Any, now: float, transcript: Transcript) -> None:
        """Reports a decoded event that arrived `now`. For an error event it raises ErrorEvent."""

    def likely_run(self, pieces: list[bytes]) -> list[bytes]:
        """The first pieces, as far as they look like the middle of a stream."""
        return pieces if pieces[-1].endswith(b"}\n\n") else pieces[:-_CLOSING_PIECES]

    def read_run(self, pieces: list[bytes], times: list[float], transcript: Transcript) -> bool:
        """A shortcut for the middle of a stream, where each piece is as a rule one whole event of text.

        It reports either all of the pieces or none, and tells which. In the second case each event goes to
        `read_event`, which costs several times as much CPU.
        """
        return False

    def as_completion(self, reply: Fields) -> Fields | None:
        """A whole reply or an event from the SDK, in the layout of a chat or text completion.

        Results keep a server's minimal replies in that layout. None leaves out an event that has no
        counterpart in it.
        """
        return reply
