"""A comparison's title, its first sentences and its key figures."""

import shutil

import pytest
from benches import GATE, bench_writer, load
from helpers import ROOT, cli
from msgspec.structs import replace

from paircard.comparison import compare, compare_results, comparison_document
from paircard.comparison.data import Contender
from paircard.comparison.reading import read_results
from paircard.comparison.sizing import ResultSize
from paircard.evidence import Declared
from paircard.figures.capacity.sizing import Rate
from paircard.report import Heading, KeyFigures, Paragraph

LOADS = {"concurrency": [1, 2], "requests": [12, 12]}


@pytest.fixture
def bench(tmp_path):
    return bench_writer(tmp_path)


class Screen:
    def __init__(self, comparison):
        document = comparison_document(comparison)
        blocks = document.blocks[: [type(block) for block in document.blocks].index(Heading)]
        paragraphs = [block for block in blocks if isinstance(block, Paragraph)]
        self.title = document.title
        self.lead = " ".join(block.text for block in paragraphs if not block.small)
        self.scope = " ".join(block.text for block in paragraphs if block.small)
        figures = [figure for block in blocks if isinstance(block, KeyFigures) for figure in block.figures]
        self.figures = {f"{figure.value} {figure.label}": figure.tone for figure in figures}


def screen(*paths, **flags):
    return Screen(compare_results(paths, **flags)[0])


@pytest.mark.parametrize(
    ("other", "title", "words", "figures"),
    [
        ({"ms": 50}, "b is faster than a", "b is faster at both loads.", {"2.00x as fast": "gain"}),
        ({"ms": 200}, "b is slower than a", "b is slower at both loads.", {"0.50x as fast": "price"}),
        ({"ms": 102}, "Neither b nor a is shown to be faster", "not shown", {"0.98x as fast": "neutral"}),
        ({"ms": 50, "max_tokens": 9}, "b was not measured like a", "it differs in max_tokens", {}),
        ({"ms": 50, "end": "interrupted"}, "b cannot be ranked against a", "b is partial", {}),
        ({"ms": 50, "simulated": True}, "SIMULATED. b cannot be ranked against a", "b is SIMULATED", {}),
    ],
)
def test_the_title_is_the_conclusion(bench, other, title, words, figures):
    shown = screen(bench("a", **LOADS), bench("b", **LOADS, **other))
    assert shown.title == title
    assert words in shown.lead
    assert shown.figures == figures


def test_a_result_that_fails_requests_has_no_lead_and_says_why(bench):
    shown = screen(bench("a"), bench("b", ms=50, failed=1))
    assert shown.title == "Neither b nor a is shown to be faster"
    assert "In b, 2 of 12 requests failed." in shown.lead
    assert set(shown.figures.values()) == {"neutral"}


def test_garbage_is_never_called_faster(bench):
    def saying(text, ms):
        return lambda ids: [replace(record, text=text(record)) for record in load([ms] * len(ids), 1, ids)]

    sound = bench(
        "a", records=saying(lambda record: f"The answer to question {record.request} is plain.", 100)
    )
    shown = screen(sound, bench("b", records=saying(lambda _: "\ufffd!" * 40, 50)))
    assert shown.title == "The replies of b are garbage"
    assert shown.figures == {}


@pytest.mark.parametrize(
    ("other", "title", "words"),
    [
        ({"ms": 200}, "Regression: b is worse than a", "4 figures worse by more than the tolerance of 5%"),
        ({"failed": 1}, "Regression: b is worse than a", "2 of 12 requests failed (http_500)"),
        ({"ms": 50}, "No regression shown in b against a", "b is faster"),
        ({"max_tokens": 9}, "Cannot tell whether b is worse than a", "NOT comparable"),
    ],
)
def test_a_gate_sets_the_title(bench, other, title, words):
    shown = screen(bench("a"), bench("b", **other), fail_on_regression=True)
    assert shown.title == title
    assert words in shown.lead


def test_the_price_of_a_lead_stands_beside_it(bench):
    late = bench("b", records=lambda ids: [replace(each, ttft_ms=40) for each in load([50] * 12, 1, ids)])
    assert screen(bench("a"), late).figures["98% higher median TTFT"] == "price"


def test_more_gpus_are_a_price(bench):
    paths = bench("a", declared=Declared(None, 1)), bench("b", ms=80, declared=Declared(None, 4))
    assert screen(*paths).title == "4-GPU server is faster than 1-GPU server"
    assert screen(*paths).figures["0.31x the tokens/s per GPU"] == "price"
    assert screen(*paths, gpu_price=2).figures["3.20x the cost of a token"] == "price"


def test_prices_stand_with_their_source(bench, tmp_path):
    paths = bench("a"), bench("b")
    prices = "Prices of a server for an hour (<i>examples): 2 for a, 3 for b."
    assert prices in screen(*paths, price=[2, 3], price_note="<i>examples", out=tmp_path / "out").scope
    assert f"<small>{prices.replace('<i>', '&lt;i&gt;')}" in (tmp_path / "out" / "compare.html").read_text()
    assert "Add --gpu-price or --price" in cli("compare", *paths, "--price-note", "x").stderr


def test_many_results_stay_within_sixty_words(bench):
    reference, fast, slow = read_results([bench("a"), bench("b", ms=50), bench("c", ms=200)], [], None)
    copies = [Contender(f"result number {number}", "", fast.source) for number in range(12)]
    shown = Screen(compare([reference, *copies, slow]))
    assert shown.title == "12 of 13 results are faster than a, and c is slower"
    assert 40 < len(shown.lead.split()) <= 60
    assert shown.figures["0.50x as fast"] == "price"


@pytest.mark.parametrize(
    ("rate", "title"),
    [
        (Rate(20, 18, 22), "b serves more requests than a within your limits"),
        (Rate(5, 4, 6), "b serves fewer requests than a within your limits"),
        (Rate(11, 10, 12), "Neither b nor a is shown to be faster"),
    ],
)
def test_a_capacity_sets_the_title_only_beyond_its_interval(bench, rate, title):
    def size(name, rate):
        needed = [-int(-100 // each) for each in (rate.value, rate.high, rate.low)]
        return ResultSize(
            "short", "endpoint", rate, needed[0], None, *needed, 1, None, "limits", {}, result=name
        )

    comparison = compare(read_results([bench("a"), bench("b")], [], None))
    shown = Screen(replace(comparison, demand=100, sizing=[size("a", Rate(10, 9, 11)), size("b", rate)]))
    assert shown.title == title
    assert next(iter(shown.figures)).startswith(f"{-int(-100 // rate.value)} GPUs")


def nights(bench, latencies):
    return [bench(f"n{day}", ms=ms, created=f"2026-03-{day:02}") for day, ms in enumerate(latencies, 1)]


@pytest.mark.parametrize(
    ("latencies", "gated", "title"),
    [
        ([100, 101, 100], False, "No figure is shown to have moved in 3 results"),
        ([100, 101, 100], True, "No regression shown in n3 (2026-03-03)"),
        ([100, 100, 80, 80], False, "Mean latency fell 20% with n3 (2026-03-03)"),
        ([100, 100, 130, 130], True, "Regression: mean latency rose 30% with n3 (2026-03-03)"),
        # The latest move is for the better, and does not make up for the first.
        ([100] * 3 + [200] * 3 + [150] * 3, True, "Regression: mean latency rose 100% with n4 (2026-03-04)"),
        ([100 * 1.025**day for day in range(9)], False, "Mean latency drifted up 22% from about 2026-03-01"),
        ([100], True, "Cannot tell whether n1 (2026-03-01) is a regression"),
    ],
)
def test_the_title_of_a_history(bench, latencies, gated, title):
    assert screen(*nights(bench, latencies), history=True, fail_on_regression=gated).title == title


def test_a_history_says_what_is_left_of_a_regression_that_was_partly_mended(bench):
    shown = screen(*nights(bench, [100] * 3 + [200] * 3 + [150] * 3), history=True, fail_on_regression=True)
    assert shown.figures["50% higher mean latency"] == "price"


# Each text of a chart that overlaps another or leaves the picture. A text's box is higher than its letters.
COLLISIONS = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].map(t => [t.textContent, t.getBoundingClientRect()]);
  const overlap = (a, b) => Math.min(a.right, b.right) > Math.max(a.left, b.left)
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > Math.min(a.height, b.height) / 5;
  return texts.filter(([, box], index) => box.left < frame.left - 1 || box.right > frame.right + 1
    || texts.slice(0, index).some(([, other]) => overlap(box, other))).map(([text]) => text);
})"""


@pytest.mark.browser
def test_no_labels_collide_in_a_browser(bench, tmp_path):
    from playwright.sync_api import sync_playwright

    close = [bench(f"r{ms}", ms=ms, **LOADS) for ms in (100, 101, 102, 104)]
    cli("compare", *close, "--out", tmp_path / "close")
    cli("compare", "--history", *nights(bench, range(100, 128)), GATE, "--out", tmp_path / "history")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium."
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        for folder in (tmp_path / "close", tmp_path / "history", ROOT / "results" / "h100-against-h200"):
            page.goto((folder / "compare.html").as_uri())
            for width in (375, 1280):
                page.set_viewport_size({"width": width, "height": 700})
                assert page.locator("svg").count() > 2
                assert page.evaluate(COLLISIONS) == []
                assert page.evaluate("document.documentElement.scrollWidth") <= width
