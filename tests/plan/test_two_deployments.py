"""`init` keeps production as the baseline, against a proposed change or against `--to`."""

import pytest
from deployments import init_from, plan_of, refusal_of
from helpers import cli, write

from paircard.preflight import read_study

MTP = """-sc '{"method": "mtp", "num_speculative_tokens": %d}'"""


def to(tmp_path, candidate):
    write(tmp_path / "new", candidate)
    return "--to", tmp_path / "new"


def head_of(plan):
    return {name: table for name, table in plan.items() if name not in ("load", "workload")}


@pytest.mark.parametrize(("today", "tried"), [(1, 3), (4, 6), (5, 3), (15, 8)])
def test_a_deployment_that_speculates_is_the_baseline(tmp_path, today, tried):
    plan_of(tmp_path, f"vllm serve m {MTP % today}")
    study, _ = read_study(tmp_path / "plan.toml")
    assert study.baseline.speculation == {"method": "mtp", "num_speculative_tokens": today}
    assert study.candidate.speculation == {"method": "mtp", "num_speculative_tokens": tried}


def test_the_plan_of_a_deployment_sweeps(tmp_path):
    plan_of(tmp_path, "vllm serve m")
    study, _ = read_study(tmp_path / "plan.toml")
    assert study.traffic.load.sweep


def test_with_no_draft_length_the_candidate_does_not_speculate(tmp_path):
    plan = plan_of(tmp_path, "vllm serve m -sc.method suffix")
    assert plan["baseline"] == {"speculation": {"method": "suffix"}}
    assert plan["speculation"] == {"method": "none"}


def test_each_arm_gets_exactly_its_deployment(tmp_path):
    old = "VLLM_A=1 VLLM_B=1 VLLM_C=1 vllm serve m -tp 2"
    old += " --enforce-eager --max-num-seqs 8 --enable-prefix-caching"
    new = (
        "VLLM_A=1 VLLM_B=2 vllm serve m --max_num_seqs=16 --tensor-parallel-size 2 --no-enable-prefix-caching"
    )
    result, plan = init_from(tmp_path, old, *to(tmp_path, new))
    assert head_of(plan) == {
        "target": {"model": "m"},
        "engine": {"args": ["-tp", "2"], "env": {"VLLM_A": "1"}},
        "baseline": {
            "args": ["--enforce-eager", "--max-num-seqs", "8", "--enable-prefix-caching"],
            "env": {"VLLM_B": "1", "VLLM_C": "1"},
        },
        "candidate": {"args": ["--max_num_seqs", "16", "--no-enable-prefix-caching"], "env": {"VLLM_B": "2"}},
    }
    assert (
        "differ in: --enforce-eager, --max-num-seqs, --enable-prefix-caching, VLLM_B, VLLM_C."
        in result.stdout
    )


def test_a_dotted_flag_of_one_arm_does_not_take_away_the_shared_table(tmp_path):
    old = """vllm serve m -cc '{"mode": 3}'"""
    plan_of(tmp_path, old, *to(tmp_path, f"{old} -cc.backend eager"))
    study, _ = read_study(tmp_path / "plan.toml")
    assert study.baseline.args == ["-cc", '{"mode": 3}']
    assert study.candidate.args == ["-cc", '{"mode": 3}', "-cc.backend", "eager"]


@pytest.mark.parametrize(
    ("old", "new", "baseline", "candidate"),
    [
        ("m --revision a", "m --revision b", ("m", "a"), ("m", "b")),
        ("m --revision a", "m", ("m", "a"), ("m", None)),
        ("m --revision a", "m-fp8", ("m", "a"), ("m-fp8", None)),
        ("m", "m-fp8 --revision b", ("m", None), ("m-fp8", "b")),
    ],
)
def test_each_arm_has_its_checkpoint(tmp_path, old, new, baseline, candidate):
    plan_of(tmp_path, f"vllm serve {old}", *to(tmp_path, f"vllm serve {new}"))
    study, _ = read_study(tmp_path / "plan.toml")
    assert (study.baseline.model, study.baseline.revision) == baseline
    assert (study.candidate.model, study.candidate.revision) == candidate


@pytest.mark.parametrize(
    ("old", "new", "lengths"),
    [
        (MTP % 1, MTP % 3, [1, 3]),
        (MTP % 1, "", [1, None]),
        ("", MTP % 3, [None, 3]),
        (MTP % 2, f"{MTP % 2} -q fp8", [2, 2]),
        ("", "-q fp8", [None, None]),
    ],
)
def test_each_arm_has_its_speculation(tmp_path, old, new, lengths):
    plan_of(tmp_path, f"vllm serve m {old}", *to(tmp_path, f"vllm serve m {new}"))
    study, _ = read_study(tmp_path / "plan.toml")
    assert [arm.speculation.get("num_speculative_tokens") for arm in study.arms.values()] == lengths


def test_two_images_are_an_upgrade_that_cannot_run_until_each_has_its_interpreter(tmp_path):
    run = "docker run vllm/vllm-openai:v0.%d.0 m"
    result, plan = init_from(tmp_path, run % 35, *to(tmp_path, run % 36))
    assert plan["baseline"] == {"python": "/path/to/vllm-openai-v0.35.0/bin/python"}
    assert plan["candidate"] == {"python": "/path/to/vllm-openai-v0.36.0/bin/python"}
    assert read_study(tmp_path / "plan.toml")[0].criteria.goal == "no-worse"
    assert (
        "image vllm/vllm-openai:v0.35.0, and the candidate in the image vllm/vllm-openai:v0.36.0"
        in result.stdout
    )
    assert "correct the `python`" in result.stdout


@pytest.mark.parametrize(
    ("script", "python"),
    [
        ("/opt/%s/bin/vllm serve m", "/opt/2/bin/python"),
        ("/opt/%s/bin/python3 -u -m vllm.entrypoints.openai.api_server --model m", "/opt/2/bin/python"),
        ("source /opt/%s/bin/activate\n/usr/bin/env vllm serve m", "/opt/2/bin/python"),
        ("conda activate env%s\nvllm serve m", "/path/to/env2/bin/python"),
        ("pip install -q vllm==0.%s\nvllm serve m", "/path/to/vllm-0.2/bin/python"),
        ("uvx vllm@0.%s serve m", "/path/to/vllm-0.2/bin/python"),
    ],
)
def test_a_script_tells_its_version(tmp_path, script, python):
    assert plan_of(tmp_path, script % 1, *to(tmp_path, script % 2))["candidate"] == {"python": python}


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ("""vllm serve --a '{"c":2,"b":1}' --model=m --gpu_memory_utilization 0.90""", "nothing to compare"),
        (
            """LMCACHE_A=1 vllm serve m --gpu-memory-utilization 0.9 --a '{"b":1,"c":2}'""",
            "leaves out: LMCACHE_A.",
        ),
    ],
)
def test_two_deployments_that_give_the_same_server_are_refused(tmp_path, new, words):
    old = """vllm serve m --gpu-memory-utilization 0.9 --a '{"b": 1, "c": 2}'"""
    assert words in refusal_of(tmp_path, old, *to(tmp_path, new))


def test_two_secrets_get_two_variables_and_a_shared_one_gets_one(tmp_path):
    old = "HF_TOKEN=marker1 vllm serve m --a.password marker2 --b.password marker3"
    new = "HF_TOKEN=marker4 vllm serve m --b.password marker3 --a.password marker5"
    result, plan = init_from(tmp_path, old, *to(tmp_path, new))
    assert plan["engine"] == {"args": ["--b.password", "${ENGINE_SECRET_2}"]}
    assert plan["baseline"] == {"args": ["--a.password", "${ENGINE_SECRET_1}"]}
    assert plan["candidate"] == {"args": ["--a.password", "${ENGINE_SECRET_3}"]}
    assert "marker" not in result.output


def test_two_engines_share_no_flag(tmp_path):
    flags = "m --dtype bfloat16"
    plan = plan_of(tmp_path, f"vllm serve {flags}", *to(tmp_path, f"sglang serve {flags}"))
    assert plan["baseline"] == {"args": ["--dtype", "bfloat16"]}
    assert plan["candidate"] == {"engine": "sglang", "args": ["--dtype", "bfloat16"]}


def test_two_servers_of_one_file_make_a_pair(tmp_path):
    plan = plan_of(tmp_path, "vllm serve old &\nvllm serve new", "--service", "1", "--to-service", "new")
    assert plan["target"] == {"model": "old"}
    assert plan["candidate"] == {"model": "new"}


def test_a_fault_names_its_file_and_a_note_its_arm(tmp_path):
    assert "new: -tp needs $TP" in refusal_of(tmp_path, "vllm serve m", *to(tmp_path, "vllm serve m -tp $TP"))
    result, _ = init_from(tmp_path, "vllm serve m", *to(tmp_path, "vllm serve m -tp ${TP:-2}"))
    assert "Candidate: Took the default for $TP" in result.stdout


def test_to_needs_from(tmp_path):
    assert "need --from" in cli("init", tmp_path / "plan.toml", "--to", "new").stderr
