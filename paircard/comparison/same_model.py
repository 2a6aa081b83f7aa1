"""`--same-model`: names that the user declares to be those of one model, such as a checkpoint and its FP8."""

import dataclasses
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from paircard.comparison.data import Contender
from paircard_loadgen import InputError
from paircard_servers import model_identity


def with_same_model(results: Sequence[Contender], same_model: str | Iterable[str]) -> list[Contender]:
    """The results, with those names in each cell. A text lists them with commas."""
    listed = same_model.split(",") if isinstance(same_model, str) else same_model
    names = frozenset(model_identity(name.strip())[0] for name in listed if name.strip())
    served = sorted({cell.model for result in results for cell in result.source.cells if cell.model})
    if len(names) < 2:
        raise InputError(
            f"--same-model needs two names, as in A,B. The results have: {', '.join(served) or 'none'}."
        )
    # A name that no result has is no mistake: a CI job goes on after its reference was renewed.
    return [
        replace(
            result,
            source=dataclasses.replace(
                result.source,
                cells=[dataclasses.replace(cell, same_model=names) for cell in result.source.cells],
            ),
        )
        for result in results
    ]
