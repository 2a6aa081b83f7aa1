"""Placement and GPU sampling, against a stand-in for NVML."""

from types import SimpleNamespace as Fields

import pytest
from fake_gpu import FakeGpu
from helpers import checkpoint, write

from paircard.measure.launching.kv_demand import kv_demand
from paircard.measure.launching.launcher import _claim_pids
from paircard.measure.launching.placement import Footprint, Tenant, lay_out
from paircard.measure.launching.running import Running
from paircard.plan import Criteria, Limits, LoadTable, Plan, Workload
from paircard.plan.tables import Target
from paircard_loadgen import InputError
from paircard_servers import Checkpoint, GpuWatch, Pin, free_host_gib, resolve
from paircard_servers.engines import Installation, Serving, engine_named
from paircard_servers.host import usable_cores


def layout(wanted, gpus, weights, *args, free=80, host=200, share=0.92, **size):
    candidate = tenant(weights, *args, share=share, **size)
    baseline = candidate._replace(size=candidate.size._replace(draft_token_bytes=0))
    return lay_out({"baseline": baseline, "candidate": candidate}, wanted, fake_gpus(gpus, free), host)


def tenant(weights, *args, share=0.92, **size):
    engine = engine_named("vllm")
    return Tenant(
        engine, engine.needs(args), Footprint(weights, **{"target_token_bytes": 2**17} | size), share
    )


def fake_gpus(count, free=80):
    return [FakeGpu(str(index), free) for index in range(count)]


@pytest.mark.parametrize(
    ("baseline", "candidate", "gpus", "placement", "labels"),
    [
        (tenant(30), tenant(30, "-tp", "2"), 3, "separate", [["0"], ["1", "2"]]),
        (tenant(30), tenant(30, "-tp", "2"), 2, "swap", [["0"], ["0", "1"]]),
        (tenant(30), tenant(1), 1, "swap", [["0"], ["0"]]),
        (tenant(72), tenant(1), 1, "alternate", [["0"], ["0"]]),
        (tenant(1, "--gpu-memory-utilization", "0.3"), tenant(1), 1, "together", [["0"], ["0"]]),
        (tenant(1, "--gpu-memory-utilization", "0.6"), tenant(1), 1, "swap", [["0"], ["0"]]),
    ],
)
def test_each_arm_is_placed_by_its_own_needs(baseline, candidate, gpus, placement, labels):
    placed = lay_out({"baseline": baseline, "candidate": candidate}, "auto", fake_gpus(gpus), 200)
    assert placed.placement == placement
    assert [[gpu.label for gpu in gpus] for gpus in placed.gpus.values()] == labels


def test_a_share_that_one_arm_states_stays_its_own():
    arms = {"baseline": tenant(30, "--gpu-memory-utilization", "0.7"), "candidate": tenant(30)}
    assert lay_out(arms, "swap", fake_gpus(1), 200).args == {
        "baseline": ["--enable-sleep-mode"],
        "candidate": ["--gpu-memory-utilization", "0.92", "--enable-sleep-mode"],
    }


@pytest.mark.parametrize(
    ("gpus", "weights", "args", "placement"),
    [
        (0, None, [], "alternate"),
        (0, None, ["--gpu-memory-utilization", "0.4"], "together"),
        (0, None, ["--gpu-memory-utilization", "0.9"], "alternate"),
        (0, None, ["--kv-cache-memory-bytes", "8G"], "alternate"),
        (1, 1, [], "together"),
        (1, 30, [], "swap"),
        (1, 72, [], "alternate"),
        (1, None, [], "alternate"),
        (2, 30, [], "separate"),
        (2, 30, ["-tp", "2"], "together"),
        (2, 60, ["--tensor_parallel_size=2"], "swap"),
        (1, 1, ["--gpu-memory-utilization", "0.9"], "swap"),
        (1, 1, ["--device-memory-utilization", "0.9"], "swap"),
        (1, 1, ["--kv-cache-memory-bytes", "50G"], "swap"),
        (1, 1, ["--kv-cache-memory-bytes", "0.08t"], "alternate"),
    ],
)
def test_auto(gpus, weights, args, placement):
    assert layout("auto", gpus, weights, *args).placement == placement


@pytest.mark.parametrize(
    ("demand", "default_share", "args", "placement"),
    [
        (100_000, 0.92, [], "together"),
        (300_000, 0.92, [], "swap"),
        (10**9, 0.92, [], "swap"),
        (10**9, 0.92, ["--kv-cache-memory-bytes", "8G"], "together"),
        (10**9, 0.92, ["--gpu-memory-utilization", "0.4"], "together"),
        (10**9, 0.92, ["--gpu-memory-utilization", "0.98"], "alternate"),
        (300_000, 1.0, [], "swap"),
        (10**9, 1.0, [], "alternate"),
    ],
)
def test_auto_withholds_no_cache_that_the_load_could_use(demand, default_share, args, placement):
    assert layout("auto", 1, 4, *args, demand_tokens=demand, share=default_share).placement == placement


def test_auto_withholds_no_cache_of_unknown_size():
    assert layout("auto", 1, 4, target_token_bytes=0).placement == "swap"


def test_what_a_placement_withholds_is_counted_for_each_arm():
    withheld = layout("together", 1, 4, draft_token_bytes=2**17).withheld_kv_tokens
    # Half of 80 GiB, at 128 KiB a token and at 256.
    assert withheld == {"baseline": 327_680, "candidate": 163_840}
    assert layout("swap", 1, 4).withheld_kv_tokens == {}


def demand_of(tmp_path, load=None, goodput=None, criteria=None, **workload):
    plan = Plan(
        Target("m"),
        {"method": "ngram"},
        criteria=criteria or Criteria(),
        load=load or LoadTable([1, 8]),
        workload=[Workload(**{"name": "long", "max_tokens": 100} | workload)],
        goodput=goodput,
    )
    prompts = plan.read_prompts(tmp_path)
    return kv_demand(plan.study(), prompts, 100), next(iter(prompts.values())).context_tokens


@pytest.mark.parametrize(
    ("plan", "requests"),
    [
        ({}, 8),
        ({"load": LoadTable([512])}, 100),
        ({"load": LoadTable([], rate=[2])}, 40),
        ({"goodput": Limits(ttft_ms=100)}, 100),
        ({"goodput": Limits(ttft_ms=100, search="rate")}, 100),
        ({"goodput": Limits(ttft_ms=100, search="none")}, 8),
        ({"prefix_tokens": 1000, "requests": 200}, 224),
        ({"criteria": Criteria(min_kv_capacity_ratio=0.8)}, float("inf")),
    ],
)
def test_the_demand_is_that_of_the_heaviest_load(tmp_path, plan, requests):
    demand, longest = demand_of(tmp_path, **plan)
    assert demand == requests * longest


def test_the_demand_of_a_file_counts_its_longest_rows(tmp_path):
    rows = ["word " * 20_000] * 8 + [f"short {at}" for at in range(5000)]
    write(tmp_path / "rows.txt", "\n".join(rows))
    assert demand_of(tmp_path, name="rows", file="rows.txt")[0] > 8 * 20_000


def test_arms_that_must_share_a_gpu_without_nvml_get_shares():
    forced = layout("together", 0, None)
    assert forced.args["baseline"] == ["--gpu-memory-utilization", "0.42"]
    assert forced.withheld_kv_tokens == {"baseline": None, "candidate": None}


@pytest.mark.parametrize(
    ("version", "env", "placement"),
    [
        ("0.32.0+cpu", {"VLLM_CPU_KVCACHE_SPACE": "1"}, "together"),
        ("0.32.0+cpu", {}, "alternate"),
        ("0.32.0+rocm", {"VLLM_CPU_KVCACHE_SPACE": "1"}, "alternate"),
    ],
)
def test_auto_without_nvml(tmp_path, version, env, placement):
    share = engine_named("vllm").default_memory_share(Installation("python", tmp_path, version), env)
    assert layout("auto", 0, None, share=share).placement == placement


@pytest.mark.parametrize(
    ("files", "gib"),
    [
        ({"model-1.safetensors": 2, "model-2.safetensors": 2, "consolidated.safetensors": 4}, 4),
        ({"model.safetensors": 4, "original/model.safetensors": 4, "eagle3/model.safetensors": 1}, 4),
        ({"model.safetensors": 4, "pytorch_model.bin": 8}, 4),
        ({"pytorch_model.bin": 8}, 8),
        ({"README.md": 1}, None),
    ],
)
def test_only_the_weights_that_are_loaded_count(tmp_path, monkeypatch, files, gib):
    listing = Fields(siblings=[Fields(rfilename=name, size=size * 2**30) for name, size in files.items()])
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", lambda *_, **__: listing)
    assert Checkpoint(Pin("org/m", "a" * 40), tmp_path).weights_gib() == gib
    for name, size in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("wb") as sparse:
            sparse.truncate(size * 2**30)
    assert Checkpoint(Pin("m"), tmp_path).weights_gib() == gib


@pytest.mark.parametrize(
    ("line", "files", "cores"),
    [
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "3:cpu,cpuacct:/host/only",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_cpu_quota_counts(tmp_path, monkeypatch, line, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": line}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / name, f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_swap_needs_the_hosts_memory():
    assert [layout("auto", 1, 26.5, host=gib).placement for gib in (94, 60)] == ["swap", "alternate"]
    assert layout("swap", 1, 26.5, host=60).placement == "swap"
    with pytest.raises(InputError, match="about 53 GiB of weights in the host's memory, and 40 GiB are free"):
        layout("swap", 1, 26.5, host=40)


@pytest.mark.parametrize(
    ("args", "free", "share"),
    [([], 80, "0.92"), ([], 70, "0.82"), (["--gpu-memory-utilization", "0.98"], 80, "0.95")],
)
def test_swap_leaves_every_arm_room_for_the_sleeper(args, free, share):
    added = layout("swap", 1, 30, *args, free=free).args["baseline"]
    assert added == ["--gpu-memory-utilization", share, "--enable-sleep-mode"]


FOUR_B = {"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}


@pytest.mark.parametrize(
    ("config", "args", "gib", "placement"),
    [
        ({}, [], 36, "swap"),
        ({}, ["--max-model-len", "8K"], 1.125, "together"),
        ({}, ["--kv-cache-dtype", "fp8"], 18, "together"),
        ({"layer_types": ["full_attention", "sliding_attention"] * 18}, [], 18, "together"),
        ({"kv_lora_rank": 512}, [], 9, "together"),
        ({"full_attention_interval": 4}, [], 9, "swap"),
    ],
)
def test_auto_leaves_room_for_one_request_of_full_length(tmp_path, config, args, gib, placement):
    folder = checkpoint(tmp_path / "m", **FOUR_B, **config, max_position_embeddings=262_144)
    serving = Serving("m", {"target": resolve(str(folder), None, tmp_path)}, args, None)
    size = Footprint.of(serving, engine_named("vllm").needs(args), 0)
    assert size.request_gib == gib
    assert layout("auto", 1, 7.5, request_gib=gib, hybrid=size.hybrid).placement == placement


@pytest.mark.parametrize(
    ("line", "folder", "limit", "stat"),
    [
        ("0::/pod/box", "pod", "memory.max", "anon {0}\nfile 99999999999\nshmem {0}"),
        ("4:memory:/host/only", "memory", "memory.limit_in_bytes", "total_rss {0}\ntotal_shmem {0}"),
    ],
)
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch, line, folder, limit, stat):
    monkeypatch.setattr("psutil.virtual_memory", lambda: Fields(available=500 * 2**30))
    assert free_host_gib(tmp_path) == 500
    for path in (group := tmp_path / "sys/fs/cgroup" / folder, tmp_path / "proc/self"):
        path.mkdir(parents=True)
    write(tmp_path / "proc/self/cgroup", f"3:cpu:/\n{line}\n")
    write(group / "memory.stat", stat.format(2**30))
    write(group / limit, "max\n")
    assert free_host_gib(tmp_path) == 500
    write(group / limit, f"{64 * 2**30}\n")
    assert free_host_gib(tmp_path) == 62


def test_together_gives_equal_shares_of_the_free_memory():
    assert layout("together", 1, 1).args["baseline"] == ["--gpu-memory-utilization", "0.42"]
    assert layout("together", 1, 1, free=40).args["baseline"] == ["--gpu-memory-utilization", "0.21"]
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
        ("auto", ["-tp", "2"], "ask for 2 GPUs"),
        ("auto", ["-tp", "2", "-pcp", "2", "-dcp", "2"], "ask for 4 GPUs"),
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
        Fields(pids=lambda: tree), None, [FakeGpu(ComputeRunningProcesses=holding(2, 3, 9))], set(), set()
    )
    _claim_pids(server, {9}, alone)
    assert server.own_pids == own
    assert 2 in server.launch_pids
    assert 9 not in server.launch_pids
