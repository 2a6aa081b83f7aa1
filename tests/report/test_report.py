"""report.html: what it draws, what it withholds, and that text stays text."""

import csv
import io
import math
import re
import shlex
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from helpers import DATA, ROOT, cli, read
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.evidence import Finding, Folder, Played, RoundDone, Stopped
from paircard.figures import LATENCY, TTFT
from paircard.plan import Cell, LoadTable, Workload
from paircard.plan.tables import DiagnosisTable, Target
from paircard.report import Bullets, Code, Document, Paragraph, Table, to_html, to_markdown, to_terminal
from paircard.report.charts.canvas import SERIES, Canvas
from paircard.report.charts.scales import from_zero, scale
from paircard.report.command import _word
from paircard.report.document import Charts, Grid, csv_text
from paircard.result import Analysis
from paircard.tuning import TuningResult

HOSTILE = '=</svg><script>document.title="x"</script><img src=x>$\\frac{$ url(#a) \x1b[2J' + "W" * 200
SHOWN = HOSTILE.replace("\x1b", " ")
CUT_OFF = """[...document.querySelectorAll('table')]
    .filter(table => table.parentNode.scrollWidth > table.parentNode.clientWidth)
    .map(table => table.className)"""


def result_of(evidence):
    return Analysis.of_evidence(evidence, "")


def charts(result):
    return [
        chart
        for block in result.document(charts=True).blocks
        if isinstance(block, Charts)
        for chart in block.charts
    ]


def texts(chart):
    return [element.text for element in ElementTree.fromstring(chart.svg).iter("text")]


def tiles(result):
    grids = [block for block in result.document(charts=True).blocks if isinstance(block, Grid)]
    return [tile for grid in grids for row in grid.rows.values() for tile in row]


def answer(result):
    document = result.document()
    advice = next(block for block in document.blocks if isinstance(block, Paragraph) and not block.strong)
    return f"{document.title.partition(': ')[2]}. {advice.text}"


def hostile_result():
    study = MadeUpPair(
        target=Target(HOSTILE), workload=[Workload(HOSTILE, 48)], load=LoadTable([1, 8, 64], 6, 6)
    )

    def fail(record, place):
        if place.phase == "timed" and place.concurrency == 8 and record.request % 8 == 0:
            record.error = "http_500"
            record.message = HOSTILE

    study.candidate.on_record = fail
    evidence = study.evidence()
    declared = replace(evidence.header.declared, label=HOSTILE)
    return result_of(
        type(evidence)(**vars(evidence) | {"header": replace(evidence.header, declared=declared)})
    )


@pytest.fixture
def bench(simulate, tmp_path):
    url = simulate()

    def run(*flags, name="out"):
        assert cli("bench", url, "--out", tmp_path / name, "--max-tokens", 2, *flags).exit_code == 0
        return Folder(tmp_path / name)

    return run


@pytest.fixture(scope="module")
def real():
    return Analysis.of(Folder(ROOT / "results" / "h100-stand-in-14b"))


def test_a_real_card(real):
    page = real.renderings()["report.html"].decode()
    assert page == to_html(real.document(charts=True))
    assert page.index('class="key-figures"') < page.index('class="grid"') < page.index("<svg")
    assert page.count("<svg") == 10
    assert page.count('role="img"') == 10
    assert "SIMULATED" not in page
    # Charts share the page, so none may have an id or refer to one.
    assert not re.search(r' id="|href="#|url\(#', page)
    assert len(page) < 150_000
    assert not re.search("https?:|<script", page)
    assert [tile.verdict for tile in tiles(real)] == [cell.verdict for cell in real.card.cells]


def test_boxes_agree_with_the_summary(real):
    drawn = [cell for cell in real.summary.cells if cell.succeeded >= 20]
    assert 2 * len(drawn) == len(real.chart_data().boxes) > 0
    for cell in drawn:
        for measure, spread in ((TTFT, cell.ttft_ms), (LATENCY, cell.latency_ms)):
            box = real.chart_data().boxes[cell.arm, Cell.of(cell), measure.key]
            assert box.p50 == pytest.approx(spread.p50)
            assert box.p99 == (pytest.approx(spread.p99) if cell.succeeded >= 100 else None)


def test_every_chart_has_units_and_says_simulated():
    drawn = charts(Analysis.of(Folder(DATA / "format-1" / "pair")))
    assert drawn
    for chart in drawn:
        assert "SIMULATED" in texts(chart)
        assert chart.alternative.startswith("SIMULATED")
        assert sum(bool(re.fullmatch(r"[A-Z].* \(.+\)", text)) for text in texts(chart)) == 2


def test_rates_have_a_grid_and_an_axis_of_their_own():
    result = result_of(MadeUpPair(load=LoadTable([1, 2, 3, 4, 5, 6], 6, 6, rate=[8, 0.5])).evidence())
    grids = [
        (block.axis, block.columns)
        for block in result.document(charts=True).blocks
        if isinstance(block, Grid)
    ]
    assert grids == [("Concurrency", list("12345")), ("Concurrency", ["6"]), ("Rate", ["0.5/s", "8/s"])]
    assert {"Rate (requests/s)", "needs 1.05", "0.5", "8"} <= set(texts(charts(result)[1]))


def test_a_client_bound_cell_is_marked_in_every_chart():
    study = MadeUpPair(load=LoadTable([1, 8], 6, 6))
    study.baseline.on_play = lambda played: (
        replace(played, timing=replace(played.timing, cpu_s=99.0))
        if played.place.concurrency == 8
        else played
    )
    result = result_of(study.evidence())
    assert [tile.lines[0] for tile in tiles(result)] == ["speed-up 2.00", "client_bound"]
    drawn = charts(result)
    assert len(drawn) == 5
    for chart in drawn:
        assert chart.note == "In doubt (?) at 8: client_bound."
        assert any(text == "in doubt" or "(?)" in text for text in texts(chart))


def test_a_client_bound_control_is_marked_though_no_gate_watches_it():
    study = MadeUpPair(diagnosis=DiagnosisTable(control=True))
    study.control.on_play = lambda played: replace(played, timing=replace(played.timing, cpu_s=99.0))
    speedup, _, *of_arms = charts(result_of(study.evidence()))
    assert speedup.note == ""
    assert len(of_arms) == 3
    assert all("held up the control" in chart.note for chart in of_arms)


def test_an_invalid_cell_is_not_drawn():
    study = MadeUpPair(load=LoadTable([1, 8], 6, 6))
    study.candidate.on_play = lambda played: (
        replace(played, timing=replace(played.timing, lost_workers=1))
        if played.place.concurrency == 8
        else played
    )
    speedup, _, *of_arms = charts(result_of(study.evidence()))
    assert "Unknown at 8." in speedup.note
    assert "8:" not in speedup.alternative
    assert len(of_arms) == 3
    assert all("8 candidate" in chart.note and "8 candidate" not in chart.alternative for chart in of_arms)


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_an_unfinished_run_shows_no_verdict_and_only_whole_rounds(rounds):
    study = MadeUpPair()
    study.rounds = rounds + 1
    study.stopped = Stopped("interrupted")
    study.candidate.latency = lambda place: 9999.0 if place.round > rounds else 400.0 + 100 * place.round
    evidence = study.evidence()
    evidence.journal.remove(RoundDone(rounds + 1))
    result = result_of(evidence)
    assert tiles(result) == [("inconclusive", ["interrupted"])]
    assert all("interrupted" in chart.note for chart in charts(result))
    assert [box.most for box in result.chart_data().boxes.values() if box.most > 1000] == []


def test_nothing_is_drawn_of_a_refused_or_failed_pair():
    study = MadeUpPair()

    def fail(record, _):
        record.error = "http_500"
        record.message = "boom"

    study.baseline.on_record = study.candidate.on_record = fail
    study.candidate.counters = None
    failed = study.evidence()
    header = replace(failed.header, checks=[Finding("reject", "target_speculates", message="It speculates.")])
    for evidence in (failed, type(failed)(header, {}, [], {}, [])):
        page = result_of(evidence).renderings()["report.html"].decode()
        assert "<svg" not in page
        assert "paircard run DIR/plan.toml --out NEW" in page


def test_a_bench_answers_first_and_counts_a_rate_from_its_due_time(bench):
    result = Analysis.of(bench("--rate", "500,5000", "--concurrency", 1, "--requests", 20))
    drawn = charts(result)
    assert len(drawn) == 5
    assert all("SIMULATED" in texts(chart) for chart in drawn)
    for cell in result.summary.cells:
        box = result.chart_data().boxes[cell.arm, Cell.of(cell), LATENCY.key]
        assert box.p50 == pytest.approx(cell.arrivals.latency_from_due_ms.p50)


def with_cells(result, *changes):
    cells = [replace(cell, **change) for cell, change in zip(result.summary.cells, changes, strict=True)]
    return Analysis(replace(result.summary, cells=cells), None, result.chart_data)


def test_a_bench_never_answers_with_a_client_bound_load():
    result = Analysis.of(Folder(DATA / "format-1" / "bench"))
    client = result.summary.cells[0].client
    sound = {"output_tokens_per_s": 10.0, "client": replace(client, bound=False)}
    bound = {"output_tokens_per_s": 99.0, "client": replace(client, bound=True)}
    assert re.match(r"10.0 tokens/s at concurrency 1", answer(with_cells(result, sound, bound)))
    assert "Of the 2 tested loads" in answer(with_cells(result, sound, sound))
    assert answer(with_cells(result, bound, bound)).startswith("no load gave figures")


def test_a_bench_that_failed_or_lost_a_worker_draws_nothing(bench):
    evidence = bench("--concurrency", "1,2", "--requests", 20).evidence()
    evidence.journal[:] = [
        replace(entry, timing=replace(entry.timing, lost_workers=1)) if isinstance(entry, Played) else entry
        for entry in evidence.journal
    ]
    result = result_of(evidence)
    assert charts(result) == []
    assert answer(result).startswith("no load")
    for records in evidence.records.values():
        for record in records:
            record.error = "http_500"
    result = result_of(evidence)
    assert charts(result) == []
    assert answer(result).startswith("nothing was measured. All 40 requests failed")


def test_a_page_needs_no_matplotlib(real, bench, monkeypatch):
    for name in {"matplotlib", *(name for name in sys.modules if name.startswith("matplotlib."))}:
        monkeypatch.setitem(sys.modules, name, None)
    assert b"<svg" in real.renderings()["report.html"]
    assert b"<svg" in Analysis.of(bench("--concurrency", 2, "--requests", 20)).renderings()["report.html"]


@pytest.mark.parametrize(
    "flags",
    [
        "--concurrency 1,3",
        "--concurrency 2 --requests 3 --api completions --stop \"it's\" --stop -x --ignore-eos --label 'a b'",
        "--rate 200,400.5 --concurrency 2,4 --duration 0.02 --requests 6 --burstiness 0.5 --gpus 2",
        "--concurrency 1 --requests 2 --prompt-tokens 64 --length-spread 0.1 --prefix-tokens 9 --prefixes 2 "
        "--seed 3 --temperature 0.7 --top-p 0.00001 --max-rate 900 --warmup 0 --timeout 30",
        "--search concurrency --goodput ttft:9000,tpot:900.5 --attainment 0.5 --search-max 2",
    ],
)
def test_the_command_repeats_a_bench(bench, tmp_path, flags):
    first = bench(*shlex.split(flags))
    (code,) = [block for block in Analysis.of(first).document(charts=True).blocks if isinstance(block, Code)]
    _, *words, _ = shlex.split(code.text.splitlines()[1])
    assert cli(*words, tmp_path / "again").exit_code == 0
    original, repeated = (read(path / "run.json") for path in (first.path, tmp_path / "again"))
    for key in ("study", "bench", "declared"):
        assert original[key] == repeated[key]


def test_a_p99_has_one_rule(real):
    tables = [block for block in real.document().blocks if isinstance(block, Table)]
    (figures,) = [table for table in tables if "TTFT p50 / p95 / p99" in table.columns]
    for row, cell in zip(figures.rows, real.summary.cells, strict=True):
        box = real.chart_data().boxes.get((cell.arm, Cell.of(cell), TTFT.key))
        assert row[4].endswith("/ -") == (box is None or box.p99 is None)
    assert {row[4].endswith("/ -") for row in figures.rows} == {True, False}


def test_charts_as_files(tmp_path):
    tuning = shutil.copytree(DATA / "format-1" / "tuning-method-2", tmp_path / "tuning")
    for folder in (tuning / "confirm", tuning):
        out = tmp_path / f"of {folder.name}"
        assert cli("report", folder, "--charts", out).exit_code == 0
        drawn = (tuning / "confirm" / "report.html").read_text().count("<svg")
        assert sorted(path.suffix for path in out.iterdir()) == [".png"] * drawn + [".svg"] * drawn != []
        assert "Latency speed-up: " in min(out.glob("*.svg")).read_text()
    for taken, words in ((out, "already exists"), (tuning / "charts", "would then not verify")):
        result = cli("report", tuning, "--charts", taken)
        assert result.exit_code == 2
        assert words in result.stderr


def test_a_shell_reads_a_word_back():
    text = "a\n\t'\\é\u202e$(x)"
    assert subprocess.check_output(["bash", "-c", f"printf %s {_word(text)}"]).decode() == text


def test_hostile_names_stay_text(capsys):
    result = hostile_result()
    rendered = {name: data.decode() for name, data in result.renderings().items()}
    assert not re.search("<script|<img|\x1b", rendered["report.html"])
    assert [row["workload"] for row in csv.DictReader(io.StringIO(rendered["summary.csv"]))] == [
        f"'{SHOWN}"
    ] * 6
    to_terminal(Document("", [*result.document().blocks, Table([HOSTILE], [])]))
    assert "\x1b" not in capsys.readouterr().out


def test_text_in_a_chart_stays_text():
    axis = scale(HOSTILE, "$x$", [1])
    chart = Canvas(axis, [axis], legend={}, simulated=False).chart("", "", "")
    assert f"{SHOWN} ($x$)" in texts(chart)
    assert "url(#a)" in to_html(Document("", [Charts([chart])]))


@pytest.mark.parametrize(
    ("axis", "ticks"),
    [
        (scale("", "", [2.9]), "0 1 2 3"),
        (scale("", "", [0.3]), "0 0.1 0.2 0.3"),
        (scale("", "", [40_000]), "0 10k 20k 30k 40k"),
        (scale("", "", [9, 400]), "10 30 100 300"),
        (scale("", "", [1, 2e6]), "1 10 100 1,000 10k 100k 1M"),
        (from_zero("", 1), "0 1"),
        (from_zero("", 0.4), "0 0.2 0.4"),
    ],
)
def test_ticks_are_round_numbers(axis, ticks):
    assert list(axis.ticks.values()) == ticks.split()


def test_points_lie_on_their_ticks_and_an_unknown_one_breaks_the_line():
    canvas = Canvas(scale("", "", [9, 400]), [scale("", "", [2.9])], legend={}, simulated=False)
    canvas.points([(10, 1), (30, 2), (100, math.nan), (300, 3)], SERIES[0])
    svg = ElementTree.fromstring(canvas.chart("", "", "").svg)
    lines = {colour: [] for colour in ("#e4e4e4", "#666666", SERIES[0].colour)}
    for line in svg.iter("polyline"):
        lines[line.get("stroke")].append([point.split(",") for point in line.get("points").split()])
    starts_of_grid = [line[0] for line in lines["#e4e4e4"]]
    x_of = dict(zip((10, 30, 100, 300), (x for x, _ in starts_of_grid[:4]), strict=True))
    y_of = [y for _, y in starts_of_grid[4:]]
    expected = [[x_of[10], y_of[1]], [x_of[30], y_of[2]], [x_of[300], y_of[3]]]
    assert [[circle.get("cx"), circle.get("cy")] for circle in svg.iter("circle")] == expected
    assert lines[SERIES[0].colour] == [expected[:2]]


def test_a_steady_bench_shows_its_throughput_once(bench):
    result = Analysis.of(bench("--concurrency", 2, "--requests", 4, "--steady"))
    figures, *_ = (block for block in result.document().blocks if isinstance(block, Table))
    assert [column for column in figures.columns if "okens/s" in column] == ["Tokens/s"]


def test_markdown_text_starts_no_block():
    document = Document("t", [Paragraph("- a"), Bullets(["1. b", "1.5 c"]), Code("```\nd")])
    assert to_markdown(document) == "# t\n\n\\- a\n\n- 1\\. b\n- 1.5 c\n\n````\n```\nd\n````\n"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@a", "\t=1", "\r\n=1"])
def test_csv_text_is_no_formula(text):
    assert csv_text(text)[0] == "'"
    assert csv_text("org/a-b") == "org/a-b"


@pytest.mark.browser
def test_in_a_browser(real, bench, tmp_path):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Install Chromium."
    loaded = Analysis.of(bench("--concurrency", "1,2", "--requests", 20, "--goodput", "ttft:200"))
    results = (real, loaded, hostile_result())
    cards = sorted((ROOT / "results").glob("h?00-stand-in-14b"))
    cli("compare", *cards, "--price", 3, "--goodput", "ttft:200", "--out", tmp_path / "compared")
    tuning = TuningResult.of(Folder(DATA / "h100-tuning")).renderings()["report.html"]
    others = (tmp_path / "compared" / "compare.html").read_bytes(), tuning
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for number, html in enumerate((*others, *(result.renderings()["report.html"] for result in results))):
            path = tmp_path / f"{number}.html"
            path.write_bytes(html)
            requests.clear()
            page.goto(path.as_uri())
            assert requests == [path.as_uri()]
            assert page.locator("script, img").count() == 0
            assert page.locator("figure svg:visible").count() == html.count(b"<figure>")
            # Phones, the printed width of A4, a tablet and a laptop.
            for media, width in (
                ("screen", 320),
                ("screen", 375),
                ("print", 680),
                ("screen", 820),
                ("screen", 1280),
            ):
                page.emulate_media(media=media)
                page.set_viewport_size({"width": width, "height": 700})
                assert page.evaluate("document.documentElement.scrollWidth") <= width
                assert page.evaluate(CUT_OFF) == [], (number, width)
        assert page.locator(".grid tbody th").text_content() == SHOWN
        assert f"on {SHOWN} (as declared" in page.locator("main").text_content()
