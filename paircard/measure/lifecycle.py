"""A result folder's life: it is claimed before the first request, and sealed however the work ends."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from paircard.evidence import (
    HEADER,
    PLAN,
    Folder,
    Outcome,
    RunHeader,
    Stopped,
    Store,
    locked,
    write_file,
    write_json,
)
from paircard.measure.stages import StageClock
from paircard.progress import Progress, events
from paircard.result import Derived, seal
from paircard_loadgen import InputError, MeasureError

_Result = TypeVar("_Result", bound=Derived)


@contextlib.contextmanager
def new_result(
    out: Path, header: RunHeader, plan_source: bytes | None = None, reuse: bool = False
) -> Iterator[Store]:
    """Locks the folder for the block. With `reuse`, it may hold what a run left that had no header yet."""
    with locked(out, create=True, reuse=reuse) as folder:
        if folder.has(HEADER):
            raise InputError(f"Another paircard has begun a run in {out}. Choose another folder.")
        if plan_source is not None:
            write_file(out / PLAN, plan_source)
        write_json(out / HEADER, header)
        yield Store(folder)


def work_and_seal(
    store: Store,
    work: Callable[[], Outcome],
    kind: type[_Result],
    progress: Progress,
    folder: Folder | None = None,
    on_failure: Callable[[_Result], None] | None = None,
    clock: StageClock | None = None,
) -> _Result:
    """Does the work and seals the store's folder, or one around it, also after Ctrl-C or a failure.

    `on_failure` gets what had been measured, before the failure is raised.
    """
    folder = folder or store.folder

    def stop(outcome: Outcome, message: str | None = None) -> None:
        progress(events.Working("Writing the result"))
        stages = clock.totals().seconds if clock else {}
        store.note(Stopped(outcome, message, {stage: round(seconds, 1) for stage, seconds in stages.items()}))

    try:
        stop(work())
    except KeyboardInterrupt:
        stop("interrupted")
        seal(folder, kind)
        raise
    except (MeasureError, InputError) as error:
        stop("failed", store.portable(str(error)))
        partial = seal(folder, kind)
        if on_failure:
            on_failure(partial)
        raise
    return seal(folder, kind)
