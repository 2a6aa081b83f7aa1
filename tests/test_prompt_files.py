"""Users' prompt files: every format and way of saving gives the same rows, or a refusal that says why."""

import csv
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loadgen._request import Request
from workloads._file import read_prompt_file

ROWS = [
    {"prompt": 'Say "hi", then;\n\nstop', "max_tokens": 64, "category": "chat"},
    {"prompt": "007", "max_tokens": None, "category": None},
    {"prompt": "NA", "max_tokens": 8, "category": None},
    {"prompt": " Grüße\u2028一\x0c🙂\x85 ", "max_tokens": None, "category": None},
]
EXPECTED = [
    Request(at, "", row["category"] or "file", row["prompt"], row["max_tokens"] or 0)
    for at, row in enumerate(ROWS)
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
        assert (file.rows, file.sha256) == (EXPECTED, clean.sha256), called


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "options",
    [{}, {"row_group_size": 1}, {"use_dictionary": False, "column_encoding": {"prompt": "DELTA_BYTE_ARRAY"}}],
)
def test_parquet_gives_the_same_rows(read, pack, options):
    file = read("a.bin", pack(parquet(ROWS, **options)))
    assert (file.rows, file.places[-1]) == (EXPECTED, "row 4")
