"""Fuzz the readers of prompts, sessions, traces and logs: each gives sendable rows or an InputError.

pip install atheris pytest
python fuzz/prompt_file.py -max_total_time=600
"""

import functools
import gzip
import io
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris  # type: ignore[import-untyped]
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

with atheris.instrument_imports(include=["paircard_workloads"]):
    # The reader would import this too late for it to be instrumented.
    import paircard_workloads.files.formats.parquet  # noqa: F401
    from paircard_loadgen import InputError
    from paircard_workloads import LogFile, RequestLog
    from paircard_workloads.files.fields import NAMES
    from paircard_workloads.files.logs.index import _index
    from paircard_workloads.files.reader import read_prompt_file
    from paircard_workloads.files.trace import _read_stretch, read_trace

TESTS = Path(__file__).parents[1] / "tests"
SAMPLES = TESTS / "data" / "prompts"
MAPPING = {"timestamp": "timestamp", "messages": "request.messages", "request": "request"}
# An input's first byte picks the extension.
EXTENSIONS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".parquet")
WORDS = (
    "role", "content", "user", "assistant", "tool", "tool_calls", "null", "true", "NaN", "[]", "{}",
    r"\\ud83d", "session_id", "turn", "delay", "tool_results", "prompt_0", "prefix", "parent_chat_id",
    "timestamp", "input_length", "output_length", "hash_ids", "request", "path", "status", "error", "usage",
    "call_type", "startTime", "model_parameters", "proxy_server_request", "GENERATION", "instructions",
    "function_call_output", "input_image", "parts", "attributes", "arrayValue", "kvlistValue", "intValue",
)  # fmt: skip


def write_seed_corpus(corpus: Path) -> None:
    log_layouts = runpy.run_path(str(TESTS / "workloads" / "test_logs.py"))["LAYOUTS"]
    files = [(path.suffix, path.read_bytes()) for path in sorted(SAMPLES.iterdir())]
    files += [
        (
            ".json",
            b'{"data": ["a", {"turns": ["b", "c"]}, {"instruction": "d", "input": "e", "system": "f"}]}',
        ),
        (
            ".csv",
            b'sep=;\nTitle\nmessages;stop;tools\n"[{""role"":""user"",""content"":""a""}]";"[""b""]";[1]\n',
        ),
        (".csv", "prompt\r\né\r\n".encode("utf-16")),
        (".txt", "a\nb\n".encode("utf-16-be")),
        (".txt", gzip.compress(b"a\nb\n", mtime=0)),
        (".jsonl", b'{"session_id":1,"turns":[{"text":"a"},{"text":"b","delay":5}],"temperature":0.5}\n'),
        (".jsonl", b'{"prefix":"a","prompt_0":"b","output_tokens_count_0":3,"prompt_1":"c"}\n'),
        (
            ".jsonl",
            b'{"conversation_id":"a","turn":1,"role":"user","content":"b","tools":[{}]}\n'
            b'{"conversation_id":"a","turn":2,"role":"assistant","tool_calls":[{"id":"c"}]}\n'
            b'{"conversation_id":"a","turn":3,"role":"tool","tool_results":[{"content":"d"}]}\n',
        ),
        (
            ".jsonl",
            b'{"timestamp":0,"input_length":9,"output_length":2,"hash_ids":[0]}\n'
            b'{"timestamp":700,"input_length":9,"output_length":2,"hash_ids":[1]}\n',
        ),
        (".csv", b"Timestamp,Request tokens,Response tokens\n1,2,3\n4,5,6\n"),
        (".csv", b"TIMESTAMP,ContextTokens,GeneratedTokens\n2024-01-01 00:00,2,3\n2024-01-01 00:01,5,6\n"),
    ]
    for layout in log_layouts.values():
        files.append((".jsonl", "".join(json.dumps(layout(second)) + "\n" for second in (1, 2)).encode()))
    files.append((".csv", b'time,status,request\n1800000000,200,{"prompt":"a"}\n1800000001,500,\n'))
    for row in ({"prompt": "a", "max_tokens": 8}, {"messages": [{"role": "user", "content": "a"}]}):
        data = io.BytesIO()
        pq.write_table(pa.Table.from_pylist([row]), data, compression="none", store_schema=False)
        files.append((".parquet", data.getvalue()))
    for number, (extension, content) in enumerate(files):
        (corpus / str(number)).write_bytes(bytes([EXTENSIONS.index(extension)]) + content)


def check(folder: Path, data: bytes) -> None:
    path = folder / f"prompts{EXTENSIONS[sum(data[:1]) % len(EXTENSIONS)]}"
    path.write_bytes(data[1:])
    check_sessions = functools.partial(check_prompts, sessions=True)
    check_mapped_log = functools.partial(check_log, fields=MAPPING)
    for read in (check_prompts, check_sessions, check_trace, check_log, check_mapped_log):
        try:
            read(path)
        except InputError as error:
            assert str(error).startswith(str(path))
            assert str(error).isprintable()


def check_prompts(path: Path, sessions: bool = False) -> None:
    file = read_prompt_file(path, sessions)
    assert len(file.rows) == len(file.places) > 0
    assert all(note.isprintable() for note in file.notes)
    for index, row in enumerate(file.rows):
        assert row.turn > 0 if sessions else row.id == index
        assert bool(row.prompt) != bool(row.messages)
        assert msgspec.json.decode(msgspec.json.encode(row), type=type(row)) == row


def check_trace(path: Path) -> None:
    _read_stretch.cache_clear()  # The file changes faster than its time of change does.
    trace = read_trace(path, start_s=0, length_s=None, most_rows=None)
    assert list(trace.seconds) == sorted(trace.seconds)
    assert 0 == trace.seconds[0] < trace.seconds[-1] < 1e12
    assert min(*trace.prompt_tokens, *trace.output_tokens) > 0


def check_log(path: Path, fields: dict[str, str] | None = None) -> None:
    _index.cache_clear()
    log = RequestLog(LogFile.at(path, fields), start_s=0, unit=None, row_sampling=True)
    if not log.has_requests(may_be_filled=False):
        return
    source = log.source(log.cut(None, None, speed=1, rounds=2, skip=0), 1, "chat", None)
    assert list(source.seconds) == sorted(source.seconds)
    assert 0 < source.mean_rate(rounds=2, skip=0) < 1e12
    assert all(note.isprintable() for note in source.content.notes)
    for row in source.content.rows:
        assert bool(row.prompt) != bool(row.messages)
        assert msgspec.json.decode(msgspec.json.encode(row), type=type(row)) == row


def main() -> None:
    if sys.argv[1:2] == ["--in"]:
        folder = Path(sys.argv[2])
        atheris.Setup([sys.argv[0], *sys.argv[3:]], lambda data: check(folder, data))
        atheris.Fuzz()
    # libFuzzer ends its process without unwinding, so a parent has to remove the folder.
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        write_seed_corpus(corpus)
        # Names are looked up by hash, which gives the fuzzer no trail to follow.
        words = Path(scratch, "words")
        words.write_text("".join(f'"{word}"\n' for word in (*NAMES, *WORDS)))
        replay = any(Path(argument).is_file() for argument in sys.argv[1:])
        arguments = sys.argv[1:] if replay else [f"-dict={words}", *sys.argv[1:], str(corpus)]
        sys.exit(subprocess.call([sys.executable, __file__, "--in", scratch, *arguments]))


if __name__ == "__main__":
    main()
