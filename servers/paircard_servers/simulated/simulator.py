"""The simulated engine behind an OpenAI-compatible API with vLLM's streams and counters."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

import msgspec

from paircard_servers.simulated.http_server import Response
from paircard_servers.simulated.layouts import LAYOUTS, MAX_MODEL_LEN, Body, Json, ReplyLayout, Step
from paircard_servers.simulated.model import VOCABULARY, SimulatedEngine, prompt_token_ids


def _json(value: Any, status: int = 200) -> Response:
    return Response(status, "application/json", msgspec.json.encode(value))


def _error(status: int, message: str) -> Response:
    return _json({"error": {"message": message, "code": status}}, status)


class Simulator:
    def __init__(self, engine: SimulatedEngine) -> None:
        self.engine = engine

    async def respond(self, route: str, body: bytes) -> Response:
        model = self.engine.behaviour.model
        adapters = self.engine.behaviour.adapters
        if route == "/health":
            return _json({})
        if route == "/version":
            return _json({"version": "SIMULATED", "simulated": True})
        if route == "/metrics":
            return Response(200, "text/plain", self.engine.metrics().encode())
        if route == "/v1/models":
            card = {"id": model, "object": "model", "max_model_len": MAX_MODEL_LEN}
            cards = [{"id": name, "object": "model", "parent": model} for name in adapters]
            return _json({"object": "list", "data": [card, *cards]})
        if route not in LAYOUTS:
            return _error(404, f"There is no route {route}.")
        try:
            request = msgspec.json.decode(body, type=Body)
        except ValueError as error:
            return _error(400, str(error))
        if request.model not in (model, *adapters):
            return _error(404, f"There is no model '{request.model}'.")
        adapter = request.model if request.model in adapters else None
        if isinstance(request.prompt, list):
            return _json({"choices": [{"prompt_logprobs": self._prompt_logprobs(request.prompt, adapter)}]})
        completion = _Completion(self.engine, request, adapter, LAYOUTS[route])
        if request.stream:
            return Response(200, "text/event-stream", completion.stream())
        return _json(await completion.whole())

    def _prompt_logprobs(self, token_ids: list[int], adapter: str | None) -> list[dict[int, Json]]:
        words = dict(enumerate(VOCABULARY))
        return [
            {
                token: {"logprob": logprob, "decoded_token": words.get(token)}
                for token, logprob in listed.items()
            }
            for listed in self.engine.logprobs(token_ids, adapter)
        ]


class _Completion:
    def __init__(
        self, engine: SimulatedEngine, request: Body, adapter: str | None, layout: type[ReplyLayout]
    ) -> None:
        self._engine = engine
        self._request = request
        self._adapter = adapter
        self._layout = layout(request, prompt_token_ids(request.text))

    async def whole(self) -> Json:
        async for step in self._steps():
            self._layout.add(step)
        return self._layout.whole()

    async def stream(self) -> AsyncGenerator[bytes]:
        for event in self._layout.opening():
            yield event
        async with contextlib.aclosing(self._steps()) as steps:
            async for step in steps:
                self._layout.add(step)
                for event in self._layout.events(step):
                    yield event
        for event in self._layout.closing():
            yield event

    async def _steps(self) -> AsyncGenerator[Step]:
        """The engine's steps as text. Text that may begin a stop string is held back."""
        request = self._request
        listed_stops = [request.stop] if isinstance(request.stop, str) else request.stop or []
        stops = [stop for stop in listed_stops if stop]
        held_chars = max(map(len, stops), default=1) - 1
        unsent = ""
        written = 0
        generated = self._engine.generate(request.text, request.limit, self._adapter)
        async with contextlib.aclosing(generated) as steps:
            async for token_ids in steps:
                for count, token_id in enumerate(token_ids, start=1):
                    unsent += VOCABULARY[token_id]
                    written += 1
                    stop_positions = [unsent.index(stop) for stop in stops if stop in unsent]
                    if stop_positions:
                        yield Step(unsent[: min(stop_positions)], token_ids[:count], "stop")
                        return
                is_last = written == request.limit
                sent_chars = len(unsent) if is_last else max(0, len(unsent) - held_chars)
                yield Step(unsent[:sent_chars], token_ids, "length" if is_last else None)
                unsent = unsent[sent_chars:]
