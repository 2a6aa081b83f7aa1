"""From evidence to the files derived from it: summary, card, renderings and manifest."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import msgspec

from paircard.evidence import (
    CARD,
    MANIFEST,
    RENDERED,
    SUMMARY,
    Evidence,
    Folder,
    Stopped,
    Store,
    write_file,
    write_json,
)
from paircard.figures import Summary, bench_cells, capacities, pair_cells
from paircard.report import (
    Boxes,
    Document,
    bench_document,
    boxes,
    card_document,
    summary_csv,
    to_html,
    to_markdown,
)
from paircard.verdict import Card, make_card
from paircard_loadgen import InputError, MeasureError
from paircard_servers import scrub


class Manifest(msgspec.Struct, frozen=True):
    # SHA-256 by file name.
    files: dict[str, str]

    @classmethod
    def of(cls, folder: Folder) -> Self:
        files = (file for file in folder.files() if file not in (MANIFEST, *RENDERED))
        return cls({file: hashlib.sha256(folder.raw(file)).hexdigest() for file in files})


@dataclass(frozen=True)
class Analysis:
    summary: Summary
    # None for a bench.
    card: Card | None
    # Kept in place of the records, which can be millions.
    boxes: Boxes = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, folder: Folder) -> Self:
        return cls.of_evidence(folder.evidence(), folder.evidence_sha256())

    @classmethod
    def of_evidence(cls, evidence: Evidence, digest: str) -> Self:
        header, stopped = evidence.header, evidence.stopped
        card = make_card(evidence, digest) if header.plan else None
        complete = card.complete if card else stopped is not None and stopped.outcome == "finished"
        cells = pair_cells(evidence) if card else bench_cells(evidence)
        summary = Summary(
            method=header.method,
            simulated=evidence.simulated,
            complete=complete,
            evidence_sha256=digest,
            hardware=evidence.hardware,
            label=header.declared.label,
            gpu_count=evidence.gpu_count,
            bench=header.bench,
            limits=header.limits,
            capacity=card.capacity if card else capacities(evidence),
            cells=cells,
        )
        return cls(summary, card, boxes(evidence))

    def document(self, brief: bool = False) -> Document:
        """Words and tables."""
        if self.card:
            return card_document(self.card, self.summary, brief)
        return bench_document(self.summary, brief)

    def page(self) -> Document:
        """The whole document, with its charts."""
        if self.card:
            return card_document(self.card, self.summary, False, self.boxes)
        return bench_document(self.summary, False, self.boxes)

    def renderings(self) -> dict[str, bytes]:
        texts = {"report.html": to_html(self.page()), "summary.csv": summary_csv(self.summary)}
        texts |= {"card.md": to_markdown(self.document())} if self.card else {}
        return {name: text.encode() for name, text in texts.items()}

    def render(self, folder: Folder) -> None:
        for name, data in self.renderings().items():
            write_file(folder.path / name, data)


def seal(folder: Folder) -> Analysis:
    result = Analysis.of(folder)
    write_json(folder.path / SUMMARY, result.summary)
    if result.card:
        write_json(folder.path / CARD, result.card)
    result.render(folder)
    write_json(folder.path / MANIFEST, Manifest.of(folder))
    return result


@contextlib.contextmanager
def sealing(store: Store) -> Iterator[list[Analysis]]:
    """Seals the folder when the block ends, also by Ctrl-C or a failure. The list then holds the result."""
    sealed: list[Analysis] = []
    try:
        yield sealed
    except KeyboardInterrupt:
        store.note(Stopped("interrupted"))
        seal(store.folder)
        raise
    except (MeasureError, InputError) as error:
        store.note(Stopped("failed", scrub(str(error).replace(f"{store.folder.path}/evidence", "evidence"))))
        seal(store.folder)
        raise
    sealed.append(seal(store.folder))
