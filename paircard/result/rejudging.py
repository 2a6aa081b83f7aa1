"""`rejudge`: a copy of a pair's evidence, judged by other criteria or decisive cells."""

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
    require_apart,
    staged,
    write_file,
)
from paircard.plan import changed_plan
from paircard.result.analysis import Analysis
from paircard.result.integrity import require_intact, seal
from paircard_loadgen import InputError


def rejudge(source: Folder, settings: Sequence[str], out: Path) -> Analysis:
    if source.header().plan is None:
        raise InputError(f"{source.path} holds a bench, which has no verdict. Name the folder of a `run`.")
    require_intact(source, Analysis)
    plan, named = changed_plan(source.evidence().plan, settings)
    require_apart(out, "--out", [source.path])
    with staged(out) as folder:
        for name in source.files():
            if name not in (MANIFEST, SUMMARY, CARD, *RENDERED):
                write_file(folder.path / name, source.blocks(name))
        decisive = [(workload.decisive, workload.decisive_rates) for workload in plan.workload]
        Store(folder).note(Rejudged(list(settings), plan.criteria, named, decisive))
        return seal(folder, Analysis)
