import gzip
import json
import math

import pytest

from paircard_loadgen import InputError
from paircard_workloads import WORKLOADS, BuiltInFiller, Documents, Draw, Prompts, TraceSource, read_trace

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
    def trace(content, start=0, length=None, most=None, **stated):
        (path := tmp_path / f"t{len(list(tmp_path.iterdir()))}").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_trace(path, start, length, most, **stated)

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
        ("", "neither JSON .* nor a table"),
        ("// March\n" + mooncake(ROWS), "neither JSON from its first line"),
        (mooncake(ROWS[:1]), "no two arrivals"),
        (b"Timestamp,Request tokens,Response tokens\n\xe9", "not UTF-8"),
        (gzip.compress(BURST.encode(), mtime=0)[:-12], "cannot read it"),
    ],
)
def test_bad_traces(read, content, words):
    with pytest.raises(InputError, match=f"t0: .*{words}"):
        read(content)


def test_prompts_share_just_the_blocks_that_the_trace_says(read):
    trace = read(
        mooncake([(at, 2100, 9) for at in range(4)], [[1, 2, 3, 4], [1, 2, 3, 5], [1, 6], [7]]), block=512
    )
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


def spaced(gap, first=0, block=None, rounding=math.ceil, **fields):
    """Eight rows that lie `gap` apart, with as many ids as they have blocks."""
    rows = []
    for at in range(8):
        tokens = 700 + 777 * at
        ids = {"hash_ids": list(range(rounding(tokens / block)))} if block else {}
        rows.append(
            {"timestamp": first + at * gap, "input_length": tokens, "output_length": 4, **ids, **fields}
        )
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    ("content", "stated", "gap_s"),
    [
        (spaced(0.5, 0.013, 16, chat_id=1, parent_chat_id=-1), {}, 0.5),
        (spaced(100, parent_chat_id=-1), {}, 100),
        (spaced(20, block=512), {}, 0.02),
        (spaced(250.5), {}, 0.2505),
        (spaced(0.05), {}, 0.05),
        (spaced(2, 1.7e9), {}, 2),
        (spaced(2, 1.7e12), {}, 0.002),
        (spaced(2 * 10**9, 17 * 10**17), {}, 2),
        (spaced(2 / 86400, 45_600.5), {}, 2),
        (spaced(2), {"unit": "s"}, 2),
        (spaced(2), {"unit": "ms"}, 0.002),
        (spaced(500), {"unit": "s"}, 500),
        ("TIMESTAMP,ContextTokens,GeneratedTokens\n1700000000000,5,5\n1700000000500,5,5", {}, 0.5),
    ],
    ids=range(13),
)
def test_the_unit_of_the_times(read, content, stated, gap_s):
    assert read(content, **stated).seconds[1] == pytest.approx(gap_s, rel=1e-4)


def test_the_unit_does_not_depend_on_the_stretch(read):
    assert read(mooncake([(0, 9, 9), (0.001, 9, 9), (5, 9, 9)]), most=2).seconds[1] == 0.001


@pytest.mark.parametrize("content", [spaced(0.5), spaced(2), spaced(30), spaced(1, block=512)], ids=range(4))
def test_times_that_may_be_in_either_unit_are_refused(read, content):
    with pytest.raises(InputError, match=r"may be seconds.*or ms.*workload\.trace_unit or --trace-unit"):
        read(content)


@pytest.mark.parametrize("rounding", [math.ceil, math.floor])
@pytest.mark.parametrize("block", [16, 64, 256, 512, 1024])
def test_the_size_of_a_block(read, block, rounding):
    assert read(spaced(500, block=block, rounding=rounding)).block_tokens == block


def test_blocks_of_no_usual_size_are_refused(read):
    with pytest.raises(InputError, match=r"workload\.trace_block or --trace-block"):
        read(spaced(500, block=100))


def test_a_stated_size_of_a_block_changes_the_hash(read):
    assert read(spaced(500, block=100), block=100).sha256 != read(spaced(500, block=100), block=512).sha256


def with_small_blocks(read, filler, *blocks):
    trace = read(mooncake([(at, 16 * len(ids), 9) for at, ids in enumerate(blocks)], blocks))
    source = TraceSource(trace, 1, filler, None, None)
    return [source.request(0, row).prompt for row in range(len(blocks))]


@pytest.mark.parametrize("shared", [0, 3, 32, 45])
@pytest.mark.parametrize("step", [1, 7])
def test_prompts_share_just_the_small_blocks_that_the_trace_says(read, shared, step):
    ids = list(range(0, 80 * step, step))
    other = ids[:shared] + [one + 5000 for one in ids[shared:]]
    first, second = with_small_blocks(read, BuiltInFiller(WORKLOADS["long"]), ids, other)
    common = next(first[:at] for at, letter in enumerate(first) if letter != second[at])
    assert len(common.split()) + common.count(".") == pytest.approx(16 * shared, abs=4)


def test_small_blocks_leave_a_users_documents_whole(read):
    documents = Documents("zz " * 9000, 3.0, "Go on.")
    prompt, _ = with_small_blocks(read, documents, list(range(100)), [0])
    assert prompt.count("zz") > 1500
