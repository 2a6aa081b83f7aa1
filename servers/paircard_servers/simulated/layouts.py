"""How each API words the simulator's replies, as vLLM does."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from paircard_loadgen import CODECS

MAX_MODEL_LEN = 32768
Json = dict[str, Any]
_Limit = Annotated[int, msgspec.Meta(ge=1, le=MAX_MODEL_LEN)]


class _Message(msgspec.Struct):
    content: str | list[Json] | None = None
    # A tool's result, in the Responses API.
    output: str | list[Json] | None = None

    @property
    def text(self) -> str:
        content = self.content or self.output or ""
        return (
            content if isinstance(content, str) else " ".join(str(part.get("text", "")) for part in content)
        )


class Body(msgspec.Struct):
    """A request of any API."""

    model: str
    messages: list[_Message] = []
    # Token ids stand for a prompt and its answer, which are to be scored.
    prompt: str | list[Annotated[int, msgspec.Meta(ge=0)]] = ""
    input: str | list[_Message] = []
    max_tokens: _Limit = 16
    max_output_tokens: _Limit | None = None
    stream: bool = False
    stream_options: dict[str, bool] = {}
    stop: str | list[str] | None = None
    return_token_ids: bool = False
    enable_response_messages: bool = False
    # There is no cache here, but a salt that vLLM would refuse is refused.
    cache_salt: Annotated[str, msgspec.Meta(pattern=r"^[^@/\\]{1,128}$")] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.input, str):
            return self.input
        texts = (message.text for message in (*self.messages, *self.input))
        return str(self.prompt) + "\n".join(filter(None, texts))

    @property
    def limit(self) -> int:
        return self.max_output_tokens or self.max_tokens


class Step(NamedTuple):
    text: str
    token_ids: list[int]
    finish_reason: str | None


class ReplyLayout(ABC):
    """One reply. It is told each step, and then gives either its closing events or the whole of it."""

    def __init__(self, request: Body, prompt_ids: list[int]) -> None:
        self._request = request
        self._prompt_ids = prompt_ids
        self._texts: list[str] = []
        self._token_ids: list[int] = []
        self._finish_reason: str | None = None

    def add(self, step: Step) -> None:
        self._texts.append(step.text)
        self._token_ids += step.token_ids
        self._finish_reason = step.finish_reason

    def opening(self) -> Iterator[bytes]:
        yield from ()

    @abstractmethod
    def events(self, step: Step) -> Iterator[bytes]: ...

    @abstractmethod
    def closing(self) -> Iterator[bytes]: ...

    @abstractmethod
    def whole(self) -> Json: ...


class _Completions(ReplyLayout):
    _whole_object = "text_completion"
    _chunk_object = "text_completion"

    def _choice(self, text: str) -> Json:
        return {"text": text}

    def events(self, step: Step) -> Iterator[bytes]:
        choice = self._choice(step.text) | {"finish_reason": step.finish_reason}
        if self._request.return_token_ids:
            choice["token_ids"] = step.token_ids
            choice["prompt_token_ids"] = self._prompt_ids if len(self._texts) == 1 else None
        yield self._chunk(choice)

    def closing(self) -> Iterator[bytes]:
        if self._request.stream_options.get("include_usage"):
            yield self._chunk(None)
        yield b"data: [DONE]\n\n"

    def whole(self) -> Json:
        choice = self._choice("".join(self._texts)) | {"finish_reason": self._finish_reason}
        return self._envelope(choice, with_usage=True)

    def _chunk(self, choice: Json | None) -> bytes:
        with_usage = choice is None or self._request.stream_options.get("continuous_usage_stats", False)
        return b"data: %b\n\n" % msgspec.json.encode(self._envelope(choice, with_usage))

    def _envelope(self, choice: Json | None, with_usage: bool) -> Json:
        reply: Json = {
            "id": "simulated",
            "object": self._chunk_object if self._request.stream else self._whole_object,
            "created": 0,
            "model": self._request.model,
            "choices": [] if choice is None else [{"index": 0, "finish_reason": None, **choice}],
        }
        if with_usage:
            reply["usage"] = {
                "prompt_tokens": len(self._prompt_ids),
                "completion_tokens": len(self._token_ids),
                "total_tokens": len(self._prompt_ids) + len(self._token_ids),
            }
        return reply


class _Chat(_Completions):
    _whole_object = "chat.completion"
    _chunk_object = "chat.completion.chunk"

    def _choice(self, text: str) -> Json:
        if self._request.stream:
            return {"delta": {"content": text}}
        return {"message": {"role": "assistant", "content": text}}

    def opening(self) -> Iterator[bytes]:
        yield self._chunk({"delta": {"role": "assistant", "content": ""}})


class _Responses(ReplyLayout):
    _sequence_number = -1

    def opening(self) -> Iterator[bytes]:
        yield self._event("created", response=self._response("in_progress", output=[]))
        yield self._event("output_item.added", output_index=0, item=self._message("in_progress"))

    def events(self, step: Step) -> Iterator[bytes]:
        if step.text:
            yield self._event("output_text.delta", item_id="msg", output_index=0, delta=step.text)

    def closing(self) -> Iterator[bytes]:
        response = self.whole()
        yield self._event("output_item.done", output_index=0, item=response["output"][0])
        yield self._event(response["status"], response=response)

    def whole(self) -> Json:
        status = "incomplete" if self._finish_reason == "length" else "completed"
        response = self._response(status, output=[self._message(status)])
        if status == "incomplete":
            response["incomplete_details"] = {"reason": "max_output_tokens"}
        response["usage"] = {
            "input_tokens": len(self._prompt_ids),
            "output_tokens": len(self._token_ids),
            "total_tokens": len(self._prompt_ids) + len(self._token_ids),
        }
        if self._request.enable_response_messages:
            response["input_messages"] = [{"type": "raw_message_tokens", "tokens": self._prompt_ids}]
            response["output_messages"] = [{"type": "raw_message_tokens", "tokens": self._token_ids}]
        return response

    def _response(self, status: str, output: list[Json]) -> Json:
        model = self._request.model
        return {"id": "simulated", "object": "response", "model": model, "status": status, "output": output}

    def _message(self, status: str) -> Json:
        parts = [{"type": "output_text", "text": "".join(self._texts)}] if self._texts else []
        return {"id": "msg", "type": "message", "role": "assistant", "status": status, "content": parts}

    def _event(self, name: str, **fields: Any) -> bytes:
        self._sequence_number += 1
        event = fields | {"sequence_number": self._sequence_number, "type": f"response.{name}"}
        return b"event: response.%b\ndata: %b\n\n" % (name.encode(), msgspec.json.encode(event))


# The simulator serves these routes.
LAYOUTS: dict[str, type[ReplyLayout]] = {
    CODECS["chat"].route: _Chat,
    CODECS["completions"].route: _Completions,
    CODECS["responses"].route: _Responses,
}
