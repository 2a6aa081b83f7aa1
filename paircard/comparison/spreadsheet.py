"""compare.csv: a line for each row of a comparison."""

from msgspec.structs import astuple

from paircard.comparison.answer import Comparison
from paircard.comparison.data import FIGURE_KEYS
from paircard.comparison.ratios import Row
from paircard.figures import JUDGED
from paircard.report import to_csv

_PLAIN_FIELDS = [name for name in Row.__struct_fields__ if name not in ("load", "figures", "ratios", "marks")]
_RATIOS = [
    f"{measure.main_key}_{part}" for measure in JUDGED for part in ("ratio", "ratio_low", "ratio_high")
]


def comparison_csv(comparison: Comparison) -> str:
    setups = {result.name: result.setup for result in comparison.results}
    lines: list[list[object]] = [
        [*_PLAIN_FIELDS, *FIGURE_KEYS, *_RATIOS, "gpu", "gpu_count", "engine_version", "marks"]
    ]
    for row in comparison.rows:
        setup = setups[row.result]
        lines.append(
            [
                *(getattr(row, name) for name in _PLAIN_FIELDS),
                *map(row.figures.get, FIGURE_KEYS),
                *(part for measure in JUDGED for part in astuple(row.ratio(measure))),
                ", ".join(dict.fromkeys(setup.hardware.gpus)),
                (row.arm == "baseline" and setup.baseline_gpu_count) or setup.gpu_count,
                setup.engine_version,
                ", ".join(row.marks),
            ]
        )
    return to_csv(lines)
