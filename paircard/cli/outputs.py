"""`--summary` and `--json`: a command's result for a pull request, and for another program."""

import contextlib
import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from paircard.cli.ending import show
from paircard.cli.options import PATH

if TYPE_CHECKING:
    from paircard.report import Document
    from paircard.result import Derived


@dataclass
class Outputs:
    """What a command has concluded. It is written when the command ends, whatever its exit code."""

    markdown: str | None = None
    json: bytes | None = None

    def keep(self, summary: "Document", data: object, report: Path | None) -> None:
        from paircard.evidence import json_file
        from paircard.report import digest

        # A summary is passed on, so it does not tell the whole path.
        name = click.format_filename(f"{report.absolute().parent.name}/{report.name}") if report else None
        self.markdown = digest(summary, name)
        self.json = json_file(data)

    def show(self, result: "Derived", folder: Path) -> None:
        """Prints a result too."""
        show(result, folder)
        # A pair's card follows its summary.
        *_, data = result.files().values()
        self.keep(result.summary_document(), data, folder / "report.html")


def with_outputs(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the two flags, and passes it `outputs`."""

    @click.option(
        "--summary", type=PATH, metavar="FILE", help="Write at most 20 lines of Markdown, for a pull request."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
    @functools.wraps(command)
    def with_flags(summary: Path | None, as_json: bool, **flags: Any) -> None:
        from paircard_loadgen import InputError

        if summary:
            _require_usable(summary, filter(None, [flags["out"], flags.get("charts")]))
        outputs = Outputs()
        try:
            with contextlib.redirect_stdout(sys.stderr) if as_json else contextlib.nullcontext():
                command(outputs=outputs, **flags)
        except InputError:
            # Bad input leaves no new file, but an earlier summary must not pass for this command's.
            summary = summary if summary and _is_earlier_summary(summary) else None
            raise
        finally:
            if as_json and outputs.json:
                click.echo(outputs.json, nl=False)
            if summary:
                _write(summary, outputs.markdown or _no_result())

    return with_flags


def _no_result() -> str:
    """An error's own words may quote a server or a user's file, so they stay in the log."""
    from paircard.report import Document, Paragraph, digest

    name = click.get_current_context().info_name
    return digest(Document("No result", [Paragraph(f"paircard {name} did not finish. Its log says why.")]))


def _require_usable(path: Path, new_folders: Iterable[Path]) -> None:
    """Leaves nothing behind."""
    from paircard.evidence import MANIFEST
    from paircard_loadgen import InputError

    def refusal(cause: str) -> InputError:
        return InputError(f"--summary: {path} {cause}. Name another file.")

    real = Path(os.path.realpath(path))
    try:
        for folder in map(os.path.realpath, new_folders):
            if real.is_relative_to(folder) or Path(folder).is_relative_to(real):
                raise refusal("is or lies in a folder for the result, which takes no other file")
        if any((folder / MANIFEST).exists() and (folder / "report.html").exists() for folder in real.parents):
            raise refusal("lies in a result, which would then not verify")
        if path.is_file() and path.stat().st_size and path.suffix.lower() not in ("", ".md"):
            raise refusal("exists, and is not Markdown")
        if path.is_fifo():
            return  # Its reader would take a closed pipe for the end.
        if path.exists():
            path.open("a").close()
        else:
            nearest = next(folder for folder in real.parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise refusal(f"cannot be written: {error.strerror}") from None


def _is_earlier_summary(path: Path) -> bool:
    """A job's page on GitHub collects the summaries of all commands in a step."""
    from paircard.report import is_digest

    job_page = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path.is_file() or (job_page and os.path.realpath(job_page) == os.path.realpath(path)):
        return False
    return is_digest(path.read_text(encoding="utf-8", errors="replace"))


def _write(path: Path, markdown: str) -> None:
    """It takes the place of an earlier summary, and follows any other text."""
    from paircard_loadgen import InputError

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = "w" if _is_earlier_summary(path) else "a"
        with path.open(mode, encoding="utf-8", errors="replace") as file:
            file.write(f"\n\n{markdown}" if path.is_file() and file.tell() else markdown)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Only the summary is lost.") from None
