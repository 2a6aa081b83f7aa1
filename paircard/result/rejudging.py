"""`rejudge`: a copy of a pair's evidence, judged by today's method, and perhaps by other criteria."""

from collections.abc import Sequence
from pathlib import Path

from paircard.evidence import (
    CARD,
    MANIFEST,
    RENDERED,
    SUMMARY,
    Folder,
    Rejudged,
    Store,
    close_to_others,
    require_apart,
    staged,
    write_file,
)
from paircard.plan import changed_study
from paircard.result.analysis import Analysis
from paircard.result.sealing import require_intact, seal
from paircard_loadgen import InputError


def rejudge(source: Folder, settings: Sequence[str], out: Path) -> Analysis:
    """Each of the settings is KEY=VALUE, for a criterion, decisive loads or `candidate.differs`."""
    if source.header().pair is None:
        raise InputError(f"{source.path} holds a bench, which has no verdict. Name the folder of a `run`.")
    require_intact(source, Analysis)
    study, stated_criteria = changed_study(source.evidence().pair, settings)
    require_apart(out, "--out", [source.path])
    with staged(out) as folder:
        close_to_others(out, study.traffic)
        for name in source.files():
            if name not in (MANIFEST, SUMMARY, CARD, *RENDERED):
                write_file(folder.path / name, source.blocks(name))
        if settings:
            decisive = [(workload.decisive, workload.decisive_rates) for workload in study.traffic.workload]
            Store(folder).note(
                Rejudged(list(settings), study.criteria, stated_criteria, decisive, study.differs)
            )
        return seal(folder, Analysis)
