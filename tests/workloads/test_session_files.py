"""Every layout of conversations gives the same turns."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paircard_loadgen import InputError
from paircard_workloads import DIALOGUES
from paircard_workloads.files.reader import read_prompt_file


@pytest.fixture
def read(tmp_path):
    def turns(*rows, name="a.jsonl", **options):
        path = tmp_path / name
        if name.endswith("parquet"):
            keys = dict.fromkeys(key for row in rows for key in row)
            pq.write_table(pa.table({key: [row.get(key) for row in rows] for key in keys}), path)
        else:
            path.write_text(json.dumps(rows) if name.endswith("json") else "\n".join(map(json.dumps, rows)))
        return read_prompt_file(path, **{"sessions": True} | options)

    return turns


def said(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


TALK = said("a", "A", "b", "B", "c", "C")
SHAREGPT = [{"from": {"user": "human"}.get(m["role"], "gpt"), "value": m["content"]} for m in TALK]
LOG = [{"conversation_id": 7, "turn": at + 8, **message} for at, message in enumerate(TALK)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize(
    "rows",
    [
        [{"messages": TALK}],
        [{"conversations": SHAREGPT}],
        [{"turns": TALK}],
        LOG,
        LOG[::-1],
        [{"session_id": "s", "messages": TALK[:end]} for end in (1, 3, 5)],
    ],
)
def test_recorded_answers_are_replayed(read, rows, name):
    file = read(*rows, name=name)
    assert [(row.turn, row.messages) for row in file.rows] == [(1, TALK[:1]), (2, TALK[:3]), (3, TALK[:5])]
    assert not file.has_stand_ins


@pytest.mark.parametrize(
    "rows",
    [
        [{"turns": ["a", "b", "c"]}],
        [{"session_id": "s", "turns": [{"text": text} for text in "abc"]}],
        [{"session_id": "s", "text_input": text} for text in "abc"],
        [{"prompt_0": "a", "prompt_2": "c", "prompt_1": "b"}],
        [{"question": [said(text) for text in "abc"]}],
    ],
)
def test_one_fixed_text_stands_in_for_a_missing_answer(read, rows):
    file = read(*rows)
    assert (file.has_stand_ins, file.rows) == (True, read({"turns": ["a", "b", "c"]}).rows)
    assert [message["content"] for message in file.rows[2].messages[::2]] == ["a", "b", "c"]
    assert (file.rows[2].messages[:3], len(file.rows[1].messages[1]["content"]) > 400) == (
        file.rows[1].messages,
        True,
    )


def test_an_agents_log(read):
    tools = [{"type": "function", "function": {"name": "f"}}]
    calls = [{"id": name, "type": "function", "function": {"name": "f", "arguments": "{}"}} for name in "xy"]
    results = [{"tool_call_id": name, "content": ""} for name in "xy"]
    rows = [
        {"conversation_id": "c", "role": "user", "content": "go", "system": "s", "tools": tools},
        {"conversation_id": "d", "role": "user", "content": "other"},
        {"conversation_id": "c", "role": "assistant", "reasoning_content": "hm", "tool_calls": calls},
        {"conversation_id": "c", "role": "tool", "tool_results": results, "delay_seconds": 0.25},
    ]
    first, second, other = read(*rows).rows
    assert [message["role"] for message in second.messages] == ["system", "user", "assistant", "tool", "tool"]
    assert (first.messages, second.messages[2]["tool_calls"]) == (second.messages[:2], calls)
    assert (second.extra, second.think_s, first.think_s) == ({"tools": tools}, 0.25, 0)
    assert (other.turn, other.extra) == (1, None)


def test_limits_delays_and_lengths_are_each_turns_own(read):
    guide = {"prefix": "s", "prompt_0": "a", "output_tokens_count_0": 5, "prompt_1": "b"}
    moon = [{"session_id": 1, "input_length": 110, "output_length": 9, "delay": ms} for ms in (0, 1500)]
    rows = read(guide, *moon).rows
    assert [(row.max_tokens, row.think_s) for row in rows] == [(5, 0), (0, 0), (9, 0), (9, 1.5)]
    assert (rows[1].messages[0], len(rows[2].plain_text.split())) == ({"role": "system", "content": "s"}, 100)


@pytest.mark.parametrize("name", ["Session Id", "sessionId", "SESSION-ID"])
def test_an_id_however_it_is_spelled(read, name):
    assert [row.turn for row in read({name: 1, "text": "a"}, {name: 1, "text": "b"}).rows] == [1, 2]


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        ([LOG[0], LOG[1] | {"delay": "1.500"}], {}, "line 2: 'delay' is '1.500', which may be thousands"),
        ([{"turns": [{"text": None}]}], {}, "line 1: one of its turns has no text"),
        ([{"role": "user", "content": "a"}], {}, "line 1: it is one message.*conversation_id"),
        ([LOG[0], LOG[1] | {"delay": -1}], {}, "line 2: 'delay' is '-1'"),
        ([LOG[0], LOG[1] | {"role": "narrator"}], {}, "begins at line 1: turn 2 has the role 'narrator'"),
        ([LOG[0], LOG[1] | {"tool_results": 3}], {}, "line 2: 'tool_results' is 3"),
        ([{"turns": ["a", 3]}], {}, "line 1: turn 3 has no usable content"),
        ([{"turns": ["a"] * 2001}], {}, "more than 2,000 turns"),
        (LOG, {"sessions": False}, "set sessions"),
        ([{"timestamp": 0, "input_length": 5}], {"sessions": False}, "as a trace"),
        ([{"prompt": "a", "temperature": 7}], {"own_temperature": True}, "line 1: 'temperature' is 7"),
    ],
)
def test_bad_files(read, rows, options, words):
    with pytest.raises(InputError, match=f"a.jsonl: .*{words}"):
        read(*rows, **options)


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize(
    "layout", [lambda text: {"turns": [text]}, lambda text: {"messages": said("a", "b", text)}]
)
def test_a_placeholder_is_refused_by_its_line(read, sessions, layout):
    with pytest.raises(InputError, match="line 2: it is a data set's placeholder"):
        read(
            layout("real"), layout("FULL BENCHMARK DATA SHOULD BE FETCHED, see elsewhere"), sessions=sessions
        )


def test_a_temperature_is_read_only_on_request(read):
    rows = [{"prompt": "a", "Temperature": 0}, {"prompt": "b", "Temperature": 0.7}, {"prompt": "c"}]
    assert [row.temperature for row in read(*rows, sessions=False, own_temperature=True).rows] == [
        0,
        0.7,
        None,
    ]
    assert read(*rows, sessions=False).sha256 == read(*({"prompt": t} for t in "abc"), sessions=False).sha256


@pytest.mark.parametrize("name", DIALOGUES)
def test_built_in_turns_extend_each_other_and_conversations_differ(name):
    turns = [DIALOGUES[name].request(0, index) for index in range(400)]
    assert [turn.turn for turn in turns[:5]] == [1, 2, 3, 4, 1]
    assert all(turns[3].messages[: len(turn.messages)] == turn.messages for turn in turns[:3])
    assert {turn.messages[-1]["role"] for turn in turns} <= {"user", "tool"}
    assert len({turn.plain_text for turn in turns}) == 400
    assert turns[0] == DIALOGUES[name].request(0, 0) != DIALOGUES[name].request(1, 0)
