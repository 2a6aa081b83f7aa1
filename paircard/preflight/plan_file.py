"""Reading a plan that is to be run. Unlike a saved one, it must also suit its engine."""

from collections.abc import Sequence
from pathlib import Path

from paircard.plan import PairStudy, located, read_plan
from paircard.preflight.keys import keys_of_arm
from paircard.preflight.tolerance import require_decidable
from paircard_servers.engines import engine_named


def read_study(
    path: Path, base: Path | None = None, hub_files: Sequence[str] = ()
) -> tuple[PairStudy, bytes]:
    """The study, and the plan's file as it was. `base` is where its relative paths begin."""
    study, source = read_plan(path, base, refuse_forbidden_flags, hub_files)
    with located(path, source, always=True):
        check_arguments(study)
        require_decidable(study)
    return study, source


def check_arguments(study: PairStudy) -> None:
    for name, arm in study.arms.items():
        with keys_of_arm(study, name):
            engine_named(arm.engine).check_arguments(arm.args, study.traffic.load.private, study.attached)


def refuse_forbidden_flags(args: list[str]) -> None:
    """Checks the arguments of a plan that holds a secret, and of which no study has been made yet."""
    engine_named(None).check_arguments(args, private=False, attached=True)
