"""Reports and messages on a narrow terminal."""

import io
import shlex
import sys

import click
import msgspec
import pytest
from helpers import DATA, ROOT

from paircard.comparison import Comparison, comparison_document
from paircard.evidence import Folder
from paircard.report import Code, Document, KeyFigures, Table, fitted, to_terminal
from paircard.result import Analysis
from paircard.tuning import TuningResult


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(document, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    terminal = Terminal()
    monkeypatch.setattr(sys, "stdout", terminal)
    to_terminal(document)
    return click.unstyle(terminal.getvalue())


@pytest.fixture(scope="module")
def documents():
    comparison = (ROOT / "results" / "h100-against-h200" / "compare.json").read_bytes()
    return [
        Analysis.saved(Folder(ROOT / "results" / "h200-stand-in-14b-traffic")).document(brief=True),
        Analysis.saved(Folder(DATA / "format-1" / "bench-method-2")).document(brief=True),
        TuningResult.saved(Folder(DATA / "h100-tuning")).document(),
        comparison_document(msgspec.json.decode(comparison, type=Comparison)),
    ]


@pytest.mark.parametrize("width", [72, 80, 132])
def test_no_word_is_split_or_lost(documents, width, monkeypatch):
    for document in documents:
        blocks = [block for block in document.blocks if not isinstance(block, Code)]
        printed = shown(Document(document.title, blocks), width, monkeypatch)
        texts = [document.title]
        for block in blocks:
            if isinstance(block, KeyFigures):
                texts += [f"{figure.value} {figure.words}" for figure in block.figures]
                continue
            rows = (
                [block.columns, *block.rows]
                if isinstance(block, Table)
                else [getattr(block, "items", block[:1])]
            )
            texts += [text for row in rows for text in row]
        assert max(map(len, printed.splitlines())) <= width
        words = {word for text in texts for word in text.split() if len(word) <= width}
        assert words - set(printed.split()) == set()


def test_each_part_of_a_wide_table_names_its_rows(monkeypatch):
    table = Table(["Load", "Arm", *"ABCDEF"], [["short at 1", "base", *["11,492.4"] * 6]], keys=2)
    rows = [line for line in shown(Document("", [table]), 40, monkeypatch).splitlines() if "11," in line]
    assert rows == ["short at 1  base  11,492.4  11,492.4"] * 3


def test_a_table_s_text_is_no_markup(monkeypatch):
    texts = ["[bold]a[/bold]", ":smile:", "[/b]", "[link=x]c"]
    printed = shown(Document("", [Table(texts, [texts])]), 80, monkeypatch)
    assert printed.count("  ".join(texts)) == 2


def test_wide_letters_keep_their_columns(monkeypatch):
    printed = shown(
        Document("", [Table(["Name", "OK"], [["日本語", "1"], ["abcdef", "2"]])]), 80, monkeypatch
    )
    assert printed.splitlines()[-2:] == ["日本語  1", "abcdef  2"]


def test_a_word_that_is_wider_than_the_terminal_is_folded_whole(monkeypatch):
    printed = shown(Document("", [Table(["Load", "OK"], [["x" * 100, "1"]])]), 30, monkeypatch)
    assert max(map(len, printed.splitlines())) <= 30
    assert printed.count("x") == 100


def test_a_pipe_gets_plain_ascii(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "5")
    to_terminal(Document("Title", [Table(["Load", "OK"], [["short at 1", "8/8"]])]))
    assert capsys.readouterr().out == "Title\n\nLoad        OK\n----------------\nshort at 1  8/8\n"


def test_a_long_command_can_still_be_pasted(monkeypatch):
    command = f"""serve {"--flag value " * 9}--config '{{"a": "b --c"}}' --stop 'it'"'"'s'"""
    printed = shown(Document("", [Code(command)]), 40, monkeypatch)
    assert max(map(len, printed.splitlines())) <= 40
    assert shlex.split(printed.replace("\\\n", "")) == shlex.split(command)


def test_messages_break_between_words_on_a_terminal_only(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    text = "See /a/path/that-is-longer/than/a/line for the cause of this."
    assert fitted(text, io.StringIO()) == text
    assert fitted(text, Terminal()) == "See\n/a/path/that-is-longer/than/a/line\nfor the cause of\nthis."
