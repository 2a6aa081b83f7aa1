"""Reading a plan file, and the checks that only a pair needs."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from paircard.plan.cell import Cell
from paircard.plan.criteria import DEFAULT_LAUNCH_ALLOWANCE, Criteria, criteria_from, goal_problems
from paircard.plan.pair_traffic import PairTraffic
from paircard.plan.secrets import ArgumentCheck
from paircard.plan.servers import server_problems
from paircard.plan.study import NO_SPECULATION, PairStudy
from paircard.plan.tables import Plan
from paircard.plan.text import located, parse_tables, read_plan_bytes
from paircard.plan.traffic import LoadTable
from paircard.plan.validation import converted, traffic_problems, with_files_pinned, with_traces
from paircard.plan.workload import Workload
from paircard_loadgen import SettingError, nearest

_DEFAULT_ROUNDS = 3
_DEFAULT_MAX_ROUNDS = 20
# Each takes seconds in every round, so no run of more would end.
_MOST_CELLS = 1000
# The speculation methods that need each key.
_NEEDS = {
    "model": ("draft_model", "medusa", "mlp_speculator"),
    "num_speculative_tokens": ("draft_model", "ngram", "ngram_gpu"),
}


def read_plan(
    path: Path,
    base: Path | None = None,
    check_arguments: ArgumentCheck | None = None,
    hub_files: Sequence[str] = (),
) -> tuple[PairStudy, bytes]:
    """The study that a plan describes, with its defaults filled in, and the plan's file as it was."""
    source = read_plan_bytes(path, check_arguments)
    with located(path, source, always=True):
        return resolve_plan(parse_tables(source), base or path.parent, hub_files), source


def default_rounds(launches: int) -> int:
    """For a plan that does not set load.rounds."""
    return _DEFAULT_ROUNDS if launches == 1 else LoadTable().rounds


def resolve_plan(
    tables: dict[str, Any], base: Path | None = None, hub_files: Sequence[str] = ()
) -> PairStudy:
    """Traces are looked for in `base`. Without one, the tables are those of a plan that was read before.

    A file that is among the pinned addresses of `hub_files` is read at that commit.
    """
    _refuse_alternatives(tables.get("speculation"))
    plan = converted(tables, Plan)
    if (
        sum(len(workload.cell_names) for workload in plan.workload) * max(len(plan.load.levels), 1)
        > _MOST_CELLS
    ):
        raise SettingError("load", f" and the workloads make more than {_MOST_CELLS:,} cells. List fewer.")
    rounds = plan.load.rounds if "rounds" in tables.get("load", {}) else default_rounds(plan.load.launches)
    plan = replace(plan, load=replace(plan.load, steady=plan.load.steady is not False, rounds=rounds))
    for problem in itertools.chain(
        _speculation_problems("speculation", plan.speculation),
        _speculation_problems("baseline.speculation", plan.baseline.speculation),
        _draft_alone_problems(plan),
        goal_problems(plan.criteria, tables.get("criteria", {})),
        traffic_problems(plan),
        _capacity_problems(plan),
        round_problems(plan, plan.criteria),
        server_problems(plan),
    ):
        raise problem
    most_rounds = plan.load.max_rounds or max(rounds, _DEFAULT_MAX_ROUNDS)
    if base:
        # Every launch has as many rounds, and arms that alternate take two launches. That may add some.
        launches = max(2, plan.load.launches)
        stretches = max(most_rounds, math.ceil(rounds / launches) * launches)
        plan = with_traces(with_files_pinned(plan, hub_files), base, rounds, stretches)
    load = replace(plan.load, max_rounds=most_rounds)
    criteria = criteria_from(tables.get("criteria", {}), bool(plan.goodput and plan.goodput.ttft_ms))
    openings = plan.opening_sizes() if _may_open_small(plan, criteria) else {}
    workloads = [each if each.trace else _sized(each, plan, openings) for each in plan.workload]
    sampling = plan.sampling
    if sampling.unseeded is None and "seed" in tables.get("sampling", {}):
        sampling = replace(sampling, unseeded=False)
    return replace(plan, sampling=sampling, load=load, workload=workloads, criteria=criteria).study()


def _may_open_small(plan: Plan, criteria: Criteria) -> bool:
    """Only the allowance for a launch leaves error rate to spare for the opening's bolder first look."""
    has_allowance = not plan.candidate.url and criteria.launch_allowance >= DEFAULT_LAUNCH_ALLOWANCE
    limits_a_tail = criteria.max_p99_latency_ms or criteria.max_p99_ttft_ms  # Fewer requests show less of it.
    return has_allowance and not limits_a_tail


def _sized(workload: Workload, plan: Plan, openings: dict[Cell, int]) -> Workload:
    """With the sizes that were left to the defaults, which a later release may change."""
    cells = [Cell(workload.cell_names[0], *level) for level in plan.load.levels]
    requests = list(map(plan.requests_per_round, cells))
    opening = [openings.get(cell, count) for cell, count in zip(cells, requests, strict=True)]
    return replace(
        workload,
        max_tokens=None if workload.draws_limits else workload.answer_tokens,
        requests=requests,
        opening_requests=opening if opening != requests else None,
    )


def _refuse_alternatives(written: Any) -> None:
    remedy = "Give this plan to `paircard tune`, which checks it first. For `check` and `run`, write"
    if isinstance(written, list) and all(isinstance(table, dict) for table in written):
        raise SettingError("speculation", f" lists settings to try. {remedy} one table, [speculation].")
    for key in ("method", *_NEEDS):  # Other keys are the engine's own, and some of those take a list.
        if isinstance(written, dict) and isinstance(written.get(key), list):
            raise SettingError(f"speculation.{key}", f" lists values to try. {remedy} one value.")


def _speculation_problems(name: str, table: dict[str, Any] | None) -> Iterator[SettingError]:
    """`name` is the table's. Its keys and types are checked later, against the engine's own schema."""
    if table is None:
        return
    for key in ["method", *(key for key, methods in _NEEDS.items() if table.get("method") in methods)]:
        if key not in table and not (key == "model" and "subfolder" in table):
            others = table.keys() - {"method", *_NEEDS}
            alike = [other for other in others if nearest(other, [*_NEEDS, "method", "prompt_lookup"]) == key]
            remedy = f"Is '{alike[0]}' meant to be it?" if alike else "Add it."
            yield SettingError(f"{name}.{key}", f" is missing. {remedy}")
    if {"model", "subfolder"} <= table.keys():
        yield SettingError(f"{name}.subfolder", " is a folder of the target's. Remove it, or the model.")
    for key in ("method", "model", "revision", "subfolder"):
        if key in table and not (isinstance(table[key], str) and table[key]):
            yield SettingError(f"{name}.{key}", ": expected a name in quotes.")
    if table["method"] == NO_SPECULATION and len(table) > 1:
        yield SettingError(f"{name}.method", f" '{NO_SPECULATION}' takes no other key. Remove them.")


def _capacity_problems(plan: Plan) -> Iterator[SettingError]:
    if plan.criteria.goal == "capacity" and not plan.goodput:
        yield SettingError(
            "criteria.goal", ' "capacity" needs limits. Add [goodput], with ttft_ms or tpot_ms.'
        )
    if plan.criteria.goal == "capacity" and plan.goodput and plan.goodput.search != "rate":
        yield SettingError("goodput.search", ' must be "rate" for the goal "capacity". Leave it out.')


def _draft_alone_problems(plan: Plan) -> Iterator[SettingError]:
    if plan.diagnosis.draft_alone and plan.study().candidate.speculation_method != "draft_model":
        yield SettingError("diagnosis.draft_alone", " needs the method 'draft_model': no other serves alone.")


def round_problems(traffic: PairTraffic, criteria: Criteria) -> Iterator[SettingError]:
    """What is wrong with the rounds, the criteria or the cells that decide."""
    load = traffic.load
    if load.max_rounds is not None and load.max_rounds < max(load.rounds, load.launches):
        yield SettingError("load.max_rounds", " is below load.rounds or load.launches. Raise it.")
    for name, limit in asdict(criteria).items():
        if isinstance(limit, int | float) and limit and not 1e-9 <= limit <= 1e12:
            yield SettingError(
                f"criteria.{name}", f": {limit:g} is too extreme to compute with. Give a plainer one."
            )
    for index, workload in enumerate(traffic.workload):
        key = f"workload[{index}]"
        if workload.trace and workload.decisive_rates:
            yield SettingError(f"{key}.decisive_rates", ": a trace has one cell. Write [] or nothing.")
        if isinstance(workload.requests, list) and len(workload.requests) != len(load.levels):
            each = f"load.concurrency {load.concurrency}" + (
                f" and then of load.rate {load.rate}" if load.rate else ""
            )
            yield SettingError(f"{key}.requests", f": give one number, or one for each of {each}.")
        for name, axis in (("decisive", "concurrency"), ("decisive_rates", "rate")):
            if strays := set(getattr(workload, name) or []) - set(getattr(load, axis)):
                yield SettingError(f"{key}.{name}", f": {min(strays):g} is not in load.{axis}. Add it there.")
    if not any(map(traffic.is_decisive, traffic.cells)):
        yield SettingError("workload.decisive", " leaves no cell to decide on. List a concurrency.")
