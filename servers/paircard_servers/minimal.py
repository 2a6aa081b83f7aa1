"""Small requests through the openai SDK, kept as a real client reads them."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from paircard_loadgen import Dialect, Endpoint, MeasureError, Request, Settings, joined_fields
from paircard_servers.scrubbing import scrub, scrub_reply

_REQUEST = Request(-1, "minimal", "minimal", "Write two sentences about the sea.", 16)
# Without a chat template, a model may take a whole sentence for its end.
_OPENING = Request(-1, "minimal", "minimal", "The sea is", 16)
_MAX_BYTES = 4 << 20
# The SDK takes these as arguments. It refuses one that OpenAI lacks, such as top_k, so the rest go as extras.
_ARGUMENTS = ("model", "messages", "prompt", "stream")


class Exchange(msgspec.Struct, frozen=True):
    request: dict[str, Any]
    # One reply, or the chunks of a stream.
    replies: list[dict[str, Any]]
    error: str | None = None

    def choices(self) -> list[dict[str, Any]]:
        return [choice for reply in self.replies for choice in reply.get("choices") or []]

    def text(self, fields: tuple[str, ...] = ("content",)) -> str:
        parts = [c.get("message") or c.get("delta") or {"content": c.get("text")} for c in self.choices()]
        return "".join(str(part.get(field) or "") for part in parts for field in fields)


def _usual_case(name: str) -> str:
    """The SDK replaces its own Authorization only with one that is spelt alike."""
    return name.title() if name.lower() == "authorization" else name


def _limit_size(response: Any) -> None:
    read = response.iter_bytes

    def limited(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        size = 0
        for piece in read(*args, **kwargs):
            if (size := size + len(piece)) > _MAX_BYTES:
                raise MeasureError(f"the reply is larger than {_MAX_BYTES >> 20} MiB")
            yield piece

    response.iter_bytes = limited


def minimal_exchanges(endpoint: Endpoint, settings: Settings, timeout_s: float) -> dict[str, Exchange]:
    """A whole and a streamed reply, then both again with a stop string taken from the first."""
    import openai

    dialect = min(settings.dialect, Dialect.USAGE)
    plain = msgspec.structs.replace(settings, dialect=dialect, extra=None)
    streamed = plain.body(_REQUEST if settings.api == "chat" else _OPENING) | {"temperature": 0.0}
    streamed = {key: value for key, value in streamed.items() if key not in ("stop", "ignore_eos")}
    whole = {key: value for key, value in streamed.items() if not key.startswith("stream")}
    with openai.OpenAI(
        base_url=endpoint.address("/v1"),
        default_query=dict(parse_qsl(endpoint.query)),
        api_key="none",
        default_headers={_usual_case(name): value for name, value in endpoint.headers.items()},
        max_retries=0,
        timeout=timeout_s,
        http_client=openai.DefaultHttpxClient(
            trust_env=False,
            verify=endpoint.tls or True,
            proxy=endpoint.proxy.with_credentials if endpoint.proxy else None,
            follow_redirects=False,
            event_hooks={"response": [_limit_size]},
        ),
    ) as client:
        create: Any = client.chat.completions.create if settings.api == "chat" else client.completions.create

        def exchange(body: dict[str, Any]) -> Exchange:
            arguments = {key: body[key] for key in _ARGUMENTS if key in body}
            try:
                reply = create(**arguments, extra_body=body | joined_fields(settings.extra))
                parts = list(reply) if body.get("stream") else [reply]
                text = msgspec.json.encode([part.to_dict(warnings=False) for part in parts]).decode()
                return Exchange(body, msgspec.json.decode(scrub_reply(text)))
            except Exception as error:  # The SDK also passes on its transport's and its parser's errors.
                said = f"{type(error).__name__}: {getattr(error, 'body', None) or error.__cause__ or error}"
                return Exchange(body, [], scrub(endpoint.redact(said))[:500])

        found = {"whole": exchange(whole)}
        if found["whole"].error or not found["whole"].choices():
            problem = found["whole"].error or "the reply has no choices"
            raise MeasureError(f"A minimal request to {endpoint.url} failed ({problem}).")
        found["streamed"] = exchange(streamed)
        text = found["whole"].text()
        if len(text) >= 8:
            stop = {"stop": [text[len(text) // 2 :][:4]]}
            found |= {"whole_stop": exchange(whole | stop), "streamed_stop": exchange(streamed | stop)}
        return found
