import gzip
import json

import pytest

from paircard_loadgen import InputError
from paircard_workloads import WORKLOADS, BuiltInFiller, Draw, Prompts, TraceSource, read_trace

ROWS = [(0, 100, 5), (1.5, 2000, 7), (1.5, 30, 1), (4, 600, 9)]


def mooncake(rows, blocks=()):
    ids = iter(blocks)
    return "\n".join(
        json.dumps({"timestamp": 1e3 * at, "input_length": i, "output_length": o, "hash_ids": next(ids, [])})
        for at, i, o in rows
    )


AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + "".join(
    f"2023-11-16 18:15:{40 + at:010.7f},{i},{o}\n" for at, i, o in ROWS
)
BURST = "Timestamp,Request tokens,Response tokens\n" + "".join(f"{at + 5},{i},{o}\n" for at, i, o in ROWS)


@pytest.fixture
def read(tmp_path):
    def trace(content, start=0, length=None, most=None):
        (path := tmp_path / f"t{len(list(tmp_path.iterdir()))}").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_trace(path, start, length, most)

    return trace


def rows_of(trace):
    return list(zip(trace.seconds, trace.prompt_tokens, trace.output_tokens, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        mooncake(ROWS),
        f"[{mooncake(ROWS).replace(chr(10), ',')}]",
        gzip.compress(mooncake(ROWS).encode(), mtime=0),
        AZURE,
        AZURE.replace("\n", "\r\n").encode("utf-16"),
        BURST,
        BURST.encode("utf-8-sig"),
        BURST.replace("2000", "2.00E+03").replace("600", "600.0"),
        "March\n\n" + BURST.replace(",", ";").replace(".", ",").replace("\n", ";\n") + ";;;\n",
    ],
)
def test_every_layout_and_way_of_saving_gives_one_trace(read, content):
    assert (rows_of(read(content)), read(content).sha256) == (ROWS, read(BURST).sha256)


def test_a_stretch(read):
    assert rows_of(read(BURST, start=1)) == [(0, 2000, 7), (0, 30, 1), (2.5, 600, 9)]
    assert (rows_of(read(BURST, length=4)), rows_of(read(BURST, most=2))) == (ROWS[:3], ROWS[:2])
    failed = read(BURST + "10,40,0\n")
    assert (len(failed), failed.notes) == (4, ["1 rows with no tokens were skipped."])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (BURST + "3,1,1\n", "line 6: it is earlier"),
        (BURST + "30,many,1\n", "line 6: 'many' stands where"),
        (BURST + "30,1\n", "line 6 has 2 cell"),
        (BURST.replace(",", ";") + "1,500;1;1\n", "line 6: '1,500'"),
        (mooncake(ROWS, [[1], ["x"]]), "line 2: .* a list of whole numbers"),
        (mooncake(ROWS)[:-9], "line 4 is not valid JSON"),
        ('{"prompt": "a"}', "line 1: it has 'prompt'"),
        ("", "neither JSON nor a table"),
        (mooncake(ROWS[:1]), "no two arrivals"),
        (b"Timestamp,Request tokens,Response tokens\n\xe9", "not UTF-8"),
        (gzip.compress(BURST.encode(), mtime=0)[:-12], "cannot read it"),
    ],
)
def test_bad_traces(read, content, words):
    with pytest.raises(InputError, match=f"t0: .*{words}"):
        read(content)


def test_prompts_share_just_the_blocks_that_the_trace_says(read):
    trace = read(mooncake([(at, 2100, 9) for at in range(4)], [[1, 2, 3, 4], [1, 2, 3, 5], [1, 6], [7]]))
    prompts = Prompts("t", 0, 9, TraceSource(trace, 1, BuiltInFiller(WORKLOADS["long"]), None, 4))
    first, again = (list(Draw(prompts, index, 0, 4)) for index in (0, 5))

    def tokens(text):
        return len(text.split()) + text.count(".")

    def in_common(other):
        return next(other[:at] for at, letter in enumerate(other) if letter != first[0].prompt[at])

    shared = [tokens(in_common(one.prompt)) for one in (*first[1:], again[0])]
    assert shared == pytest.approx([1536, 512, 0, 0], abs=8)
    assert ([tokens(one.prompt) for one in first], first[0].max_tokens) == (
        pytest.approx([2100] * 4, abs=20),
        4,
    )
