"""Where a sweep stands: whether its heaviest load filled the server, and else which load comes next."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from paircard.evidence import CountedLoad, Evidence, joined, succeeded
from paircard.figures.cell_data import ARMS
from paircard.figures.client import client_was_bound
from paircard.figures.sample import Sample
from paircard.plan import ENDPOINT, HIGHEST_SWEPT, SWEEP_STEP, Cell

# A server is full once its throughput grows more slowly than its load to this power: four times the load
# then gives under 1.5 times the throughput. If a step's time is linear in its batch, the next gives 1.15.
_FULL_BELOW_POWER = 0.3
# With more failures than this share, a heavier load would only be refused.
MOST_FAILED = 0.05
_Ending = Literal["batch_limit", "throughput", "errors", "client", "ceiling", "unfinished"]


class Sweep(msgspec.Struct, frozen=True):
    workload: str
    # Its heaviest load.
    concurrency: int
    # Why it goes no higher. With the first two, the server is full.
    ended_by: _Ending
    # The load that an unfinished sweep is to add. None while its heaviest has yet to be played.
    next_concurrency: int | None = None


def batch_limit(evidence: Evidence, arm: str) -> int | None:
    """The most requests that a pair's arm works on at once, if its server shows that."""
    config = next((launch.config for launch in evidence.launches_of(arm) if launch.config), {})
    limit: int | None = config.get("scheduler.max_num_seqs")
    return limit and limit * (config.get("parallel.data_parallel_size") or 1)


def stopped_scaling(lighter: tuple[float, float], heavier: tuple[float, float]) -> bool:
    """Each is a concurrency with its throughput."""
    return bool(heavier[1] < lighter[1] * (heavier[0] / lighter[0]) ** _FULL_BELOW_POWER)


def sweeps(evidence: Evidence) -> list[Sweep]:
    traffic = evidence.header.traffic
    if not traffic.load.sweep:
        return []
    return [
        _sweep(evidence, name) for name, workload in traffic.workloads_by_name.items() if not workload.trace
    ]


def further_cells(evidence: Evidence) -> list[Cell]:
    """The loads that the sweeps are to add now."""
    return [
        Cell(sweep.workload, sweep.next_concurrency) for sweep in sweeps(evidence) if sweep.next_concurrency
    ]


def _sweep(evidence: Evidence, workload: str) -> Sweep:
    timed = [load for load in evidence.counted_loads() if load.place.phase == "timed" and load.played]
    is_pair = evidence.header.pair is not None
    cells = {*evidence.cells, *(load.place.cell for load in timed)}
    levels = sorted(int(cell.size) for cell in cells if cell.workload == workload and not cell.rate)
    top = levels[-1]
    endings: dict[str, _Ending | None] = {}
    for arm in ARMS if is_pair else [ENDPOINT]:
        loads_by_level = {
            level: [
                load for load in timed if (load.place.arm, load.place.cell) == (arm, Cell(workload, level))
            ]
            for level in levels[-2:]
        }
        endings[arm] = _ending(loads_by_level, batch_limit(evidence, arm))
    obstacles: tuple[_Ending, ...] = ("unfinished", "errors", "client")
    for obstacle in obstacles:
        if obstacle in endings.values():
            return Sweep(workload, top, obstacle)
    with_room = [arm for arm, ending in endings.items() if ending is None]
    if not with_room:
        return Sweep(workload, top, "throughput" if "throughput" in endings.values() else "batch_limit")
    if top >= HIGHEST_SWEPT:
        return Sweep(workload, top, "ceiling")
    most_running = max(batch_limit(evidence, arm) or HIGHEST_SWEPT for arm in with_room)
    return Sweep(workload, top, "unfinished", min(SWEEP_STEP * top, most_running, HIGHEST_SWEPT))


def _ending(loads_by_level: dict[int, list[CountedLoad]], limit: int | None) -> _Ending | None:
    """From one arm's loads at the two heaviest levels. None: it has room for more."""
    if not all(loads_by_level.values()):
        return "unfinished"
    top = max(loads_by_level)
    records = joined(load.records for load in loads_by_level[top])
    if len(records) - len(succeeded(records)) > MOST_FAILED * len(records):
        return "errors"
    if limit and top >= limit:
        return "batch_limit"
    if 2 * sum(map(client_was_bound, loads_by_level[top])) > len(loads_by_level[top]):
        return "client"
    curve = [(level, _throughput(loads)) for level, loads in loads_by_level.items()]
    return "throughput" if len(curve) == 2 and stopped_scaling(*curve) else None


def _throughput(loads: Sequence[CountedLoad]) -> float:
    """Tokens a second, or replies where the server counts no tokens."""
    sample = Sample.of_loads(loads, succeeded(joined(load.records for load in loads)))
    tokens_per_s = sample.steady_output.per_second or sample.output.per_second
    return tokens_per_s or sample.per_second(len(sample.replies)) or 0.0
