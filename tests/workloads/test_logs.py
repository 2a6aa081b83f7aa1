"""Request logs: each program's layout gives the request that was sent, and what is not sent is told."""

import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paircard_loadgen import InputError
from paircard_workloads import FileSource, LogFile, Prompts, RequestLog

TIME_S = 1_800_000_000
IMAGE = "data:image/png;base64,QUJD"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FLAT_TOOL = {"type": "function", "name": "weather", "parameters": SCHEMA}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
ARGUMENTS = '{"city": "Oslo"}'
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
PARTS = [{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": IMAGE}}]
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": PARTS},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "content": "rain", "tool_call_id": "c1"},
]
SETTINGS = {"temperature": 0.7, "top_p": 0.9, "max_tokens": 40}
BODY = {"model": "m", "messages": MESSAGES, "tools": [TOOL], **SETTINGS}
RESPONSES_BODY = {
    "model": "m",
    "instructions": "Be brief.",
    "input": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "Where?"},
                {"type": "input_image", "image_url": IMAGE},
            ],
        },
        {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c1", "output": "rain"},
    ],
    "tools": [FLAT_TOOL],
    "temperature": 0.7,
    "top_p": 0.9,
    "max_output_tokens": 40,
}
OTEL_MESSAGES = [
    {
        "role": "user",
        "parts": [
            {"type": "text", "content": "Where?"},
            {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "QUJD"},
        ],
    },
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "rain"}]},
]
OTEL_SETTINGS = {f"gen_ai.request.{name}": value for name, value in (SETTINGS | {"model": "m"}).items()}
ATTRIBUTES = OTEL_SETTINGS | {
    "gen_ai.operation.name": "chat",
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": json.dumps(OTEL_MESSAGES),
    "gen_ai.tool.definitions": json.dumps([FLAT_TOOL]),
}
NUMBERED_ATTRIBUTES = OTEL_SETTINGS | {
    "llm.request.type": "chat",
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": json.dumps(PARTS),
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.id": "c1",
    "gen_ai.prompt.2.tool_calls.0.name": "weather",
    "gen_ai.prompt.2.tool_calls.0.arguments": ARGUMENTS,
    "gen_ai.prompt.10.role": "tool",
    "gen_ai.prompt.10.content": "rain",
    "gen_ai.prompt.10.tool_call_id": "c1",
    "llm.request.functions.0.name": "weather",
    "llm.request.functions.0.parameters": json.dumps(SCHEMA),
}


def date(second):
    return f"2027-01-15T08:00:{second:06.3f}Z"


def any_value(value):
    match value:
        case dict():
            return {"kvlistValue": {"values": key_values(value)}}
        case list():
            return {"arrayValue": {"values": list(map(any_value, value))}}
        case int():
            return {"intValue": str(value)}
    return {"doubleValue" if isinstance(value, float) else "stringValue": value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def nanoseconds(second):
    return str(TIME_S * 10**9 + round(second * 1e9))


def otlp(second, attributes=ATTRIBUTES, **span):
    chat = {"startTimeUnixNano": nanoseconds(second), "attributes": key_values(attributes), **span}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [chat]}]}]}


def otlp_event(second, **record):
    attributes = key_values(ATTRIBUTES | {"gen_ai.input.messages": OTEL_MESSAGES})
    event = {"timeUnixNano": nanoseconds(second), "attributes": attributes, **record}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [event]}]}]}


def litellm(second, **fields):
    row = {"call_type": "acompletion", "status": "success", "startTime": TIME_S + second, "model": "m"}
    return row | {"messages": MESSAGES, "model_parameters": SETTINGS | {"tools": [TOOL]}} | fields


def langfuse(second, **fields):
    row = {"type": "GENERATION", "startTime": date(second), "model": "m", "modelParameters": SETTINGS}
    return row | {"input": {"messages": MESSAGES, "tools": [TOOL]}} | fields


def gateway(second, body=BODY, **fields):
    return {
        "timestamp": date(second),
        "path": "/v1/chat/completions",
        "status": 200,
        "request": body,
    } | fields


def asking(text, **fields):
    return {"messages": [{"role": "user", "content": text}], "max_tokens": 8} | fields


LAYOUTS = {
    "bare": lambda second: BODY | {"timestamp": (TIME_S + second) * 1000},
    "bare responses": lambda second: RESPONSES_BODY | {"created_at": TIME_S + second},
    "gateway": gateway,
    "gateway responses": lambda second: gateway(second, RESPONSES_BODY, path="/v1/responses"),
    "body as text": lambda second: {
        "@timestamp": date(second),
        "request": {"method": "POST", "uri": "/v1/chat/completions?x=1", "body": json.dumps(BODY)},
        "response": {"status": 200},
    },
    "litellm": litellm,
    "litellm responses": lambda second: litellm(
        second,
        call_type="aresponses",
        messages=RESPONSES_BODY["input"],
        model_parameters={key: value for key, value in RESPONSES_BODY.items() if key != "input"},
    ),
    "litellm spend": lambda second: {
        "call_type": "acompletion",
        "startTime": date(second).replace("T", " "),
        "messages": "{}",
        "cache_hit": "False",
        "proxy_server_request": json.dumps(BODY | {"litellm_call_id": "1", "metadata": {"a": 1}}),
    },
    "langfuse": langfuse,
    "langfuse blob": lambda second: {
        "type": "GENERATION",
        "start_time": date(second).replace("T", " ").removesuffix("Z"),
        "provided_model_name": "m",
        "model_parameters": json.dumps(SETTINGS),
        "input": json.dumps({"tools": [TOOL], "messages": MESSAGES}),
    },
    "langfuse langchain": lambda second: langfuse(
        second, input=[*MESSAGES, {"role": "tool", "content": TOOL}]
    ),
    "otlp": otlp,
    "otlp events": otlp_event,
    "otlp numbered": lambda second: otlp(second, NUMBERED_ATTRIBUTES),
    "console spans": lambda second: {"context": {}, "start_time": date(second), "attributes": ATTRIBUTES},
    "flat spans": lambda second: {"start_time": date(second), **ATTRIBUTES},
}


def as_table(path, rows):
    cells = [{key: v if isinstance(v, str) else json.dumps(v) for key, v in row.items()} for row in rows]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(cells), path)
        return
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(cells)


@pytest.fixture
def saved(tmp_path):
    def save(*rows, name="log.jsonl"):
        path = tmp_path / name
        text = "".join(json.dumps(row) + "\n" for row in rows)
        if path.suffix in (".csv", ".parquet"):
            as_table(path, rows)
        elif path.suffix == ".json":
            path.write_text(json.dumps({"data": rows, "meta": {"page": 1}}, indent=2))
        else:
            path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
        return path

    return save


def replayed(path, start_s=0, seconds=None, requests=None, rounds=1, skip=0, fields=None, unit=None):
    log = RequestLog(LogFile.at(path, fields), start_s, unit, row_sampling=True)
    assert log.has_requests(may_be_filled=False)
    return log.source(log.cut(seconds, requests, 1, rounds, skip), 1, "chat", None)


def as_file(path, api="chat", **options):
    return FileSource.read(path, api, shuffled=False, **options)


def texts(source, first=0):
    return [source.request(0, first + index).plain_text for index in range(source.stretch_size)]


def assert_is_the_request(source):
    request = source.request(0, 0)
    assert request.messages == MESSAGES
    assert request.extra == {"tools": [TOOL]}
    assert request.sampling == {"temperature": 0.7, "top_p": 0.9}
    assert request.max_tokens == 40
    assert request.model == "m"
    assert source.content.changes == {}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_request_that_was_sent_and_its_time(saved, layout):
    path = saved(*map(LAYOUTS[layout], (1, 3.5)))
    assert_is_the_request(as_file(path))
    assert_is_the_request(replayed(path))
    assert replayed(path).times(0) == [0, 2.5]


@pytest.mark.parametrize("name", ["log.json", "log.jsonl.gz", "log.csv", "log.parquet"])
@pytest.mark.parametrize("layout", ["bare", "gateway", "litellm", "langfuse blob", "flat spans"])
def test_a_log_may_be_saved_in_any_format(saved, layout, name):
    path = saved(*map(LAYOUTS[layout], (1, 3.5)), name=name)
    assert_is_the_request(as_file(path))
    assert_is_the_request(replayed(path))
    assert replayed(path).times(0) == [0, 2.5]


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_fields_map_any_other_layout(saved, name):
    def row(second, code="ok"):
        call = {"turns": MESSAGES, "options": SETTINGS | {"tools": [TOOL], "model": "m"}}
        return {"seen.at": date(second), "result": code, "text": "no prompt", "call": call}

    fields = {"timestamp": "seen.at", "status": "result", "messages": "call.turns", "request": "call.options"}
    source = replayed(saved(row(1), row(2, "error"), row(3), name=name), fields=fields)
    assert_is_the_request(source)
    assert source.times(0) == [0, 2]


def test_a_mapped_field_outranks_the_layout_s(saved):
    path = saved(langfuse(1, name="triage", metadata={"limit": 7}))
    (request,) = as_file(path, field_paths={"kind": "name", "max_tokens": "metadata.limit"}).content.rows
    assert request.kind == "triage"
    assert request.max_tokens == 7
    assert request.messages == MESSAGES


FAILED = "1 that failed"
OTHER = "1 for other routes or operations"
OTHER_API = "1 that asked for text by another API than OpenAI's"
BROKEN_BODY = '{"messages": [{"ro'
NO_PROMPT = "1 with no prompt, or a redacted one"


@pytest.mark.parametrize(
    ("row", "told"),
    [
        (gateway(2, status=503), FAILED),
        (gateway(2, status="Failed"), FAILED),
        (gateway(2, status=None, error={"message": "x"}), FAILED),
        (gateway(2, status=None, response={"status_code": 429}), FAILED),
        (gateway(2, {"input": "a"}, path="/v1/embeddings"), OTHER),
        (gateway(2, None, path="/health"), OTHER),
        (gateway(2, None, path="/v1/responses", method="GET"), OTHER),
        (gateway(2, {"prompt": [1, 2]}, path="/v1/completions"), NO_PROMPT),
        (gateway(2, BROKEN_BODY, status=400), FAILED),
        (gateway(2, BROKEN_BODY, path="/v1/files"), OTHER),
        ({"time": date(2), "request": {"body": BROKEN_BODY}, "response": {"status": 413}}, FAILED),
        ({"time": date(2), "request": {"uri": "/tokenize", "body": BROKEN_BODY}}, OTHER),
        (gateway(2, path="/v1/messages?beta=true"), OTHER_API),
        (gateway(2, path="/v1/messages", status=529), FAILED),
        (gateway(2, path="/v1/messages/count_tokens"), OTHER),
        (gateway(2, {"text": "a"}, path="/generate"), OTHER_API),
        (litellm(2, call_type="anthropic_messages"), OTHER_API),
        (litellm(2, status="failure"), FAILED),
        (litellm(2, call_type="aembedding"), OTHER),
        (litellm(2, cache_hit=True), "1 that the gateway answered from its cache"),
        (litellm(2, messages=[{"role": "user", "content": "redacted-by-litellm"}]), NO_PROMPT),
        (litellm(2, messages={}), NO_PROMPT),
        (langfuse(2, level="ERROR"), FAILED),
        (langfuse(2, type="SPAN"), OTHER),
        (langfuse(2, input=None), NO_PROMPT),
        (otlp(2, status={"code": 2}), FAILED),
        (otlp(2, ATTRIBUTES | {"error.type": "timeout"}), FAILED),
        (otlp(2, ATTRIBUTES | {"gen_ai.operation.name": "invoke_agent"}), OTHER),
        (otlp(2, {"http.route": "/"}), OTHER),
        (otlp(2, {"gen_ai.operation.name": "chat"}), NO_PROMPT),
        (otlp_event(2, spanId="a"), "1 that tell of the same call as another"),
    ],
)
def test_a_row_that_no_model_answered_is_left_out_and_counted(saved, row, told):
    path = saved(otlp(1, spanId="a"), row, gateway(3))
    for source in (as_file(path), replayed(path)):
        assert source.distinct == 2
        assert f"Rows left out: {told}." in source.content.notes
        opening = Prompts("log", 0, 256, source).changes_in_words()
        assert ("1 row(s)" in opening and "load is missing" in opening) == (told in (NO_PROMPT, OTHER_API))


def test_a_failed_call_s_broken_body_is_passed_over_in_a_mapped_layout(saved):
    calls = [(1, 400, BROKEN_BODY), (2, 200, json.dumps(asking("a"))), (3, 200, json.dumps(asking("b")))]
    path = saved(*({"at": date(second), "code": code, "call": call} for second, code, call in calls))
    fields = {"timestamp": "at", "status": "code", "messages": "call.messages"}
    assert texts(replayed(path, fields=fields)) == ["a", "b"]


def test_the_times_of_a_web_server_s_log_are_read(saved):
    times = ("02/Mar/2026:09:00:00 +0100", "[02/Mar/2026:08:00:07 +0000]")
    assert replayed(saved(*(gateway(0, timestamp=time) for time in times))).times(0) == [0, 7]


def test_what_another_server_took_is_sent_as_an_engine_takes_it(saved):
    body = asking("a", temperature=0.7, top_p=0, max_tokens=0, stop=["", "END"])
    content = as_file(saved(gateway(1, body, usage={"completion_tokens": 9}))).content
    (request,) = content.rows
    assert (request.sampling, request.max_tokens, request.stop) == ({"temperature": 0}, 9, ("END",))
    assert content.changes["at temperature 0 in place of top_p 0"] == 1


def test_rows_out_of_order_are_sent_at_their_own_times(saved):
    source = replayed(saved(*(gateway(second, asking(f"at {second}")) for second in (4, 1, 9, 2))))
    assert texts(source) == ["at 1", "at 2", "at 4", "at 9"]
    assert source.times(0) == [0, 1, 3, 8]
    assert "2 of them stood out of order, and are sent at their own times." in source.content.notes


def test_a_last_line_that_was_still_being_written_is_left_out(saved):
    path = saved(gateway(1), gateway(2), gateway(3))
    path.write_text(path.read_text()[:-30])
    assert "The last line is cut off, and was left out (line 3)." in replayed(path).content.notes
    assert as_file(path).distinct == 2


LOST_IMAGE = [
    PARTS[0],
    {"type": "image_url", "image_url": {"url": "@@@langfuseMedia:type=image/png|id=1@@@"}},
]


@pytest.mark.parametrize(
    ("row", "told"),
    [
        (gateway(1, asking("a", n=3)), "without their 'n'"),
        (gateway(1, asking("a", extra_body={"min_tokens": 5})), "without their 'min_tokens'"),
        (gateway(1, asking("a", warp=9)), "without fields that paircard does not know"),
        (gateway(1, asking("a"), options={"temperature": 1}), "without the 'temperature' that stands else"),
        (asking("a", params={"tools": [TOOL]}), "without the 'tools' that stands elsewhere"),
        (asking("a", logit_bias={"1": 5}), "without their 'logit_bias'"),
        (gateway(1, asking("a", max_tokens=None)), "with an output limit of 256"),
        (gateway(1, {"prompt": "a", "max_tokens": 8}, path="/v1/completions"), "through the chat template"),
        (gateway(1, RESPONSES_BODY | {"previous_response_id": "r"}), "without the earlier turns"),
        (gateway(1, RESPONSES_BODY | {"tools": [{"type": "mcp"}]}), "without those of their tools"),
        (litellm(1, model_parameters={}, completion_tokens=9), "with their logged answer's length"),
        (litellm(1, messages="a... (litellm_truncated skipped 9 chars. x) ...b"), "with a text that the log"),
        (langfuse(1, input=asking(LOST_IMAGE)), "without an image or a file that the log does not hold"),
        (
            langfuse(1, modelParameters={"max_tokens": "Infinity"}, usageDetails={"output": 9}),
            "with their log",
        ),
        (langfuse(1, modelParameters=None, input=asking("a")), "without any sampling of their own"),
        (otlp(1, ATTRIBUTES | {"gen_ai.input.messages": [{"role": "user", "parts": []}]}), "with an empty"),
        (otlp(1, ATTRIBUTES | {"gen_ai.tool.definitions": ""}), "without their tools"),
        (otlp(1, ATTRIBUTES | {"gen_ai.output.type": "json"}), "without their response format"),
        (otlp(1, ATTRIBUTES | {"gen_ai.request.choice.count": 2}), "without their 'n'"),
    ],
)
def test_whatever_would_change_a_request_and_is_not_sent_is_counted(saved, row, told):
    ((phrase, count),) = Prompts("log", 0, 256, as_file(saved(row, row))).changes.items()
    assert phrase.startswith(told)
    assert count == 2


def test_a_span_s_schema_is_its_response_format(saved):
    path = saved(otlp(1, ATTRIBUTES | {"gen_ai.request.structured_output_schema": json.dumps(SCHEMA)}))
    assert as_file(path).content.rows[0].extra["response_format"]["json_schema"]["schema"] == SCHEMA


def test_what_changes_nothing_is_not_told_as_a_change(saved):
    body = asking("a", n=1, logprobs=False, stream=True, user="u", metadata={"temperature": 1})
    assert as_file(saved(gateway(1, body, response={"temperature": 1}))).content.changes == {}


def test_a_completion_is_unchanged_on_its_own_api(saved):
    path = saved(litellm(1, call_type="atext_completion", **asking("a"), model_parameters={"stop": "\\n"}))
    content = as_file(path, api="completions").content
    assert content.rows[0].prompt == "a"
    assert content.rows[0].stop == ("\\n",)
    assert content.changes == {}


@pytest.mark.parametrize("roles", [("system",), ("user", "assistant")])
def test_a_logged_conversation_is_sent_whole(saved, roles):
    messages = [{"role": role, "content": "a"} for role in roles]
    assert as_file(saved(gateway(1, {"messages": messages}))).content.rows[0].messages == messages


@pytest.fixture
def long_log(saved):
    """A request each half second. Every tenth is redacted, and every tenth failed."""
    rows = [
        {"timestamp": TIME_S + number / 2, "status": 500 if number % 10 == 9 else 200}
        | {"request": asking("REDACTED" if number % 10 == 8 else str(number))}
        for number in range(1000)
    ]
    return saved(*rows)


def test_later_stretches_follow_the_first_with_as_many_requests(long_log):
    source = replayed(long_log, start_s=253, seconds=3, rounds=3)
    assert texts(source) == ["506", "507", "510", "511"]
    assert source.times(0) == [0, 0.5, 2, 2.5]
    assert texts(source, source.first_of_stretch(2, skip=0)) == ["516", "517", "520", "521"]
    assert source.first_of_stretch(3, skip=0) == 0
    assert source.request(0, -1).plain_text == "505"
    assert source.distinct < 300
    assert "Rows left out: 2 that failed; 2 with no prompt, or a redacted one." in source.content.notes


def test_a_tuning_s_confirmation_skips_whole_stretches(long_log):
    source = replayed(long_log, requests=4, rounds=2, skip=5)
    assert texts(source, source.first_of_stretch(1, skip=5)) == ["14", "15", "16", "17"]
    assert source.first_of_stretch(2, skip=5) == source.first_of_stretch(0, skip=5)


def test_by_default_a_single_round_has_the_whole_log_and_a_pair_half_a_minute(long_log):
    assert replayed(long_log).stretch_size == 800
    assert replayed(long_log, rounds=20).stretch_size == 55


@pytest.mark.parametrize(
    ("rows", "options", "told"),
    [
        ([gateway(1), gateway(2, timestamp="noon")], {}, "line 2: its time is 'noon'"),
        ([gateway(1), gateway(2, timestamp=7)], {}, "line 2: its time is 7, and those before it"),
        ([gateway(1), gateway(2, timestamp=None)], {}, "line 2 has a request, and no time"),
        ([gateway(1), gateway(2, BODY | {"temperature": 7})], {}, "line 2: 'temperature' is 7"),
        ([gateway(1), gateway(2, '{"messages": [')], {}, "line 2: 'request' is not valid JSON"),
        (
            [litellm(1), litellm(2, model_parameters=str(SETTINGS))],
            {},
            "'model_parameters' is not valid JSON",
        ),
        ([langfuse(1), langfuse(2, modelParameters="hot")], {}, "line 2: 'model_parameters' is not a JSON"),
        ([langfuse(1), langfuse(2, input=str(MESSAGES))], {}, "line 2: 'input' is not valid JSON"),
        ([litellm(1), litellm(2, model_parameters={}, completion_tokens="1,200")], {}, "is '1,200'"),
        ([gateway(1), [1]], {}, "line 2: it is not an object"),
        ([gateway(1), gateway(1)], {}, "no two requests at different times"),
        ([gateway(1), gateway(2)], {"start_s": 5}, "its last request comes 1 s after its earliest row"),
        ([gateway(1), gateway(2)], {"fields": {"tools": "request.tool"}}, "no row has 'request.tool'"),
        ([gateway(1, status=500)] * 2, {}, "no request that can be played. Rows left out: 2 that failed."),
        ([litellm(1, messages={}), litellm(2, messages={})], {}, "Have the program log its prompts"),
        ([asking("a", timestamp=0), asking("b", timestamp=5)], {}, "may be seconds"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(saved, rows, options, told):
    path = saved(*rows)
    with pytest.raises(InputError) as refusal:
        replayed(path, **options)
    assert str(refusal.value).startswith(f"{path}: ")
    assert told in str(refusal.value)


def test_a_log_is_no_file_of_conversations(saved):
    with pytest.raises(InputError, match="Leave out sessions"):
        as_file(saved(litellm(1, session_id="a")), sessions=True)
