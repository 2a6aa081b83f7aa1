"""Made-up results to compare."""

from msgspec.structs import replace

from paircard.comparison import compare
from paircard.comparison.data import Contender
from paircard.comparison.reading import source_of
from paircard.evidence import (
    FORMAT,
    BenchSetup,
    Declared,
    Place,
    Played,
    RunHeader,
    Stopped,
    Store,
    locked,
    write_json,
)
from paircard.evidence.header import METHOD
from paircard.result import Analysis, seal
from paircard_loadgen import Record, Settings, Timing
from paircard_servers import Hardware
from paircard_workloads import WORKLOADS, Prompts

GATE = "--fail-on-regression"
SETUP = BenchSetup("u", Settings("m"), "short", 48, [1], [12], 2, 9, "1", False, Hardware(cpu="Client CPU"))
CALM = Timing(0, 0, 0, 0)


def load(latencies, slots=1, ids=None):
    """A closed loop in which each reply has 10 tokens, and its first after a fifth of its latency."""
    free, records = [0.0] * slots, []
    for request, ms in zip(ids or range(len(latencies)), latencies, strict=True):
        sent = free.pop(free.index(min(free)))
        free.append(sent + ms / 1e3)
        records.append(Record(request, sent, free[-1], None, None, ms / 5, ms, 20, 10, 1, [1] * 9, "length"))
    return records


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
        **fields,
    ):
        setup, path = replace(SETUP, **fields), tmp_path / name
        header = RunHeader(format=FORMAT, method=METHOD, paircard="0", created="", bench=setup)
        with locked(path, create=True) as folder:
            write_json(path / "run.json", replace(header, declared=declared or Declared()))
            store = Store(folder)
            store.begin_launch(Hardware(list(gpus)))
            for number, slots in enumerate(setup.concurrency):
                place = Place("endpoint", 1, "timed", number, setup.workload, slots, *setup.rates)
                prompts = Prompts("short", seed, 48, WORKLOADS["short"])
                draw = store.saved(store.next_draw(prompts, setup.requests[0]))
                ids = [draw[at].id for at in range(len(draw))]
                made = records(ids) if records else load([ms * (1 + n % 3 / 100) for n in ids], slots, ids)
                with store.recorder(place) as save:
                    for at, record in enumerate(made):
                        save(replace(record, error="http_500") if at % 6 < failed else record)
                store.note(Played(place, replace(timing, wall_s=max([1e-3, *(r.ended_s for r in made)]))))
            store.note(Stopped(end))
            seal(folder, Analysis)
        return path

    return write


def pair(study):
    evidence = study.evidence()
    return source_of(evidence, Analysis.of_evidence(evidence, ""))


def gate(*sources):
    return compare([Contender(str(at), "", source) for at, source in enumerate(sources)], 0.05)
