"""Every layout of a trace gives the same arrivals, and its blocks become shared text."""

import gzip
import itertools
import json
import math

import pytest

from paircard_loadgen import InputError
from paircard_workloads import WORKLOADS, BuiltInFiller, Documents, Draw, Prompts, TraceSource, read_trace

ROWS = [(0, 100, 5), (1.5, 2000, 7), (1.5, 30, 1), (4, 600, 9)]


def mooncake(rows, blocks=()):
    lines = []
    for (seconds, prompt, output), ids in itertools.zip_longest(rows, blocks, fillvalue=[]):
        row = {"timestamp": 1e3 * seconds, "input_length": prompt, "output_length": output, "hash_ids": ids}
        lines.append(json.dumps(row))
    return "\n".join(lines)


AZURE = "TIMESTAMP,ContextTokens,GeneratedTokens\n" + "".join(
    f"2023-11-16 18:15:{40 + seconds:010.7f},{prompt},{output}\n" for seconds, prompt, output in ROWS
)
BURST = "Timestamp,Request tokens,Response tokens\n" + "".join(
    f"{seconds + 5},{prompt},{output}\n" for seconds, prompt, output in ROWS
)


@pytest.fixture
def read(tmp_path):
    file_numbers = itertools.count()

    def trace(content, start=0, length=None, most=None, **stated):
        path = tmp_path / f"t{next(file_numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(path, start, length, most, **stated)

    return trace


def rows_of(trace):
    return list(zip(trace.seconds, trace.prompt_tokens, trace.output_tokens, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        mooncake(ROWS),
        f"[{mooncake(ROWS).replace(chr(10), ',')}]",
        json.dumps({"data": list(map(json.loads, mooncake(ROWS).splitlines()))}, indent=2),
        gzip.compress(mooncake(ROWS).encode(), mtime=0),
        AZURE,
        AZURE.replace("\n", "\r\n").encode("utf-16"),
        BURST,
        BURST.encode("utf-8-sig"),
        "Request tokens\n" + BURST,
        "sep=:\n" + BURST.replace(",", ":"),
        BURST.replace("2000", "2.00E+03").replace("600", "600.0"),
        "March\n\n" + BURST.replace(",", ";").replace(".", ",").replace("\n", ";\n") + ";;;\n",
    ],
)
def test_every_layout_and_way_of_saving_gives_one_trace(read, content):
    trace = read(content)
    assert rows_of(trace) == ROWS
    assert trace.sha256 == read(BURST).sha256


def test_a_stretch(read):
    assert rows_of(read(BURST, start=1)) == [(0, 2000, 7), (0, 30, 1), (2.5, 600, 9)]
    assert rows_of(read(BURST, length=4)) == ROWS[:3]
    assert rows_of(read(BURST, most=2)) == ROWS[:2]


def test_a_row_with_no_tokens_is_skipped(read):
    trace = read(BURST + "10,40,0\n")
    assert len(trace) == 4
    assert trace.notes == ["1 rows with no tokens were skipped."]


def test_a_skipped_title_is_noted(read):
    assert read("March\n" + BURST).notes == ["Text above the header was skipped as a title (line 1)."]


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
        ("", "it is empty"),
        ("\r\n \n", "it is empty"),
        (gzip.compress(b"", mtime=0), "it is empty"),
        ("March\n", "neither JSON .* nor a table"),
        ("// March\n" + mooncake(ROWS), "neither JSON from its first line"),
        (mooncake(ROWS[:1]), "no two arrivals"),
        (b"Timestamp,Request tokens,Response tokens\n\xe9", "line 2 is not UTF-8"),
        (gzip.compress(BURST.encode(), mtime=0)[:-12], "cannot read it"),
    ],
)
def test_bad_traces(read, content, words):
    with pytest.raises(InputError, match=f"t0: .*{words}"):
        read(content)


def prose_tokens(text):
    return len(text.split()) + text.count(".")


def shared_tokens(first, second):
    length = next(index for index, letter in enumerate(first) if letter != second[index])
    return prose_tokens(first[:length])


def test_prompts_share_just_the_blocks_that_the_trace_says(read):
    blocks = [[1, 2, 3, 4], [1, 2, 3, 5], [1, 6], [7]]
    trace = read(mooncake([(seconds, 2100, 9) for seconds in range(4)], blocks), block=512)
    filler = BuiltInFiller(WORKLOADS["long"])
    source = TraceSource(trace, speed=1, filler=filler, most_prompt_tokens=None, most_output_tokens=4)
    prompts = Prompts("t", seed=0, max_tokens=9, source=source)
    requests = list(Draw(prompts, first_index=0, first_id=0, count=4))
    in_another_round = Draw(prompts, first_index=5, first_id=0, count=4)[0]

    shared = [shared_tokens(requests[0].prompt, other.prompt) for other in (*requests[1:], in_another_round)]
    assert shared == pytest.approx([1536, 512, 0, 0], abs=8)
    assert [prose_tokens(request.prompt) for request in requests] == pytest.approx([2100] * 4, abs=20)
    assert requests[0].max_tokens == 4


def spaced(gap, first=0, block=None, rounding=math.ceil, **fields):
    """Eight rows that lie `gap` apart, with as many ids as they have blocks."""
    rows = []
    for index in range(8):
        tokens = 700 + 777 * index
        row = {"timestamp": first + index * gap, "input_length": tokens, "output_length": 4, **fields}
        if block:
            row["hash_ids"] = list(range(rounding(tokens / block)))
        rows.append(row)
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
    trace = read(mooncake([(seconds, 16 * len(ids), 9) for seconds, ids in enumerate(blocks)], blocks))
    source = TraceSource(trace, 1, filler, None, None)
    return [source.request(0, row).prompt for row in range(len(blocks))]


@pytest.mark.parametrize("shared", [0, 3, 32, 45])
@pytest.mark.parametrize("step", [1, 7])
def test_prompts_share_just_the_small_blocks_that_the_trace_says(read, shared, step):
    ids = list(range(0, 80 * step, step))
    other = ids[:shared] + [block_id + 5000 for block_id in ids[shared:]]
    first, second = with_small_blocks(read, BuiltInFiller(WORKLOADS["long"]), ids, other)
    assert shared_tokens(first, second) == pytest.approx(16 * shared, abs=4)


def test_small_blocks_leave_a_users_documents_whole(read):
    documents = Documents("zz " * 9000, 3.0, "Go on.")
    prompt, _ = with_small_blocks(read, documents, list(range(100)), [0])
    assert prompt.count("zz") > 1500
