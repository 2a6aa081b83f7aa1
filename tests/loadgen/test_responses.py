"""The Responses API: its requests, its events, and whole runs through it."""

import json
from collections import Counter

import pytest
from helpers import CAPTURES, PAIR, SMALL_LOAD, cli, lines, read, write
from loads import new_reply, record_of
from runs import attach, simulated

from paircard.evidence import defect_of
from paircard.plan import resolve_flags
from paircard_loadgen import Endpoint, InputError, Record, Request, Settings, check_fields, negotiate
from paircard_loadgen.record import ToolCall
from paircard_servers import minimal_exchanges
from paircard_servers.engines import known_extra_fields

ADD = {"name": "add", "parameters": {"type": "object", "required": ["a"]}}


def body_of(messages=None, shared=None, **extra):
    request = Request(0, "w", "k", "" if messages else "Hi", 9, messages=messages, extra=extra or None)
    return Settings("m", "responses", extra=shared).body(request)


def test_a_plain_request_has_only_this_api_s_fields_and_is_not_stored():
    assert body_of() == {
        "model": "m",
        "input": [{"role": "user", "content": "Hi"}],
        "max_output_tokens": 9,
        "stream": True,
        "store": False,
        "temperature": 0,
        "top_p": 1,
        "seed": 0,
    }


def test_a_conversation_becomes_items():
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    image = {"type": "image_url", "image_url": {"url": "data:,", "detail": "low"}}
    messages = [
        {"role": "system", "content": "s"},
        {"role": "user", "content": [image, {"type": "text", "text": "u"}]},
        {"role": "assistant", "content": None, "reasoning": "r", "tool_calls": [call]},
        {"role": "tool", "content": "3", "tool_call_id": "c1", "name": "add"},
        {"role": "assistant", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
    ]
    sent_image = {"type": "input_image", "image_url": "data:,", "detail": "low"}
    reasoning = [{"type": "reasoning_text", "text": "r"}]
    assert body_of(messages)["input"] == [
        {"role": "system", "content": "s"},
        {"role": "user", "content": [sent_image, {"type": "input_text", "text": "u"}]},
        {"type": "reasoning", "id": "rs_2", "summary": [], "content": reasoning},
        {"type": "function_call", "call_id": "c1", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "3"},
        {"role": "assistant", "content": "a\nb"},
    ]


@pytest.mark.parametrize(
    ("chat", "responses"),
    [
        ({"tools": [{"type": "function", "function": ADD}]}, {"tools": [{"type": "function", **ADD}]}),
        ({"tools": [{"type": "function", **ADD}]}, {"tools": [{"type": "function", **ADD}]}),
        (
            {"tool_choice": {"type": "function", "function": {"name": "add"}}},
            {"tool_choice": {"type": "function", "name": "add"}},
        ),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}}},
            {"text": {"format": {"type": "json_schema", "name": "n", "schema": {}}}},
        ),
        ({"response_format": {"type": "json_object"}}, {"text": {"format": {"type": "json_object"}}}),
        (
            {"reasoning_effort": "low", "reasoning": {"summary": "auto"}},
            {"reasoning": {"summary": "auto", "effort": "low"}},
        ),
    ],
)
def test_further_fields_are_reworded(chat, responses):
    plain = body_of()
    assert {name: value for name, value in body_of(**chat).items() if name not in plain} == responses


def test_the_run_s_own_fields_are_reworded_too():
    assert body_of(shared={"reasoning_effort": "low"})["reasoning"] == {"effort": "low"}


@pytest.mark.parametrize("name", ["input", "max_output_tokens", "enable_response_messages"])
def test_a_user_may_not_set_what_paircard_does(name):
    with pytest.raises(InputError, match=name):
        check_fields({name: 1})


@pytest.mark.parametrize(("arguments", "defect"), [('{"a": 1}', None), ("{}", "tool_call")])
def test_a_call_is_held_to_a_tool_in_this_api_s_layout(arguments, defect):
    record = Record(0, 0, 0, finish_reason="tool_calls", tool_calls=[ToolCall("add", arguments)])
    assert defect_of(record, {"tools": [{"type": "function", **ADD}]}) == defect


def typed(kind, **fields):
    data = json.dumps({**fields, "type": f"response.{kind}"})
    return f"event: response.{kind}\ndata: {data}\n\n".encode()


def text(delta):
    return typed("output_text.delta", output_index=1, delta=delta)


def end(kind="completed", tokens=4, reasoning=0, **response):
    details = {
        "input_tokens_details": {"cached_tokens": 3},
        "output_tokens_details": {"reasoning_tokens": reasoning},
    }
    usage = {"input_tokens": 7, "output_tokens": tokens, **details}
    return typed(kind, response={"status": kind, "usage": usage} | response)


def every_10_ms(*events):
    return record_of(*((10 * number, event) for number, event in enumerate(events, 1)), api="responses")


CALL = {"type": "function_call", "name": "add", "arguments": ""}
CLOSED = typed("output_item.done", output_index=1, item={"type": "message"})


def test_reasoning_text_and_a_call_are_timed_and_kept_apart():
    record = every_10_ms(
        typed("created", response={"status": "in_progress", "usage": None}),
        typed("output_item.added", output_index=0, item={"type": "reasoning"}),
        typed("reasoning_text.delta", output_index=0, delta="hm "),
        text("Hello"),
        typed("output_item.added", output_index=2, item=CALL),
        typed("function_call_arguments.delta", output_index=2, delta="{}"),
        typed("output_item.done", output_index=2, item=CALL | {"arguments": "{}"}),
        end(reasoning=1),
    )
    assert record.error is None
    assert record.text == "hm Helloadd{}"
    assert record.content == "Hello"
    assert record.tool_calls == [ToolCall("add", "{}")]
    assert record.finish_reason == "tool_calls"
    assert record.ttft_ms == 30
    assert record.gaps_us == [10_000] * 3
    assert record.latency_ms == 60
    assert record.prompt_tokens == 7
    assert record.cached_tokens == 3
    assert record.output_tokens == 4


@pytest.mark.parametrize("place", [{"output_index": 0}, {}])
def test_arguments_may_come_only_when_the_call_closes(place):
    events = [typed("output_item.added", item=CALL, **place)]
    events.append(typed("output_item.done", item=CALL | {"arguments": "{}"}, **place))
    assert every_10_ms(*events, end()).tool_calls == [ToolCall("add", "{}")]


@pytest.mark.parametrize("ids", [{}, {"output_messages": [{"tokens": [5, 6, 2]}]}])
def test_an_end_token_came_when_the_last_item_closed(ids):
    record = every_10_ms(text("a"), text("b"), CLOSED, end(tokens=3, **ids))
    assert record.latency_ms == 30
    assert record.finish_reason == "stop"


def test_a_summary_of_hidden_reasoning_is_no_output():
    record = every_10_ms(
        typed("reasoning_summary_text.delta", delta="I think"), text("a"), end(tokens=9, reasoning=8)
    )
    assert record.text == "a"
    assert record.ttft_ms == 20
    assert record.hidden_tokens == 8


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        (end("incomplete", incomplete_details={"reason": "max_output_tokens"}), "length"),
        (end("incomplete", incomplete_details={"reason": "content_filter"}), "content_filter"),
        (end(status="incomplete"), "length"),
    ],
)
def test_an_incomplete_reply_has_the_chat_api_s_reason(ending, reason):
    assert every_10_ms(text("a"), ending).finish_reason == reason


@pytest.mark.parametrize(
    ("ending", "error", "words"),
    [
        (CLOSED, "truncated", "ended"),
        (end("failed", error={"message": "no memory"}), "server_error", "no memory"),
        (end(status="cancelled"), "server_error", "cancelled"),
        (b'event: error\ndata: {"type": "error", "message": "no memory"}\n\n', "server_error", "no memory"),
        (b'data: {"error": {"message": "no memory"}}\n\n', "server_error", "no memory"),
        (end(tokens=-1), "bad_stream", "output_tokens"),
    ],
)
def test_a_reply_that_does_not_end_well_fails(ending, error, words):
    record = every_10_ms(text("a"), ending)
    assert record.error == error
    assert words in record.message


def test_a_run_of_text_gives_the_same_record_as_its_events_one_by_one():
    events = [*map(text, "abcdef"), CLOSED, end(tokens=7)]
    reply = new_reply("responses")
    reply.feed(events[0], 0.01)
    reply.put_off(events[1:], [number / 100 for number in range(2, len(events) + 1)])
    assert reply.finish(origin=0.0, now=99.0) == every_10_ms(*events)


def test_vllm_s_stream_of_text_ends_with_its_token_ids():
    record = every_10_ms((CAPTURES / "text.responses.sse").read_bytes())
    assert record.text == "The sea is a vast and mysterious realm"
    assert record.finish_reason == "length"
    assert record.output_tokens == len(record.token_ids) == 8
    assert record.prompt_tokens == len(record.prompt_token_ids) == 26


def test_vllm_s_stream_of_two_calls_keeps_them_apart():
    record = every_10_ms((CAPTURES / "tools.responses.sse").read_bytes())
    assert record.tool_calls == [ToolCall("weather", "true")] * 2
    assert record.output_tokens == 60


def test_only_the_engine_s_fields_that_this_route_reads_are_counted_on(simulate):
    settings = negotiate(Endpoint(simulate()), Settings("simulated", "responses"), 120, known_extra_fields())
    fields = settings.capabilities.extra_fields
    assert fields.cache_salt == "cache_salt"
    assert fields.token_ids == "enable_response_messages"
    assert fields.logprobs_by_id is None
    assert fields.running_usage is None


def test_the_sdk_s_replies_are_saved_like_chat_s(simulate):
    endpoint = Endpoint(simulate())
    chat = minimal_exchanges(endpoint, Settings("simulated"), timeout_s=120)
    exchanges = minimal_exchanges(endpoint, Settings("simulated", "responses"), timeout_s=120)
    assert exchanges["whole"].text() == chat["whole"].text()
    assert exchanges["streamed"].text() == chat["whole"].text()
    assert exchanges["streamed"].replies[-1]["usage"]["completion_tokens"] == 16


@pytest.mark.parametrize("workload", ["short", "agent"])
def test_a_bench_gets_the_same_replies_and_counts_as_by_chat(tmp_path, simulate, workload):
    url = simulate(draft_tokens=2)
    replies = {}
    for api in ("chat", "responses"):
        flags = (
            "--workload",
            workload,
            "--concurrency",
            1,
            "--requests",
            3,
            "--max-tokens",
            6,
            "--warmup",
            0,
        )
        assert cli("bench", url, "--out", tmp_path / api, "--api", api, *flags).exit_code == 0
        keys = ("text", "prompt_tokens", "output_tokens", "finish_reason")
        replies[api] = [[record[key] for key in keys] for record in lines(tmp_path / api, "records/*")]
    assert replies["responses"] == replies["chat"]


def test_a_pair_passes_the_gates_on_replies(tmp_path, simulate, nominal_time):
    arms = attach(simulate(model="target"), simulate(model="target", draft_tokens=3))
    load = f'{SMALL_LOAD}api = "responses"\nrounds = 2\nmax_rounds = 2\n'
    plan = f"{PAIR}{load}{arms}[sampling]\ntemperature = 0.0"
    cli("run", write(tmp_path / "plan.toml", plan), "--out", tmp_path / "out")
    statuses = {
        finding["code"]: finding["status"] for finding in read(tmp_path / "out" / "card.json")["findings"]
    }
    assert statuses["reply_format"] == "pass"
    assert statuses["answers"] == "pass"


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"prompt": "a", "documents": [{"text": "d"}]}, "'documents'"),
        ({"messages": [{"role": "user", "content": "a", "name": "Ann"}]}, "a message with a 'name'"),
        (
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            "a part of the type 'input_audio'",
        ),
    ],
)
def test_a_row_that_this_api_cannot_say_is_refused(tmp_path, row, words):
    file = write(tmp_path / "rows.jsonl", json.dumps(row))
    with pytest.raises(InputError, match=f"line 1 has {words}"):
        resolve_flags({"workload": str(file), "api": "responses"}).read_prompts(tmp_path)


def test_a_field_that_only_chat_has_is_refused():
    with pytest.raises(InputError, match="--body: the responses API has no 'bad_words'"):
        resolve_flags({"api": "responses", "body": {"bad_words": ["a"]}})


def test_a_pair_that_samples_tests_the_sampler_through_chat(tmp_path, serve, nominal_time):
    routes = Counter()

    def server(**behaviour):
        respond = simulated(model="target", **behaviour)

        async def handler(route, body):
            if b'"top_logprobs"' in body:
                routes[route] += 1
            return await respond(route, body)

        return serve(handler)

    load = f'{SMALL_LOAD}api = "responses"\nrounds = 2\nmax_rounds = 2\n'
    plan = f"{PAIR}{load}{attach(server(), server(draft_tokens=3))}[sampling]\ntemperature = 0.7"
    cli("run", write(tmp_path / "plan.toml", plan), "--out", tmp_path / "out")
    assert list(routes) == ["/v1/chat/completions"]
