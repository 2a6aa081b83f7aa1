"""A row's sampling, seed and output length, in every format; and nesting in any field."""

import contextlib
import functools
import json

import pandas as pd
import pytest

from paircard_loadgen import NEUTRAL_SAMPLING, InputError, Settings
from paircard_workloads import read_trace
from paircard_workloads.files.reader import read_prompt_file

SAMPLING = {
    "temperature": 0.7, "top_p": 0.9, "top_k": 40, "min_p": 0.05,
    "presence_penalty": -0.5, "frequency_penalty": 1.5, "repetition_penalty": 1.1,
}  # fmt: skip
WRITERS = {
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.json": lambda frame, path: frame.to_json(path, orient="records"),
    "a.csv": lambda frame, path: frame.to_csv(path),
    "commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=","),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture
def read(tmp_path):
    def read(*rows, **options):
        path = tmp_path / "rows.jsonl"
        path.write_text("\n".join(map(json.dumps, rows)))
        return read_prompt_file(path, **options)

    return read


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_a_row_samples_as_it_says_in_every_format(tmp_path, read, name, sessions):
    rows = [{"prompt": "a", "seed": 7, **SAMPLING}, {"prompt": "b"}]
    WRITERS[name](pd.DataFrame(rows), tmp_path / name)
    file = read_prompt_file(tmp_path / name, sessions)
    assert [(row.sampling, row.seed) for row in file.rows] == [(SAMPLING, 7), (None, None)]
    assert file.sha256 == read(*rows, sessions=sessions).sha256


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "a", "seed": 0, **SAMPLING},
        {"body": {"prompt": "a", "seed": 0, **SAMPLING}},
        {"text": "a", "temperature": 2, "extra": {"seed": 0, **SAMPLING}},
        {"body": {"prompt": "a", "seed": 0, "extra_body": SAMPLING}},
        {"text": "a", "Seed": "0.0", "sampling_params": json.dumps(SAMPLING)},
    ],
)
def test_what_a_row_says_is_sent(read, row):
    body = Settings("m").body(read(row).rows[0])
    sent = [body[name] for name in (*NEUTRAL_SAMPLING, "seed")]
    # As JSON, 40 and 40.0 differ.
    assert json.dumps(sent) == json.dumps([*SAMPLING.values(), 0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", 2.1), ("temperature", "warm"), ("temperature", True), ("top_p", 0), ("top_p", "90%"),
        ("top_k", 0.5), ("top_k", "1.000"), ("top_k", -2), ("min_p", 1.1), ("presence_penalty", -3),
        ("frequency_penalty", [1]), ("repetition_penalty", 0), ("repetition_penalty", float("inf")),
        ("seed", 2**63), ("seed", 0.5), ("seed", "A poem"),
    ],
)  # fmt: skip
def test_a_value_out_of_range_is_refused(read, name, value):
    with pytest.raises(InputError, match=f"line 2: '{name}' is .* Write"):
        read({"prompt": "a"}, {"prompt": "b", name: value})


@pytest.mark.parametrize("sessions", [False, True])
def test_the_rows_sampling_can_be_left_unread(read, sessions):
    row = {"prompt": "a", "temperature": 99, "seed": 1, "extra": {"top_p": 0.5}}
    file = read(row, sessions=sessions, row_sampling=False)
    assert file.sha256 == read({"prompt": "a"}, sessions=sessions).sha256
    assert file.notes == ["Fields ignored: 'seed', 'temperature', 'top_p of extra'."]


def test_the_hash_follows_the_sampling_and_the_seed(read):
    changes = [{}, {"temperature": 0}, {"temperature": 1}, {"top_p": 1}, {"seed": 0}, {"seed": 1}]
    assert len({read({"prompt": "a"} | change).sha256 for change in changes}) == len(changes)


@pytest.mark.parametrize(("sessions", "digest"), [(False, "ea4144e9e7ab8c80"), (True, "fa0af4b04e35d940")])
def test_a_file_that_states_no_sampling_keeps_its_hash(read, sessions, digest):
    file = read({"turns": ["a", "b"], "max_tokens": 50}, {"prompt": "c"}, sessions=sessions)
    assert file.sha256[:16] == digest


@pytest.mark.parametrize("sessions", [False, True])
@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"output_length": 9}, 9),
        ({"output_tokens": "9"}, 9),
        ({"output_tokens_count": 9.0}, 9),
        ({"Completion Tokens Count": 9}, 9),
        ({"extra": {"max_tokens": 9}}, 9),
        ({"output_tokens": 9, "max_tokens": 64}, 64),
        ({"output_tokens": 0}, 0),
    ],
)
def test_an_output_length_under_another_programs_name(read, sessions, fields, limit):
    assert read({"text": "a"} | fields, sessions=sessions).rows[0].max_tokens == limit


def test_a_kind_that_pandas_made_a_float(read):
    assert read({"prompt": "a", "category": 3.0}).rows[0].kind == "3"


FIELDS = [
    "prompt", "messages", "turns", "system", "kind", "max_tokens", "output_length", "stop", "tools",
    "temperature", "seed", "extra", "url", "role", "content", "session_id", "turn", "delay", "tool_calls",
    "tool_results", "timestamp", "input_length", "hash_ids",
]  # fmt: skip
READERS = (
    read_prompt_file,
    functools.partial(read_prompt_file, sessions=True),
    functools.partial(read_trace, start_s=0, length_s=None, most_rows=None),
)
# Just below Python's recursion limit, a value can be parsed but not printed or compared.
DEPTHS = (120, 400, *range(880, 1000, 7), 10**5)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("field", FIELDS)
def test_no_depth_of_nesting_in_a_field_crashes_a_reader(tmp_path, field, as_text):
    row = {"text": "a", "timestamp": 0, "input_length": 5, "output_length": 5, "session_id": 1, field: "HERE"}
    for depth in DEPTHS:
        line = json.dumps(row).replace("HERE" if as_text else '"HERE"', "[" * depth + "]" * depth)
        path = tmp_path / f"{depth}.jsonl"
        path.write_text(f"{line}\n{line}")
        for reader in READERS:
            if as_text or depth < 128:
                with contextlib.suppress(InputError):
                    reader(path)
            else:
                with pytest.raises(InputError, match="line 1 is nested more than 128 levels deep"):
                    reader(path)
