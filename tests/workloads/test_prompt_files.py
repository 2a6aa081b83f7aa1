"""Users' prompt files: every format and way of saving gives the same rows, or a refusal that says why."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paircard_loadgen import InputError, Request
from paircard_workloads.files import limits
from paircard_workloads.files.reader import read_prompt_file

SAMPLES = Path(__file__).parents[1] / "data" / "prompts"
ROWS = [
    {"prompt": 'Say "hi", then;\n\nstop', "max_tokens": 64, "category": "chat"},
    {"prompt": "007", "max_tokens": None, "category": None},
    {"prompt": "NA", "max_tokens": 8, "category": None},
    {"prompt": " Grüße\u2028一\x0c🙂\x85 ", "max_tokens": None, "category": None},
]
EXPECTED = [
    Request(index, "", row["category"] or "file", row["prompt"], row["max_tokens"] or 0)
    for index, row in enumerate(ROWS)
]


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def table(rows, delimiter=",", **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter, lineterminator="\n", **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def parquet(rows, **options):
    data = io.BytesIO()
    pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), data, **options)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prompt_file(tmp_path / name)

    return read


TEXTS = {
    "a.jsonl": jsonl(*ROWS),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapper.json": json.dumps({"version": 1, "data": ROWS}, indent=2),
    "a.csv": table(ROWS),
    "semicolons.csv": table(ROWS, ";"),
    "declared.csv": "sep=;\n" + table(ROWS, ";"),
    "title.csv": "Prompts,,\nMarch, second try\n,,\n" + table(ROWS),
    "quoted.csv": table(ROWS, quoting=csv.QUOTE_ALL),
    "header.csv": table(ROWS).replace("prompt,max_tokens", " PROMPT ,Max Tokens").replace("64", "64.0"),
    "trailing.csv": table([row | {"": "", " ": ""} for row in ROWS]) + ",,,,\n",
    "a.tsv": table(ROWS, "\t"),
}
SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank": lambda text: f"\n \n{text}\n\n".encode(),
    "no last line end": lambda text: text.removesuffix("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXTS)
def test_every_format_and_way_of_saving_gives_the_same_rows(read, name, saved):
    clean = read("clean.jsonl", jsonl(*ROWS))
    for called in (name, name.upper(), f"{name}.gz", "wrong.txt", "wrong.json", "wrong.csv", "none"):
        file = read(called, SAVED[saved](TEXTS[name]))
        assert file.rows == EXPECTED, called
        assert file.sha256 == clean.sha256, called


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "options",
    [{}, {"row_group_size": 1}, {"use_dictionary": False, "column_encoding": {"prompt": "DELTA_BYTE_ARRAY"}}],
)
def test_parquet_gives_the_same_rows(read, pack, options):
    file = read("a.bin", pack(parquet(ROWS, **options)))
    assert file.rows == EXPECTED
    assert file.places[-1] == "row 4"


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def system(content):
    return {"role": "system", "content": content}


def sent(file):
    return [row.messages or row.prompt for row in file.rows]


@pytest.mark.parametrize("saved", SAVED)
def test_plain_text_is_split_at_line_ends_only(read, saved):
    prompts = [
        "[INST] Why? [/INST]",
        "007",
        "NA",
        '"Quoted", text; more',
        "a\u2028b\x0cc\x85d\x1ce",
        "{x}\\n",
    ]
    assert sent(read("a.txt", SAVED[saved]("\n".join(prompts) + "\n"))) == prompts


@pytest.mark.parametrize(
    "prompts",
    [
        ["Compare emails, messages, and letters"],
        ["Compare emails, messages, and letters", "Name a cat, a dog, and a bird"],
        ["Why?", "Emails, messages, letters", "Cats, dogs, birds"],
        ['["a","b"]', "Why?"],
        ['["a","b"] is a list.'],
        ['["a","b"] needs sorting', "[INST] Why? [/INST]", '"Quoted"'],
    ],
)
def test_ordinary_lines_that_resemble_a_header_or_json_are_lines(read, prompts):
    assert sent(read("a.txt", "\n".join(prompts) + "\n")) == prompts


NOT_ASCII = [["一二三\u3000一", "你好世界"], ["一二 三"], ["Привет, мир", "Ещё"], ["“One” line"]]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("prompts", NOT_ASCII)
def test_utf16_with_a_mark_may_begin_with_any_character(read, encoding, prompts):
    assert sent(read("a.txt", ("\ufeff" + "\n".join(prompts)).encode(encoding))) == prompts


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("prompts", [["One"], ["1 一二三", "Ещё"]])
def test_utf16_without_a_mark_is_read_if_it_begins_with_ascii(read, encoding, prompts):
    assert sent(read("a.txt", "\n".join(prompts).encode(encoding))) == prompts


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("prompts", NOT_ASCII)
def test_other_utf16_without_a_mark_is_refused(read, encoding, prompts):
    with pytest.raises(InputError, match=r"line 1 is not UTF-8.*Save the file as UTF-8"):
        read("a.txt", "\n".join(prompts).encode(encoding))


@pytest.mark.parametrize("saved", ["clean", "utf-16", "crlf", "cr"])
@pytest.mark.parametrize("name", ["a.jsonl", "list.json", "title.csv"])
def test_a_block_of_text_may_end_anywhere(read, monkeypatch, name, saved):
    expected = read(name, TEXTS[name])
    for size in range(30, 45):
        monkeypatch.setattr("paircard_workloads.files.formats.text._BLOCK_CHARACTERS", size)
        assert read(name, SAVED[saved](TEXTS[name])) == expected, size


def test_bytes_that_are_no_text_are_refused_by_their_line_in_any_block(read):
    with pytest.raises(InputError, match="line 3001 is not UTF-8"):
        read("a.txt", (b"word " * 20 + b"\n") * 3000 + b"caf\xe9")


def test_sharegpt_is_sent_up_to_the_last_human_turn():
    file = read_prompt_file(SAMPLES / "sharegpt.json")
    assert file.rows == [
        Request(0, "", "file", "", 0, [user("Hi"), assistant("Hello"), user("Count to 3")]),
        Request(1, "", "file", "", 0, [system("Be kind."), user("Olá")]),
    ]
    assert file.places == ["item 1", "item 3"]
    assert file.notes == [
        "Answers after the last user turn are not sent (item 1).",
        "A row with an empty prompt or no user turn was skipped (item 2).",
        "Fields ignored: 'id'.",
    ]


def test_a_batch_file_keeps_tools_limits_and_stop_rules(read):
    file = read_prompt_file(SAMPLES / "batch.jsonl")
    extra = {"tools": [{"type": "function", "function": {"name": "weather"}}], "tool_choice": "auto"}
    assert file.rows == [
        Request(0, "", "file", "", 32, [user("Weather in Oslo?")], None, extra, model="m"),
        Request(1, "", "file", "Once upon", 16, None, (".",), model="m"),
    ]
    assert file.notes == []
    rows = list(map(json.loads, (SAMPLES / "batch.jsonl").read_text().splitlines()))
    assert read("a.parquet", parquet(rows)).rows == file.rows


def test_tables_hold_lists_and_objects_as_json(read):
    row = {
        "messages": [user("a")],
        "stop": ["\n", "]"],
        "tools": [{"type": "x"}],
        "parallel_tool_calls": False,
    }
    cells = {name: json.dumps(value) for name, value in row.items()} | {"parallel_tool_calls": "FALSE"}
    expected = read("a.jsonl", jsonl(row)).rows
    assert read("a.csv", table([cells])).rows == read("a.parquet", parquet([cells])).rows == expected


PARTS = [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
CALL = [user("a"), assistant(None) | {"tool_calls": [{"id": "1"}]}, {"role": "tool", "content": "b"}]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.json", '["a", "007"]', ["a", "007"]),
        ("a.jsonl", '"a"\n"b"\n', ["a", "b"]),
        ("a.json", '{"prompts": ["a"]}', ["a"]),
        ("a.json", '{"name": "x", "tags": ["y"], "mine": [{"Question": "a"}]}', ["a"]),
        ("a.json", '{"prompt": "a", "examples": ["b"]}', ["a"]),
        ("a.json", '{\n"text": "a"\n}\n', ["a"]),
        ("a.json", '{\n"text": "a"\n}\n{\n"text": "b"\n}', ["a", "b"]),
        ("a.jsonl", jsonl({"prompt": PARTS}), [[user(PARTS)]]),
        ("a.txt", '["a", "b"]\n\n', ["a", "b"]),
        ("a.txt", '["a[0]",\n"b"]\n', ["a[0]", "b"]),
        ("a.jsonl", '\ufeff{"text": "a"}\n\ufeff{"text": "b"}\n', ["a", "b"]),
        ("a.jsonl", jsonl({"prompt": "a\r\nb"}), ["a\r\nb"]),
        ("a.jsonl", '{"prompt": "\\ud83d\\ude42"}', ["🙂"]),
        ("a.jsonl", jsonl({"turns": ["a", "b"]}, {"prompt": ["c"]}), ["a", "c"]),
        (
            "a.jsonl",
            jsonl({"instruction": "a", "input": "b"}, {"instruction": "c", "input": ""}),
            ["a\n\nb", "c"],
        ),
        ("a.jsonl", jsonl({"system": "s", "prompt": "a"}), [[system("s"), user("a")]]),
        ("a.jsonl", jsonl({"messages": [user(PARTS)]}, {"prompt": [user(PARTS)]}), [[user(PARTS)]] * 2),
        ("a.jsonl", jsonl([user("a")], [user("b"), assistant("c")]), [[user("a")], [user("b")]]),
        ("a.json", json.dumps([system("s"), user("a")]), [[system("s"), user("a")]]),
        ("a.jsonl", jsonl({"messages": [*CALL, assistant("c")]}), [CALL]),
        (
            "a.jsonl",
            jsonl({"messages": [user("a"), assistant("b")], "continue_final_message": True}),
            [[user("a"), assistant("b")]],
        ),
        ("a.csv", 'prompt\n"a, b"\nc, d; e\n007\nquestion\n', ["a, b", "c, d; e", "007", "question"]),
        ("a.csv", "Prompts\nprompt\na\n", ["a"]),
        ("a.csv", "Prompt\nid;prompt\n1;a\n", ["a"]),
        ("a.csv", "Prompt, March\nprompt,kind\na,question\n", ["a"]),
        ("a.csv", "question,kind\na,prompt\n", ["a"]),
        ("a.csv", ",prompt\n0,a\n", ["a"]),
        ("a.csv", 'id, prompt\n1, "a, b"\n', ["a, b"]),
        ("a.csv", "prompt,kind\na,x\n\ufeffprompt,kind\nb,y\n", ["a", "b"]),
        ("a.txt", "Title\nid, prompt\n1, a\n", ["a"]),
        (
            "a.csv",
            "prompt\nCompare emails, messages, and letters\n",
            ["Compare emails, messages, and letters"],
        ),
        ("a.txt", "Translate, text, please\nb, c, d\n", ["Translate, text, please", "b, c, d"]),
    ],
)
def test_the_usual_shapes(read, name, content, expected):
    assert sent(read(name, content)) == expected


@pytest.mark.parametrize("cell", ["64", "64.0", "64,00", " 64 ", "6.4E+01", 64.0])
@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens", "maxTokens"])
def test_max_tokens_as_spreadsheets_write_it(read, name, cell):
    assert read("a.jsonl", jsonl({"prompt": "a", name: cell})).rows[0].max_tokens == 64


def test_stop_rules(read):
    rows = [{"prompt": "a", "stop": stop} for stop in (" ", "\n", "[END]", ["a", "b"], [], None)]
    stops = [row.stop for row in read("a.jsonl", jsonl(*rows)).rows]
    assert stops == [(" ",), ("\n",), ("[END]",), ("a", "b"), None, None]


def test_places_count_the_lines_of_the_file(read):
    assert read("a.csv", TEXTS["title.csv"]).places == ["line 5", "line 8", "line 9", "line 10"]
    assert read("a.jsonl", '\n{"prompt": "a"}\r\n\r\n{"prompt": "b"}').places == ["line 2", "line 4"]
    assert read("a.jsonl", '\n{"prompt": "a"}').places == ["line 2"]


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.csv", "My prompts\nprompt,id\na,1\n", "skipped as a title (line 1)"),
        ("a.csv", "prompt,temperature,source\na,1,m\n", "Fields ignored: 'source'."),
        ("a.csv", "prompt,id\na,1\n,2\n ,3\n", "was skipped (line 3 and 1 more)"),
        ("a.csv", "prompt\na,64\n", "one column"),
        ("a.csv", "prompt,max_tokens\na,64\nTotal,64\n", "total is read as any other (line 3)"),
        ("a.txt", "a\nb\na\n", "earlier prompt is kept (line 3)"),
        ("a.txt", "a \n", "Spaces"),
        ("a.txt", "my id, text\n1, a\n", "no header"),
        ("a.txt", "prompt\na\n", "read as a table"),
        ("a.txt", "a\t1\nb\t2\n", "no header"),
        ("a.txt", "Question\na\n", "no header"),
        ("a.jsonl", jsonl({"turns": ["a", "b"]}), "Only the first"),
    ],
)
def test_what_was_decided_is_said(read, name, content, note):
    assert note in " ".join(read(name, content).notes)


def test_the_hash_follows_everything_that_is_sent(read):
    changes = [
        {},
        {"prompt": "b"},
        {"max_tokens": 1},
        {"stop": "x"},
        {"kind": "k"},
        {"tools": [1]},
        {"system": "s"},
    ]
    files = [jsonl({"prompt": "a"} | change) for change in changes] + ['["a", "b"]', '["b", "a"]']
    assert len({read("a.json", content).sha256 for content in files}) == len(files)


REFUSED = [
    ("a.csv", "prompt,question\na,b\n", "line 2: 'prompt' and 'question' could each be the prompt"),
    ("a.csv", "prompt,Prompt\na,b\n", "line 1 has the field 'prompt' twice"),
    ("a.csv", "\nHello,64\nBye,8\n", "line 2 is not a header"),
    ("a.csv", "What is 2+2?,question\nWhy?,question\n", "line 1 is not a header"),
    ("a.csv", 'prompt,kind\n"a\nb",x\nc, d,y\n', "line 4 has 3 cell(s), the header 2"),
    ("a.csv", "prompt,kind\na\n", "line 2 has 1 cell(s)"),
    ("a.csv", "prompt,,\na, b,\n", "line 2 has 3 cell(s)"),
    ("a.csv", 'prompt,kind\na,x\n"b,y\nc,z\n', "line 3 has a quote"),
    ("a.csv", "prompt,stop\na,\\n\n", "line 2: 'stop' has a backslash"),
    ("a.csv", "messages\n[{'role': 'user'}]\n", "line 2: 'messages' is not valid JSON"),
    ("a.csv", "prompt\n", "no usable rows"),
    *(
        ("a.csv", f"prompt;max_tokens\na;{cell}\n", "line 2: 'max_tokens'")
        for cell in ("1.000", "1,000", "1_000", "\uff11.\uff10\uff10\uff10", "NaN", "1e999999999", 6.5, 0, -1)
    ),
    ("a.csv", "prompt\na\ncafé\n".encode("cp1252"), "line 3 is not UTF-8"),
    ("a.txt", "a\rb\rc".encode("utf-16")[:-1], "line 3 is not UTF-8 or UTF-16"),
    ("a.txt", "a\n\ud800b".encode("utf-16", "surrogatepass"), "line 2 is not UTF-8 or UTF-16"),
    ("a.txt", b"Hello\n\0World\n", "line 2 is not UTF-8 or UTF-16 with a byte-order mark, or holds a NUL"),
    ("a.txt", "Ещё\n\0".encode(), "line 2 is not UTF-8"),
    ("a.txt", b"Name a river.\n\0Why?\n", "line 2 is not UTF-8"),
    ("a.txt", "prompt\ncafé\n".encode("cp1252"), "line 2 is not UTF-8"),
    ("a.txt", b"\xef\xbb\xbfa\nb\n\xe9", "line 3 is not UTF-8"),
    ("a.txt", "Привет".encode("utf-16-le"), "line 1 is not UTF-8"),
    ("a.txt", "", "no usable rows"),
    ("a.txt", '```json\n[\n"a"\n]\n```\n', "Markdown fence"),
    ("a.txt", 'prompt": "a"}\n{"prompt": "b"}\n', "line 1 is not valid JSON"),
    ("a.txt", "{'prompt': 'a'}\n", "line 1 is not valid JSON"),
    ("a.jsonl", "Entry not found", "name the file .txt"),
    (
        "a.jsonl",
        '{"prompt": "a"}\n{"prompt": "b"\n{"prompt": "c"}\n',
        "line 2 is not valid JSON",
    ),
    ("a.jsonl", '{"prompt": "a"}\n{"prompt": "b', "line 2 is not valid JSON: Unterminated string"),
    ("a.json", '[\n"a",\n"b"\n', "line 4 is not valid JSON"),
    (
        "a.json",
        '[{"text": "}"},\n{"text": "a", "text": "b"},\n{}]',
        "line 2 is not valid JSON: The key 'text'",
    ),
    ("a.json", '["a", "b"]\n["c"]', "line 1: 'prompt' is ['a', 'b'], not text"),
    ("a.jsonl", jsonl({"messages": ["a"]}), "line 1: ['a'] is not a conversation"),
    ("a.json", '{"data": ["a"], "rows": ["b"]}', "'rows' stands beside the list"),
    ("a.json", '{"data": ["a"], "max_tokens": 8}', "'max_tokens' stands beside the list"),
    ("a.json", '["a", 7]', "item 2: 'prompt' is 7"),
    (
        "a.jsonl",
        '\n{"prompt": "a", "prompt": "b"}',
        "line 2 is not valid JSON: The key 'prompt' is given twice",
    ),
    ("a.jsonl", '{"prompt": "a", "Prompt": "b"}', "line 1: it has the field 'prompt' twice"),
    ("a.jsonl", '{"prompt": "\\ud83d"}', "has a lone surrogate"),
    ("a.jsonl", '{"prompt": "a", "tools": [{"\\ud83d": 1}]}', "has a lone surrogate"),
    ("a.jsonl", '{"prompt": "a", "tools": [NaN]}', "line 1: nan"),
    ("a.jsonl", '{"prompt": "a", "id": ' + "1" * 5000 + "}", "too long a number"),
    ("a.jsonl", '{"prompt": "a", "tools": ' + "[" * 70 + "]" * 70 + "}", "more than 64 levels"),
    ("a.json", "[" * 100_000, "nested more than 128"),
    ("a.jsonl", jsonl({"prompt": "a"}, {"promt": "b"}), "line 2: it has no prompt among 'promt'"),
    ("a.jsonl", jsonl({"prompt": 7}), "'prompt' is 7, not text"),
    ("a.jsonl", jsonl({"prompt": ["a", "b"]}), "not text"),
    ("a.jsonl", jsonl({"prompt": "a", "messages": [user("b")]}), "could each be the prompt"),
    ("a.jsonl", jsonl({"prompt": "a", "max_tokens": True}), "'max_tokens' is True"),
    ("a.jsonl", jsonl({"prompt": "a", "max_tokens": 1, "max_completion_tokens": 2}), "differ"),
    ("a.jsonl", jsonl({"prompt": "a", "stop": [""]}), "none empty"),
    (
        "a.jsonl",
        jsonl({"system": "s", "messages": [system("t"), user("a")]}),
        "a system field and a system turn",
    ),
    ("a.jsonl", jsonl([user("a"), {"from": "narrator", "value": "b"}]), "turn 2 has the role 'narrator'"),
    ("a.jsonl", jsonl([user(None)]), "turn 1 has no usable content"),
    ("a.jsonl", jsonl({"url": "/v1/embeddings", "body": {"input": "a"}}), "1 for other routes"),
    ("a.xlsx", b"PK\x03\x04\x14\0", "a workbook as CSV UTF-8"),
    ("a.parquet", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ("a.parquet", parquet(ROWS)[:-9], "Parquet file is damaged"),
    ("a.parquet", parquet([{"title": "a"}]), "no prompt among 'title'"),
    ("a.parquet", parquet([{"prompt": 7}]), "row 1: 'prompt' is 7"),
    ("a.txt.gz", gzip.compress(b"a\nb\n")[:-3], "gzip file is damaged"),
    ("a.txt.gz", gzip.compress(gzip.compress(b"a\n")), "unpack an archive"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_refusal_names_the_file_the_place_and_the_cause(read, tmp_path, name, content, cause):
    with pytest.raises(InputError) as refusal:
        read(name, content)
    assert str(refusal.value).startswith(f"{tmp_path / name}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "folder"), ("missing", "No such file"), ("pipe", "pipe or a device")]
)
def test_what_is_not_a_file_is_refused(tmp_path, name, cause):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=cause):
        read_prompt_file(tmp_path / name)


@pytest.mark.parametrize(
    "write", [lambda row: jsonl(row), lambda row: table([row]), lambda row: parquet([row])]
)
def test_a_prompt_of_a_million_tokens_is_read(read, write):
    row = {"prompt": ("word é " * 19 + "word é\n") * 50_000, "kind": "long"}
    assert sent(read("a", write(row))) == [row["prompt"]]


def repeated(rows):
    texts = pa.DictionaryArray.from_arrays([0] * rows, ["a" * 100_000])
    turns = pa.StructArray.from_arrays([pa.array(["user"] * rows), texts], ["role", "content"])
    return parquet(pa.table({"messages": pa.ListArray.from_arrays([0, rows], turns)}), store_schema=False)


@pytest.mark.parametrize(
    ("limit", "value", "name", "make", "cause"),
    [
        ("FILE_BYTES", 2**20, "a.txt", lambda: b"a" * 2**21, "576 bytes"),
        ("FILE_BYTES", 2**20, "a.txt.gz", lambda: gzip.compress(b"a" * 2**20) * 100, "576 bytes"),
        (
            "FILE_BYTES",
            2**20,
            "a",
            lambda: parquet([{"prompt": "a" * 2**21}], compression="zstd"),
            "576 bytes",
        ),
        ("FILE_BYTES", 2**20, "a", lambda: repeated(1000), "576 bytes"),
        ("VALUES", 100, "a", lambda: parquet([{"prompt": "a", "stop": [None] * 101}]), "100 values"),
        ("ROWS", 3, "a", lambda: parquet(ROWS), "more than 3 rows"),
        ("VALUES", 100, "a.json", lambda: b"[" + b"{}," * 2**20 + b"{}]", "100 commas and brackets"),
        ("ROWS", 100, "a.txt", lambda: b"a\n" * 2**21, "more than 100 rows"),
        ("ROWS", 100, "a.json", lambda: json.dumps(["a"] * 101), "more than 100 rows"),
        ("LINES", 100, "a.txt", lambda: b"\n" * 2**22, "more than 100 lines"),
        ("ROW_CHARACTERS", 100, "a.txt", lambda: b"a\n" + b"b" * 2**22, "line 2 has more than 100"),
        ("ROW_CHARACTERS", 100, "a.jsonl", lambda: jsonl(*[{"text": "b" * 2**22}] * 2), "line 1 has more"),
        ("ROW_CHARACTERS", 100, "a.csv", lambda: b'prompt\n"' + b"bbb\n" * 2**20, "line 2 has more than 100"),
        (
            "ROW_CHARACTERS",
            100,
            "a.json",
            lambda: json.dumps(["a", "b" * 101]),
            "item 2: it has more than 100",
        ),
        ("ROW_CHARACTERS", 100, "a.json", lambda: json.dumps({"data": ["a"] * 30}), "more than 100"),
        ("ROW_CHARACTERS", 100, "a", lambda: parquet([{"prompt": "a" * 101}]), "row 1: it has more than 100"),
    ],
)
def test_past_a_limit_little_is_held(read, monkeypatch, limit, value, name, make, cause):
    monkeypatch.setattr(limits, limit, value)
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read(name, content)
        assert tracemalloc.get_traced_memory()[1] < 24 * 2**20
    finally:
        tracemalloc.stop()


def test_pyarrow_is_imported_for_parquet_only():
    code = "import sys, paircard_workloads.files.reader; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=SAMPLES.parents[2]).returncode == 0


# A table cannot tell a carriage return or a byte-order mark in a cell from one that saving added.
TEXT = st.text(
    st.sampled_from(' \n\t",;|\\{[0\u2028\x0c')
    | st.characters(codec="utf-8", min_codepoint=14, exclude_characters="\ufeff"),
    min_size=1,
).filter(str.strip)
ROW = st.fixed_dictionaries(
    {"prompt": TEXT, "max_tokens": st.none() | st.integers(1, 10**6), "stop": st.lists(TEXT, max_size=2)}
)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(ROW, min_size=1, max_size=5), st.sampled_from(list(SAVED)), st.sampled_from(",;\t|"))
def test_any_rows_come_back_from_any_format(tmp_path_factory, rows, saved, delimiter):
    cells = [row | {"stop": json.dumps(row["stop"])} for row in rows]
    texts = [jsonl(*rows), json.dumps(rows, indent=1), json.dumps({"rows": rows}), table(cells, delimiter)]
    expected = [
        Request(index, "", "file", row["prompt"], row["max_tokens"] or 0, None, tuple(row["stop"]) or None)
        for index, row in enumerate(rows)
    ]
    path = tmp_path_factory.getbasetemp() / "round-trip"
    for content in (*map(SAVED[saved], texts), parquet(rows)):
        path.write_bytes(content)
        assert read_prompt_file(path).rows == expected


def test_a_parquet_column_whose_stored_path_is_damaged_is_read_by_the_schema(read):
    whole = parquet([{"messages": [user("a")]}], store_schema=False)
    before, _, after = whole.rpartition(b"element")
    assert sent(read("a.parquet", before + b"elemenT" + after)) == [[user("a")]]


def test_a_parquet_file_with_damaged_statistics_does_not_abort_the_process():
    with pytest.raises(InputError, match="Parquet file is damaged"):
        read_prompt_file(SAMPLES / "damaged-histogram.parquet")
