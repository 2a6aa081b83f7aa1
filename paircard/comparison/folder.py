"""A comparison's folder: compare.json, and the files that are rendered from it alone."""

from pathlib import Path

import msgspec

from paircard.comparison.answer import Comparison
from paircard.comparison.report.document import comparison_document
from paircard.comparison.spreadsheet import comparison_csv
from paircard.evidence import FORMAT, HEADER, json_file, locked, write_file
from paircard.report import Document, to_html, to_markdown
from paircard_loadgen import InputError

_SAVED = "compare.json"
_REMEDY = "Run `paircard compare` on its results again, with a new --out."


class _Format(msgspec.Struct):
    format: int


def is_comparison(path: Path) -> bool:
    """Whether it is a folder that `compare --out` wrote."""
    return (path / _SAVED).is_file() and not (path / HEADER).exists()


def comparison_files(comparison: Comparison, charted: Document) -> dict[str, bytes]:
    """The folder's files, by name. `charted` is its document with the charts."""
    return _renderings(comparison, charted) | {_SAVED: json_file(comparison)}


def render_comparison(path: Path) -> Document:
    """Writes the folder's CSV, Markdown and HTML anew, and gives the document with its charts."""
    with locked(path):
        comparison = _read(path / _SAVED)
        charted = comparison_document(comparison, charts=True)
        for name, data in _renderings(comparison, charted).items():
            write_file(path / name, data)
    return charted


def _renderings(comparison: Comparison, charted: Document) -> dict[str, bytes]:
    return {
        "compare.csv": comparison_csv(comparison).encode(),
        "compare.md": to_markdown(comparison_document(comparison)).encode(),
        "compare.html": to_html(charted).encode(),
    }


def _read(path: Path) -> Comparison:
    try:
        data = path.read_bytes()
        if msgspec.json.decode(data, type=_Format).format > FORMAT:
            raise InputError(f"{path} was written by a later paircard. Upgrade this one to render it.")
        comparison = msgspec.json.decode(data, type=Comparison)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its rights.") from None
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}). {_REMEDY}") from None
    names = {result.name for result in comparison.results}
    if not names or any(row.result not in names or not row.ratios for row in comparison.rows):
        raise InputError(f"{path} is damaged: it lacks a result or a ratio. {_REMEDY}")
    if comparison.history and not comparison.history.fits(len(comparison.results)):
        raise InputError(f"{path} is damaged: its history does not fit its results. {_REMEDY}")
    return comparison
