"""The simulated engine behind an OpenAI-compatible API with vLLM's streams and counters."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any

import msgspec

from paircard_loadgen import ROUTES
from paircard_servers.simulated.http_server import Response
from paircard_servers.simulated.model import VOCABULARY, SimulatedEngine

_MAX_MODEL_LEN = 32768


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None


class _Body(msgspec.Struct):
    model: str
    messages: list[_Message] = []
    prompt: str = ""
    max_tokens: Annotated[int, msgspec.Meta(ge=1, le=_MAX_MODEL_LEN)] = 16
    stream: bool = False
    stream_options: dict[str, bool] = {}
    stop: str | list[str] | None = None
    return_token_ids: bool = False
    # There is no cache here, but a salt that vLLM would refuse is refused.
    cache_salt: Annotated[str, msgspec.Meta(pattern=r"^[^@/\\]{1,128}$")] | None = None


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
        if route not in ROUTES.values():
            return _error(404, f"There is no route {route}.")
        try:
            request = msgspec.json.decode(body, type=_Body)
        except ValueError as error:
            return _error(400, str(error))
        if request.model != model:
            return _error(404, f"There is no model '{request.model}'.")
        completion = _Completion(self.engine, request, chat=route == ROUTES["chat"])
        if request.stream:
            return Response(200, "text/event-stream", completion.stream())
        return _json(await completion.whole())


class _Completion:
    def __init__(self, engine: SimulatedEngine, request: _Body, chat: bool) -> None:
        self._engine, self._request, self._chat = engine, request, chat
        self._prompt = request.prompt + "\n".join(str(message.content or "") for message in request.messages)
        self._prompt_tokens, self._tokens = len(self._prompt.split()), 0

    async def _steps(self) -> AsyncGenerator[tuple[str, list[int], str | None]]:
        """Text, token ids and finish reason. Text that may begin a stop string is held back."""
        stop = self._request.stop
        stops = [text for text in ([stop] if isinstance(stop, str) else stop or []) if text]
        held, hold = "", max(map(len, stops), default=1) - 1
        async with contextlib.aclosing(
            self._engine.generate(self._prompt, self._request.max_tokens)
        ) as steps:
            async for step in steps:
                for count, token in enumerate(step, 1):
                    held += VOCABULARY[token]
                    self._tokens += 1
                    if found := [held.index(text) for text in stops if text in held]:
                        yield held[: min(found)], step[:count], "stop"
                        return
                last = self._tokens == self._request.max_tokens
                cut = len(held) if last else max(0, len(held) - hold)
                yield held[:cut], step, "length" if last else None
                held = held[cut:]

    def _envelope(self, choice: dict[str, Any] | None, usage: bool) -> dict[str, Any]:
        kind = "chat.completion.chunk" if self._request.stream else "chat.completion"
        reply: dict[str, Any] = {
            "id": "simulated",
            "object": kind if self._chat else "text_completion",
            "created": 0,
            "model": self._request.model,
            "choices": [] if choice is None else [{"index": 0, "finish_reason": None, **choice}],
        }
        if usage:
            prompt, output = self._prompt_tokens, self._tokens
            reply["usage"] = {
                "prompt_tokens": prompt,
                "completion_tokens": output,
                "total_tokens": prompt + output,
            }
        return reply

    async def whole(self) -> dict[str, Any]:
        steps = [step async for step in self._steps()]
        text = "".join(step[0] for step in steps)
        output = {"message": {"role": "assistant", "content": text}} if self._chat else {"text": text}
        return self._envelope({**output, "finish_reason": steps[-1][2]}, usage=True)

    async def stream(self) -> AsyncGenerator[bytes]:
        options = self._request.stream_options
        running = options.get("continuous_usage_stats", False)

        def event(choice: dict[str, Any] | None, usage: bool) -> bytes:
            return b"data: %b\n\n" % msgspec.json.encode(self._envelope(choice, usage))

        if self._chat:
            yield event({"delta": {"role": "assistant", "content": ""}}, running)
        async with contextlib.aclosing(self._steps()) as steps:
            async for text, tokens, finish in steps:
                choice: dict[str, Any] = {"delta": {"content": text}} if self._chat else {"text": text}
                if self._request.return_token_ids:
                    choice["token_ids"] = tokens
                yield event({**choice, "finish_reason": finish}, running)
        if options.get("include_usage"):
            yield event(None, usage=True)
        yield b"data: [DONE]\n\n"
