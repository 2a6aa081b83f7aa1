"""Made-up results to compare."""

from msgspec.structs import replace

from paircard.comparison import compare
from paircard.comparison.data import Contender
from paircard.comparison.reading import source_of
from paircard.evidence import (
    FORMAT,
    METHOD,
    BenchFacts,
    Declared,
    Place,
    Played,
    RunHeader,
    Stopped,
    Store,
    locked,
    write_json,
)
from paircard.plan import ENDPOINT, Address, Arm, BenchStudy, BenchTraffic, LoadTable, Workload
from paircard.result import Analysis, seal
from paircard_loadgen import Record, Settings, Timing
from paircard_servers import Hardware
from paircard_workloads import WORKLOADS, Prompts

GATE = "--fail-on-regression"
FACTS = BenchFacts(
    settings=Settings("m"),
    engine_version="1",
    simulated=False,
    client_hardware=Hardware(cpu="Client CPU"),
    requests=[12],
)
CALM = Timing(0, 0, 0, 0)


def load(latencies, slots=1, ids=None):
    """A closed loop in which each reply has 10 tokens, and its first after a fifth of its latency."""
    free = [0.0] * slots
    records = []
    for request, ms in zip(ids or range(len(latencies)), latencies, strict=True):
        sent = free.pop(free.index(min(free)))
        free.append(sent + ms / 1e3)
        records.append(Record(request, sent, free[-1], None, None, ms / 5, ms, 20, 10, 1, [1] * 9, "length"))
    return records


def bench_header(concurrency=(1,), workload="short", proxy=None, **fields):
    """Each keyword goes to what has a field of its name: the facts, the load, the workload or the traffic."""

    def with_its_fields(struct):
        return replace(
            struct, **{name: fields.pop(name) for name in struct.__struct_fields__ if name in fields}
        )

    facts = with_its_fields(FACTS)
    settings = facts.settings
    table = LoadTable(list(filter(None, concurrency)), api=settings.api, body=settings.extra or {})
    traffic = BenchTraffic(
        sampling=settings.sampling,
        load=with_its_fields(table),
        workload=[with_its_fields(Workload(workload, 48, facts.requests[0]))],
        warmup=2,
    )
    study = BenchStudy(
        with_its_fields(traffic), {ENDPOINT: Arm(settings.model, address=Address("u", proxy=proxy))}
    )
    assert fields == {}
    return RunHeader(format=FORMAT, method=METHOD, paircard="0", created="", study=study, bench=facts)


def bench_writer(tmp_path):
    """Gives a function that writes the folder of a bench whose requests took `ms`."""

    def write(
        name,
        ms=100,
        failed=0,
        end="finished",
        timing=CALM,
        gpus=(),
        declared=None,
        seed=0,
        records=None,
        created="",
        **fields,
    ):
        header = bench_header(**fields)
        path = tmp_path / name
        with locked(path, create=True) as folder:
            write_json(path / "run.json", replace(header, declared=declared or Declared(), created=created))
            store = Store(folder)
            store.begin_launch(Hardware(list(gpus)))
            for number, cell in enumerate(header.traffic.cells):
                slots = cell.concurrency or 1
                place = Place(ENDPOINT, 1, "timed", number, *cell)
                prompts = Prompts("short", seed, 48, WORKLOADS["short"])
                draw = store.saved(store.next_draw(prompts, header.bench.requests[0]))
                ids = [draw[index].id for index in range(len(draw))]
                made = (
                    records(ids)
                    if records
                    else load([ms * (1 + number % 3 / 100) for number in ids], slots, ids)
                )
                with store.recorder(place) as save:
                    for index, record in enumerate(made):
                        save(replace(record, error="http_500") if index % 6 < failed else record)
                store.note(
                    Played(place, replace(timing, wall_s=max([1e-3, *(record.ended_s for record in made)])))
                )
            store.note(Stopped(end))
            seal(folder, Analysis)
        return path

    return write


def pair(study):
    evidence = study.evidence()
    return source_of(evidence, Analysis.of_evidence(evidence, ""))


def gate(*sources):
    return compare(
        [Contender(str(index), "", source) for index, source in enumerate(sources)], tolerance=0.05
    )
