"""The simulated engine behind an OpenAI-compatible API with vLLM's streams and counters."""

import contextlib
from collections.abc import AsyncGenerator, Callable
from typing import Annotated, Any, NamedTuple

import msgspec

from paircard_loadgen import CODECS
from paircard_servers.simulated.http_server import Response
from paircard_servers.simulated.model import VOCABULARY, SimulatedEngine, prompt_token_ids

_MAX_MODEL_LEN = 32768
_Json = dict[str, Any]


class _ReplyLayout(NamedTuple):
    """How one API words a reply."""

    # The `object` of a whole reply, and of a chunk.
    whole_object: str
    chunk_object: str
    # These make the choice that holds a text.
    whole_choice: Callable[[str], _Json]
    chunk_choice: Callable[[str], _Json]
    # The choice of the chunk that opens a stream, if the API has one.
    opening_choice: _Json | None = None


# The simulator serves these routes.
_LAYOUTS = {
    CODECS["chat"].route: _ReplyLayout(
        whole_object="chat.completion",
        chunk_object="chat.completion.chunk",
        whole_choice=lambda text: {"message": {"role": "assistant", "content": text}},
        chunk_choice=lambda text: {"delta": {"content": text}},
        opening_choice={"delta": {"role": "assistant", "content": ""}},
    ),
    CODECS["completions"].route: _ReplyLayout(
        whole_object="text_completion",
        chunk_object="text_completion",
        whole_choice=lambda text: {"text": text},
        chunk_choice=lambda text: {"text": text},
    ),
}


class _Message(msgspec.Struct):
    content: str | list[_Json] | None = None


class _Body(msgspec.Struct):
    model: str
    messages: list[_Message] = []
    # Token ids stand for a prompt and its answer, which are to be scored.
    prompt: str | list[Annotated[int, msgspec.Meta(ge=0)]] = ""
    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=_MAX_MODEL_LEN)] = 16
    stream: bool = False
    stream_options: dict[str, bool] = {}
    stop: str | list[str] | None = None
    return_token_ids: bool = False
    # There is no cache here, but a salt that vLLM would refuse is refused.
    cache_salt: Annotated[str, msgspec.Meta(pattern=r"^[^@/\\]{1,128}$")] | None = None


class _Step(NamedTuple):
    text: str
    token_ids: list[int]
    finish_reason: str | None


def _json(value: Any, status: int = 200) -> Response:
    return Response(status, "application/json", msgspec.json.encode(value))


def _error(status: int, message: str) -> Response:
    return _json({"error": {"message": message, "code": status}}, status)


class Simulator:
    def __init__(self, engine: SimulatedEngine) -> None:
        self.engine = engine

    async def respond(self, route: str, body: bytes) -> Response:
        model = self.engine.behaviour.model
        if route == "/health":
            return _json({})
        if route == "/version":
            return _json({"version": "SIMULATED", "simulated": True})
        if route == "/metrics":
            return Response(200, "text/plain", self.engine.metrics().encode())
        if route == "/v1/models":
            card = {"id": model, "object": "model", "max_model_len": _MAX_MODEL_LEN}
            return _json({"object": "list", "data": [card]})
        if route not in _LAYOUTS:
            return _error(404, f"There is no route {route}.")
        try:
            request = msgspec.json.decode(body, type=_Body)
        except ValueError as error:
            return _error(400, str(error))
        if request.model != model:
            return _error(404, f"There is no model '{request.model}'.")
        if isinstance(request.prompt, list):
            return _json({"choices": [{"prompt_logprobs": self._prompt_logprobs(request.prompt)}]})
        completion = _Completion(self.engine, request, _LAYOUTS[route])
        if request.stream:
            return Response(200, "text/event-stream", completion.stream())
        return _json(await completion.whole())

    def _prompt_logprobs(self, token_ids: list[int]) -> list[dict[int, _Json]]:
        words = dict(enumerate(VOCABULARY))
        return [
            {
                token: {"logprob": logprob, "decoded_token": words.get(token)}
                for token, logprob in listed.items()
            }
            for listed in self.engine.logprobs(token_ids)
        ]


class _Completion:
    def __init__(self, engine: SimulatedEngine, request: _Body, layout: _ReplyLayout) -> None:
        self._engine = engine
        self._request = request
        self._layout = layout
        self._prompt = str(request.prompt) + "\n".join(
            str(message.content or "") for message in request.messages
        )
        self._prompt_tokens = len(self._prompt.split())
        self._output_tokens = 0

    async def whole(self) -> _Json:
        steps = [step async for step in self._steps()]
        choice = self._layout.whole_choice("".join(step.text for step in steps))
        return self._envelope(choice | {"finish_reason": steps[-1].finish_reason}, with_usage=True)

    async def stream(self) -> AsyncGenerator[bytes]:
        options = self._request.stream_options
        running_usage = options.get("continuous_usage_stats", False)
        unsent_prompt_ids = prompt_token_ids(self._prompt) if self._request.return_token_ids else None
        if self._layout.opening_choice:
            yield self._event(self._layout.opening_choice, with_usage=running_usage)
        async with contextlib.aclosing(self._steps()) as steps:
            async for step in steps:
                choice = self._layout.chunk_choice(step.text)
                if self._request.return_token_ids:
                    choice["token_ids"] = step.token_ids
                    choice["prompt_token_ids"] = unsent_prompt_ids
                    unsent_prompt_ids = None
                yield self._event(choice | {"finish_reason": step.finish_reason}, with_usage=running_usage)
        if options.get("include_usage"):
            yield self._event(None, with_usage=True)
        yield b"data: [DONE]\n\n"

    async def _steps(self) -> AsyncGenerator[_Step]:
        """The engine's steps as text. Text that may begin a stop string is held back."""
        request = self._request
        listed_stops = [request.stop] if isinstance(request.stop, str) else request.stop or []
        stops = [stop for stop in listed_stops if stop]
        held_chars = max(map(len, stops), default=1) - 1
        unsent = ""
        async with contextlib.aclosing(self._engine.generate(self._prompt, request.max_tokens)) as steps:
            async for token_ids in steps:
                for count, token_id in enumerate(token_ids, start=1):
                    unsent += VOCABULARY[token_id]
                    self._output_tokens += 1
                    stop_positions = [unsent.index(stop) for stop in stops if stop in unsent]
                    if stop_positions:
                        yield _Step(unsent[: min(stop_positions)], token_ids[:count], "stop")
                        return
                is_last = self._output_tokens == request.max_tokens
                sent_chars = len(unsent) if is_last else max(0, len(unsent) - held_chars)
                yield _Step(unsent[:sent_chars], token_ids, "length" if is_last else None)
                unsent = unsent[sent_chars:]

    def _event(self, choice: _Json | None, with_usage: bool) -> bytes:
        return b"data: %b\n\n" % msgspec.json.encode(self._envelope(choice, with_usage))

    def _envelope(self, choice: _Json | None, with_usage: bool) -> _Json:
        reply: _Json = {
            "id": "simulated",
            "object": self._layout.chunk_object if self._request.stream else self._layout.whole_object,
            "created": 0,
            "model": self._request.model,
            "choices": [] if choice is None else [{"index": 0, "finish_reason": None, **choice}],
        }
        if with_usage:
            reply["usage"] = {
                "prompt_tokens": self._prompt_tokens,
                "completion_tokens": self._output_tokens,
                "total_tokens": self._prompt_tokens + self._output_tokens,
            }
        return reply
