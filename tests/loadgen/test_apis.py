"""The codecs, and a third one that is registered here to show that an API takes nothing else."""

import json

import msgspec
import pytest
from helpers import http
from loads import record_of

from paircard_loadgen import (
    CODECS,
    Api,
    Capabilities,
    Codec,
    Endpoint,
    ErrorEvent,
    ExtraFields,
    InputError,
    Load,
    Request,
    Settings,
    check_fields,
    negotiate,
    records_of,
)
from paircard_loadgen.record import ToolCall
from paircard_servers import minimal_exchanges
from paircard_servers.engines import known_extra_fields


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"messages": [{"role": "user", "content": "p"}], "logprobs": True, "top_logprobs": 5}),
        ("completions", {"prompt": "p", "logprobs": 5}),
    ],
)
def test_each_api_words_the_prompt_and_the_logprobs_in_its_way(api, fields):
    capabilities = Capabilities(extra_fields=ExtraFields(logprobs_by_id="by_id"))
    body = Settings("m", api, capabilities=capabilities, top_logprobs=5).body(
        Request(0, "short", "copy", "p", 9)
    )
    names = body.keys() & {"messages", "prompt", "logprobs", "top_logprobs"}
    assert {name: body[name] for name in names} == fields


@pytest.mark.parametrize(
    ("api", "logprobs"),
    [
        ("chat", b'{"content": [{"top_logprobs": [{"token": "token_id:7", "logprob": -0.25}]}]}'),
        ("completions", b'{"top_logprobs": [{"token_id:7": -0.25}]}'),
    ],
)
def test_each_api_has_its_layout_of_logprobs(api, logprobs):
    data = b'data: {"choices": [{"text": "a", "token_ids": [7], "logprobs": %b}]}\n\n' % logprobs
    record = record_of((1, data), api=api)
    assert record.token_ids == [7]
    assert record.logprobs == [{7: -0.25}]


def test_a_setting_of_the_type_api_takes_the_registered_names_only():
    assert [msgspec.convert(name, Api) for name in CODECS] == list(CODECS)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert("chats", Api)


class TypedEvents(Codec):
    """A sketch of an API like OpenAI's Responses: typed events, flat tools, no choices and no [DONE]."""

    route = "/v1/responses"
    takes_conversations = True
    prompt_field = "input"
    limit_fields = ("max_output_tokens",)
    sdk_method = "responses.create"
    decode_event = msgspec.json.Decoder(dict).decode

    def prompt(self, request):
        return request.messages or request.prompt

    def row_fields(self, request):
        tools = (request.extra or {}).get("tools")
        return {"tools": [{"type": "function", **tool["function"]} for tool in tools]} if tools else None

    def usage_fields(self, running_option):
        return {}

    def logprobs_fields(self, count):
        return {"top_logprobs": count}

    def read_event(self, event, now, transcript):
        match event["type"]:
            case "response.output_text.delta":
                transcript.add_output(event["delta"], now)
            case "response.reasoning_text.delta":
                transcript.reasoning.append(event["delta"])
                transcript.add_output("", now)
            case "response.output_item.added":
                transcript.add_tool_call(event["output_index"], name=event["item"]["name"], arguments=None)
                transcript.add_output("", now)
            case "response.function_call_arguments.delta":
                transcript.add_tool_call(event["output_index"], name=None, arguments=event["delta"])
                transcript.add_output("", now)
            case "response.completed":
                transcript.record.prompt_tokens = event["response"]["usage"]["input_tokens"]
                transcript.output_tokens = event["response"]["usage"]["output_tokens"]
                transcript.set_finish_reason("stop", now)
                transcript.done = True
            case "response.failed":
                raise ErrorEvent

    def as_completion(self, reply):
        if reply.get("type") == "response.output_text.delta":
            return {"choices": [{"text": reply["delta"]}]}
        if reply.get("object") == "response":
            return {"choices": [{"text": reply["output"][0]["content"][0]["text"]}]}
        return None


def typed(kind, **fields):
    data = json.dumps({"type": f"response.{kind}", **fields})
    return f"event: response.{kind}\ndata: {data}\n\n".encode()


EVENTS = [
    typed("created"),
    typed("reasoning_text.delta", delta="hm "),
    typed("output_text.delta", delta="Hello"),
    typed("output_item.added", output_index=2, item={"name": "add"}),
    typed("function_call_arguments.delta", output_index=2, delta="{}"),
    typed("completed", response={"usage": {"input_tokens": 7, "output_tokens": 4}}),
]


@pytest.fixture
def third_api(monkeypatch):
    monkeypatch.setitem(CODECS, "typed", TypedEvents())


@pytest.fixture
def typed_server(third_api, raw_server):
    """Gives the URL of a server of the third API, and the bodies that it was sent."""
    bodies = []
    whole = json.dumps({"object": "response", "output": [{"content": [{"text": "Hello"}]}]}).encode()

    def script(head, body, socket):
        bodies.append(json.loads(body))
        if not head.startswith("POST /v1/responses "):
            socket.sendall(http(b"", 404))
        elif bodies[-1].get("stream"):
            socket.sendall(http(b"".join(EVENTS)))
        else:
            socket.sendall(http(whole).replace(b"\r\n", b"\r\nContent-Type: application/json\r\n", 1))
        return True

    return raw_server(script), bodies


@pytest.mark.parametrize("path", ["", "/v1/responses"])
def test_a_load_is_played_through_a_third_api(typed_server, path):
    url, bodies = typed_server
    endpoint = Endpoint(url + path)
    settings = negotiate(endpoint, Settings("m", "typed"), timeout_s=120, engine_fields=known_extra_fields())
    tools = {"tools": [{"type": "function", "function": {"name": "add"}}]}
    requests = [Request(number, "w", "k", "Greet me.", 9, extra=tools) for number in range(3)]
    records = records_of(Load(endpoint, settings, requests))
    assert bodies[-1]["input"] == "Greet me."
    assert bodies[-1]["max_output_tokens"] == 9
    assert bodies[-1]["tools"] == [{"type": "function", "name": "add"}]
    assert bodies[-1].keys().isdisjoint({"messages", "prompt", "max_tokens", "stream_options"})
    assert [record.error for record in records] == [None] * 3
    assert records[-1].text == "hm Helloadd{}"
    assert records[-1].content == "Hello"
    assert records[-1].tool_calls == [ToolCall("add", "{}")]
    assert records[-1].prompt_tokens == 7
    assert records[-1].output_tokens == 4


def test_a_third_api_is_timed_like_the_others(third_api):
    record = record_of(*((10 * number, data) for number, data in enumerate(EVENTS)), api="typed")
    assert record.ttft_ms == 10
    assert record.latency_ms == 40
    assert record.gaps_us == [10_000] * 3


@pytest.mark.parametrize(
    ("ending", "error"), [(b"", "truncated"), (typed("failed", message="m"), "server_error")]
)
def test_a_third_api_fails_like_the_others(third_api, ending, error):
    assert record_of((1, b"".join(EVENTS[:3]) + ending), api="typed").error == error


def test_a_third_api_has_minimal_exchanges(typed_server):
    url, _ = typed_server
    exchanges = minimal_exchanges(Endpoint(url), Settings("m", "typed"), timeout_s=120)
    assert exchanges["whole"].text() == "Hello"
    assert exchanges["streamed"].text() == "Hello"
    assert exchanges["whole"].max_tokens == 16


@pytest.mark.parametrize("name", ["input", "max_output_tokens"])
def test_a_user_may_not_set_the_fields_of_a_third_api(third_api, name):
    with pytest.raises(InputError, match="setting of its own"):
        check_fields({name: 1})
