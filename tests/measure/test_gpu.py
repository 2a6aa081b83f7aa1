"""Placement and GPU sampling, against a stand-in for NVML."""

from types import SimpleNamespace as Fields

import pytest

from paircard.measure.launcher import Running, _claim_pids
from paircard.measure.placement import lay_out
from paircard.plan import Plan
from paircard.plan.tables import EngineTable, Target
from paircard_loadgen import InputError
from paircard_servers import GpuWatch


class FakeGpu:
    def __init__(self, label="0", free=80, **answers):
        self.label, self.free, self.answers = label, free, answers

    def memory_gib(self):
        return self.free, 80

    def ask(self, what, *_):
        return self.answers.get(what)


def layout(wanted, gpus, weights, *args, free=80):
    plan = Plan(Target("m"), {}, EngineTable(list(args)))
    return lay_out(plan, wanted, [FakeGpu(str(at), free) for at in range(gpus)], weights)


@pytest.mark.parametrize(
    ("gpus", "weights", "args", "placement"),
    [
        (0, None, [], "together"),
        (1, 1, [], "together"),
        (1, 30, [], "alternate"),
        (1, None, [], "alternate"),
        (2, 30, [], "separate"),
        (2, 30, ["-tp", "2"], "together"),
        (2, 60, ["--tensor_parallel_size=2"], "alternate"),
        (1, 1, ["--gpu-memory-utilization", "0.9"], "alternate"),
        (1, 1, ["--kv-cache-memory-bytes", "50G"], "alternate"),
        (1, 1, ["--kv-cache-memory-bytes", "0.05t"], "alternate"),
    ],
)
def test_auto(gpus, weights, args, placement):
    assert layout("auto", gpus, weights, *args).placement == placement


def test_together_gives_equal_shares_of_the_free_memory():
    assert layout("together", 1, 1).args == ["--gpu-memory-utilization", "0.42"]
    assert layout("together", 1, 1, free=40).args == ["--gpu-memory-utilization", "0.21"]
    assert not layout("together", 1, 1).start_together
    assert layout("together", 1, 1, "--kv-cache-memory-bytes", "8G").start_together


def test_separate_gives_each_its_own():
    gpus = layout("separate", 4, 1, "-tp", "2").gpus
    assert {arm: [gpu.label for gpu in own] for arm, own in gpus.items()} == {
        "baseline": ["0", "1"],
        "candidate": ["2", "3"],
    }


@pytest.mark.parametrize(
    ("wanted", "args", "words"),
    [
        ("separate", [], "needs 2 GPUs"),
        ("auto", ["-tp", "2"], "asks for 2 GPUs"),
        ("auto", ["-tp", "2", "-pcp", "2", "-dcp", "2"], "asks for 4 GPUs"),
        ("together", ["--gpu-memory-utilization", "0.9"], "cannot share"),
    ],
)
def test_impossible_placements(wanted, args, words):
    with pytest.raises(InputError, match=words):
        layout(wanted, 1, 1, *args)


def holding(*pids):
    return [Fields(pid=pid, usedGpuMemory=pid * 2**30) for pid in pids]


@pytest.mark.parametrize(
    ("samples", "strangers"), [([Fields(pid=9, smUtil=30)], 1), ([Fields(pid=2, smUtil=30)], 0), (None, 1)]
)
def test_watch(samples, strangers):
    gpu = FakeGpu(
        ComputeRunningProcesses=holding(2, 3, 9),
        ProcessUtilization=samples,
        TotalEnergyConsumption=1000,
        UtilizationRates=Fields(gpu=40),
    )
    with GpuWatch([gpu], {2}, {2, 3}) as watch:
        gpu.answers["TotalEnergyConsumption"] = 6500
    use = watch.use
    assert (use.peak_memory_gib, use.utilisation, use.joules, use.strangers) == (2, 0.4, 5.5, strangers)


def test_what_nvml_cannot_tell_is_unknown():
    with GpuWatch([FakeGpu()], {2}, {2}) as watch:
        pass
    assert (watch.use.peak_memory_gib, watch.use.utilisation, watch.use.joules) == (None, None, None)


@pytest.mark.parametrize(
    ("tree", "alone", "own"), [({2}, False, {2}), ({77}, True, {2, 3}), ({77}, False, set())]
)
def test_processes_are_ours_even_under_the_hosts_ids(tree, alone, own):
    server = Running(
        Fields(pids=lambda: tree), [FakeGpu(ComputeRunningProcesses=holding(2, 3, 9))], set(), set()
    )
    _claim_pids(server, {9}, alone)
    assert server.own_pids == own
    assert 2 in server.launch_pids and 9 not in server.launch_pids
