"""The few large figures of a first screen, in each rendering."""

from paircard.report import Document, KeyFigure, KeyFigures, digest, to_html, to_markdown, to_terminal

DOCUMENT = Document(
    "Turn it on",
    [KeyFigures([KeyFigure("2.48x", "as fast", "on short at 1", "gain"), KeyFigure("19%", "less KV cache")])],
)
HOSTILE = "<script>**@a**\x1b[2J\n# b"


def test_markdown_lists_them():
    assert to_markdown(DOCUMENT).splitlines()[2:] == [
        "- **2.48x** as fast: on short at 1",
        "- **19%** less KV cache",
    ]


def test_a_summary_gives_them_one_line():
    assert "**2.48x** as fast: on short at 1<br>**19%** less KV cache" in digest(DOCUMENT).splitlines()


def test_a_page_shows_the_value_first():
    assert '<li class="gain"><b>2.48x</b> as fast <small>on short at 1</small></li>' in to_html(DOCUMENT)


def test_a_terminal_aligns_their_words(capsys):
    to_terminal(DOCUMENT)
    assert capsys.readouterr().out.splitlines()[2:] == [
        "  2.48x  as fast: on short at 1",
        "  19%    less KV cache",
    ]


def test_their_text_stays_text(capsys):
    document = Document("t", [KeyFigures([KeyFigure(HOSTILE, HOSTILE, HOSTILE)])])
    to_terminal(document)
    assert "\x1b" not in capsys.readouterr().out
    assert "<script" not in to_html(document)
    assert "<script" not in to_markdown(document)
    assert len(to_markdown(document).splitlines()) == 3
    assert "@a" not in digest(document)
