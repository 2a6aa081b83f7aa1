"""Every layout of conversations gives the same turns."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from paircard_loadgen import InputError
from paircard_workloads.files import sessions
from paircard_workloads.files.reader import read_prompt_file


@pytest.fixture
def read(tmp_path):
    def turns(*rows, name="a.jsonl", **options):
        path = tmp_path / name
        keys = dict.fromkeys(key for row in rows for key in row)
        if name.endswith("csv"):
            with path.open("w", newline="") as file:
                writer = csv.DictWriter(file, keys)
                writer.writeheader()
                writer.writerows(rows)
        elif name.endswith("parquet"):
            pq.write_table(pa.table({key: [row.get(key) for row in rows] for key in keys}), path)
        else:
            path.write_text(json.dumps(rows) if name.endswith("json") else "\n".join(map(json.dumps, rows)))
        return read_prompt_file(path, **{"sessions": True} | options)

    return turns


def alternating(*texts):
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


TALK = alternating("a", "A", "b", "B", "c", "C")
SHAREGPT = [{"from": {"user": "human"}.get(turn["role"], "gpt"), "value": turn["content"]} for turn in TALK]
LOG = [{"conversation_id": 7, "turn": index + 8, **message} for index, message in enumerate(TALK)]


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
        [{"question": [alternating(text) for text in "abc"]}],
    ],
)
def test_one_fixed_text_stands_in_for_a_missing_answer(read, rows):
    file = read(*rows)
    assert file.has_stand_ins
    assert file.rows == read({"turns": ["a", "b", "c"]}).rows
    assert [message["content"] for message in file.rows[2].messages[::2]] == ["a", "b", "c"]
    assert file.rows[2].messages[:3] == file.rows[1].messages
    assert len(file.rows[1].messages[1]["content"]) > 400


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
    assert first.messages == second.messages[:2]
    assert second.messages[2]["tool_calls"] == calls
    assert second.extra == {"tools": tools}
    assert first.think_s == 0
    assert second.think_s == 0.25
    assert other.turn == 1
    assert other.extra is None


def test_limits_delays_and_lengths_are_each_turns_own(read):
    guidellm = {"prefix": "s", "prompt_0": "a", "output_tokens_count_0": 5, "prompt_1": "b"}
    aiperf = [{"session_id": 1, "input_length": 110, "output_length": 9, "delay": ms} for ms in (0, 1500)]
    rows = read(guidellm, *aiperf).rows
    assert [row.max_tokens for row in rows] == [5, 0, 9, 9]
    assert [row.think_s for row in rows] == [0, 0, 0, 1.5]
    assert rows[1].messages[0] == {"role": "system", "content": "s"}
    assert len(rows[2].plain_text.split()) == 100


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
        ([{"prompt": "a", "temperature": 7}], {}, "line 1: 'temperature' is 7"),
    ],
)
def test_bad_files(read, rows, options, words):
    with pytest.raises(InputError, match=f"a.jsonl: .*{words}"):
        read(*rows, **options)


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize(
    "layout", [lambda text: {"turns": [text]}, lambda text: {"messages": alternating("a", "b", text)}]
)
def test_a_placeholder_is_refused_by_its_line(read, sessions, layout):
    with pytest.raises(InputError, match="line 2: it is a data set's placeholder"):
        read(
            layout("real"), layout("FULL BENCHMARK DATA SHOULD BE FETCHED, see elsewhere"), sessions=sessions
        )


FORMATS = ["a.jsonl", "a.json", "a.parquet", "a.csv"]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    ("column", "spelled"),
    [
        ("turn", float),
        ("turn", str),
        ("turn", "{:.2E}".format),
        ("turn", "{}e0".format),
        ("turn", "{},00".format),
        ("turn", "{:.3f}".format),
        ("turn", lambda turn: turn - 10),
        ("Turn Index", float),
        ("timestamp", lambda turn: 1.7e12 + turn),
        ("timestamp", lambda turn: f"2025-03-01 10:00:{turn:02}"),
    ],
)
def test_the_order_is_kept_however_its_column_is_written(read, name, column, spelled):
    rows = [
        {"conversation_id": 7, column: spelled(index + 8), **message} for index, message in enumerate(TALK)
    ]
    assert read(*rows[::-1], name=name).rows[-1].messages == TALK[:5]


def test_a_row_with_no_number_stays_where_it_is_among_ordered_rows(read):
    system = {"role": "system", "content": "s"}
    assert read(system | {"conversation_id": 7}, *LOG).rows[0].messages == [system, TALK[0]]


@pytest.mark.parametrize(
    ("ids", "turns"),
    [
        ([7, 7.0, "7", "7.0", " 7", "7.00E+00"], [1, 2, 3, 4, 5, 6]),
        (["007", "7", "1.1", "1.10", "12e3", "12000"], [1] * 6),
    ],
)
def test_an_id_is_one_however_its_number_is_written(read, ids, turns):
    assert [row.turn for row in read(*({"session_id": value, "text": "a"} for value in ids)).rows] == turns


@pytest.mark.parametrize("delay", [1500.0, "1500,0", "1.5E+03", "15e2"])
def test_a_delay_as_a_spreadsheet_writes_it(read, delay):
    assert read({"turns": [{"text": "a"}, {"text": "b", "delay": delay}]}).rows[1].think_s == 1.5


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([LOG[0], LOG[1] | {"turn": "two"}], "line 2: 'turn' is 'two', by which the rows cannot be ordered"),
        ([LOG[2], LOG[1] | {"turn": None}, LOG[0]], "line 2: it has no 'turn'"),
        ([LOG[0], LOG[1] | {"turn": "1,000"}], "line 2: 'turn' is '1,000', which may be thousands"),
        ([LOG[0] | {"conversation_id": "1.23457E+15"}], "line 1: 'conversation_id' .* has lost digits"),
        ([LOG[0] | {"conversation_id": 1234567890123456789.0}], "has lost digits"),
    ],
)
def test_an_order_or_an_id_in_doubt_is_refused(read, rows, words):
    with pytest.raises(InputError, match=words):
        read(*rows)


FIRST = {"temperature": 0.9, "top_k": 5}
SECOND = {"top_p": 0.5}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"messages": TALK[:3]} | FIRST], [FIRST, FIRST]),
        ([{"prompt_0": "a", "prompt_1": "b"} | FIRST], [FIRST, FIRST]),
        ([{"turns": [{"text": "a"} | FIRST, {"text": "b", "extra": SECOND}]}], [FIRST, SECOND]),
        ([{"turns": [{"text": "a"}, {"text": "b"} | SECOND]} | FIRST], [FIRST, FIRST | SECOND]),
        ([{"session_id": 1, "text": "a"} | FIRST, {"session_id": 1, "text": "b"}], [FIRST, None]),
        (
            [{"session_id": 1, "instruction": "a"}, {"session_id": 1, "instruction": "b"} | FIRST],
            [None, FIRST],
        ),
        (
            [
                {"session_id": 1, "messages": TALK[:1]},
                {"session_id": 1, "body": {"messages": TALK[:3]} | FIRST},
            ],
            [None, FIRST],
        ),
        ([LOG[0], LOG[1] | FIRST, LOG[2] | SECOND], [FIRST, SECOND]),
        ([LOG[0] | {"role": "system", "turn": 0} | FIRST, *LOG[:3]], [FIRST, FIRST]),
    ],
)
def test_each_turn_samples_as_its_row_says(read, rows, expected):
    assert [row.sampling for row in read(*rows).rows] == expected


def test_each_turn_has_its_rows_seed(read):
    assert [row.seed for row in read(LOG[0] | {"seed": 0}, LOG[1], LOG[2] | {"seed": 4}).rows] == [0, 4]


def test_each_turn_has_its_rows_stop_rules(read):
    rows = read(LOG[0] | {"stop": "x"}, LOG[1], LOG[2] | {"stop": "y"}, *LOG[3:]).rows
    assert [row.stop for row in rows] == [("x",), ("y",), ("x",)]


@pytest.mark.parametrize(
    "rows",
    [
        [{"turns": [{"text": "a", "output_tokens": 9}]}],
        [{"prompt-0": "a", "completion_tokens_count-0": 9}],
        [{"instruction": "a", "max_tokens": 9}],
        [LOG[0], LOG[1] | {"output_length": 9}],
    ],
)
def test_an_output_length_reaches_its_turn(read, rows):
    assert read(*rows).rows[0].max_tokens == 9


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            [{"input_length": 10**7}] * 11,
            "up to line 11, it has more than 100,000,000 tokens of text to make",
        ),
        ([{"turns": [{"text": "a", "output_length": 10**6}] * 3}] * 300, "tokens of text to make up"),
        ([{"session_id": 1, "input_length": 10**4}] * 1000, "characters in its turns' histories"),
    ],
)
def test_a_file_that_asks_for_too_much_text_is_refused_before_any_is_made(read, monkeypatch, rows, words):
    monkeypatch.delattr(sessions, "sized_prompt")
    monkeypatch.delattr(sessions, "sentences")
    with pytest.raises(InputError, match=words):
        read(*rows)
