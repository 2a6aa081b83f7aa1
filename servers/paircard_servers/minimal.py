"""Small requests through the openai SDK, kept as a real client reads them."""

from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import replace

from paircard_loadgen import CODECS, Endpoint, ExtraFields, MeasureError, Request, Settings, joined_fields
from paircard_servers.scrubbing import scrub, scrub_reply

if TYPE_CHECKING:
    import openai

_MAX_TOKENS = 16
_MAX_BYTES = 4 << 20


class Exchange(msgspec.Struct, frozen=True):
    request: dict[str, Any]
    # One reply or the chunks of a stream. Whichever API gave them, they have the layout of a completion.
    replies: list[dict[str, Any]]
    error: str | None = None

    @property
    def max_tokens(self) -> int:
        """The request's output limit, under whichever name it was sent."""
        names = (name for codec in CODECS.values() for name in codec.limit_fields)
        return next(int(self.request[name]) for name in names if name in self.request)

    def choices(self) -> list[dict[str, Any]]:
        return [choice for reply in self.replies for choice in reply.get("choices") or []]

    def text(self, fields: tuple[str, ...] = ("content",)) -> str:
        messages = [
            choice.get("message") or choice.get("delta") or {"content": choice.get("text")}
            for choice in self.choices()
        ]
        return "".join(str(message.get(field) or "") for message in messages for field in fields)


def minimal_exchanges(endpoint: Endpoint, settings: Settings, timeout_s: float) -> dict[str, Exchange]:
    """Asks for a whole and a streamed reply, and then for both again with a stop string from the first."""
    streamed_body = _plain_body(settings)
    whole_body = {name: value for name, value in streamed_body.items() if not name.startswith("stream")}
    with _sdk_client(endpoint, timeout_s) as client:

        def exchange(body: dict[str, Any]) -> Exchange:
            return _exchange(client, endpoint, settings, body)

        whole = exchange(whole_body)
        if whole.error or not whole.choices():
            problem = whole.error or "the reply has no choices"
            raise MeasureError(f"A minimal request to {endpoint.url} failed ({problem}).")
        exchanges = {"whole": whole, "streamed": exchange(streamed_body)}
        text = whole.text()
        if len(text) >= 8:
            middle = len(text) // 2
            stop = {"stop": [text[middle : middle + 4]]}
            exchanges["whole_stop"] = exchange(whole_body | stop)
            exchanges["streamed_stop"] = exchange(streamed_body | stop)
        return exchanges


def _plain_body(settings: Settings) -> dict[str, Any]:
    """A greedy, streamed request that may end by itself, without the engine's or the user's own fields."""
    plain = replace(
        settings,
        sampling=replace(settings.sampling, stop=(), ignore_eos=False),
        capabilities=replace(settings.capabilities, extra_fields=ExtraFields()),
        extra=None,
    )
    prompt = settings.codec.minimal_prompt
    request = Request(id=-1, workload="minimal", kind="minimal", prompt=prompt, max_tokens=_MAX_TOKENS)
    return plain.body(request) | {"temperature": 0.0}


def _exchange(
    client: "openai.OpenAI", endpoint: Endpoint, settings: Settings, body: dict[str, Any]
) -> Exchange:
    codec = settings.codec
    create = attrgetter(codec.sdk_method)(client)
    # The SDK refuses an argument that OpenAI lacks, such as top_k, so all but these go in its extra body.
    arguments = {name: body[name] for name in ("model", codec.prompt_field, "stream") if name in body}
    try:
        response = create(**arguments, extra_body=body | codec.worded(joined_fields(settings.extra)))
        parts = list(response) if body.get("stream") else [response]
        completions = (codec.as_completion(part.to_dict(warnings=False)) for part in parts)
        text = msgspec.json.encode([reply for reply in completions if reply is not None]).decode()
        return Exchange(body, replies=msgspec.json.decode(scrub_reply(text)))
    except Exception as error:  # The SDK also passes on its transport's and its parser's errors.
        cause = getattr(error, "body", None) or error.__cause__ or error
        message = scrub(endpoint.redact(f"{type(error).__name__}: {cause}"))
        return Exchange(body, replies=[], error=message[:500])


def _sdk_client(endpoint: Endpoint, timeout_s: float) -> "openai.OpenAI":
    import openai

    return openai.OpenAI(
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
    )


def _usual_case(name: str) -> str:
    """The SDK replaces its own Authorization only with one that is spelt alike."""
    return name.title() if name.lower() == "authorization" else name


def _limit_size(response: Any) -> None:
    read = response.iter_bytes

    def limited(*args: Any, **kwargs: Any) -> Iterator[bytes]:
        size = 0
        for piece in read(*args, **kwargs):
            size += len(piece)
            if size > _MAX_BYTES:
                raise MeasureError(f"the reply is larger than {_MAX_BYTES >> 20} MiB")
            yield piece

    response.iter_bytes = limited
