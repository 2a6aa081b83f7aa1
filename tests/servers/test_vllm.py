"""Counters, logs and configurations, mostly as real vLLM wrote them."""

import gzip

import pytest
from helpers import CAPTURES, read

from paircard_servers import Snapshot, model_identity, scrub
from paircard_servers.engines.vllm.config import parse_config
from paircard_servers.engines.vllm.log import cause_of_death, compilations, startup_facts


def counters(*engines):
    return Snapshot.parse(
        "".join(
            f'vllm:spec_decode_num_accepted_tokens_total{{engine="{at}"}} {accepted}\n'
            f'vllm:spec_decode_num_accepted_tokens_created{{engine="{at}"}} 1.79e9\n'
            f'vllm:spec_decode_num_draft_tokens_total{{engine="{at}"}} {drafted}\n'
            for at, (accepted, drafted) in enumerate(engines)
        )
    )


def test_counters_are_differences_summed_over_engines():
    rise = counters((60, 600), (250, 320)).since(counters((50, 500), (10, 20)))
    assert rise == {"accepted": 250, "draft_tokens": 400}


def test_one_engines_reset_makes_them_unknown():
    assert counters((1, 2), (9000, 9000)).since(counters((50, 500), (10, 20))) is None
    assert counters().since(counters((1, 2))) is None


@pytest.mark.parametrize(
    ("arm", "kv_tokens", "drafts", "drafted", "accepted", "positions"),
    [
        ("baseline", 209_712, None, None, None, []),
        ("draft", 134_208, 24_359, 73_077, 43_300, [18_269, 13_978, 11_053]),
        ("ngram", 209_712, 9_022, 35_834, 13_061, [4_582, 3_163, 2_753, 2_563]),
    ],
)
def test_real_metrics(arm, kv_tokens, drafts, drafted, accepted, positions):
    snapshot = Snapshot.parse(gzip.decompress((CAPTURES / f"{arm}.metrics.txt.gz").read_bytes()).decode())
    rise = snapshot.since(Snapshot(True, {}))
    assert (snapshot.counts_drafts, snapshot.kv_tokens, rise["preemptions"]) == (True, kv_tokens, 0)
    assert [rise.get(name) for name in ("drafts", "draft_tokens", "accepted")] == [drafts, drafted, accepted]
    assert [count for name, count in rise.items() if name.startswith("accepted_at/")] == positions


@pytest.mark.parametrize(
    ("arm", "runner", "weights", "kernels"),
    [("baseline", "V2", 0.67, 0), ("draft", "V1", 0.93, 5), ("ngram", "V1", 0.67, 1)],
)
def test_real_logs(arm, runner, weights, kernels):
    log = (CAPTURES / f"{arm}.log").read_text()
    facts = startup_facts(log)
    assert (facts.runner, facts.weights_gib, len(compilations(log))) == (runner, weights, kernels)
    assert any(text.startswith("Async scheduling not supported") for text in facts.warnings) == (
        runner == "V1"
    )
    assert cause_of_death(log) is None


@pytest.mark.parametrize(
    ("arm", "method", "length"),
    [("baseline", None, None), ("draft", "draft_model", 3), ("ngram", "ngram", 4)],
)
def test_real_configurations(arm, method, length):
    info = read(CAPTURES / f"{arm}.server_info.json")
    info["vllm_config"]["model_config"]["hf_token"] = info["vllm_env"]["ANY"] = "marker"
    config = parse_config(info)
    assert (config.get("speculative.method"), config.get("speculative.num_speculative_tokens")) == (
        method,
        length,
    )
    assert (config["scheduler.async_scheduling"], config["system.gpus"]) == (method is None, ["NVIDIA H200"])
    assert model_identity(config["model.model"]) == (
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        "a10cc1512eabd3dde888204e902eca88bddb4951",
    )
    assert "marker" not in str(config)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", "out of memory"),
        (
            "ValueError: Free memory on device (3/80 GiB) is less than desired GPU memory utilization",
            "out of memory",
        ),
        ("ValueError: No available memory for the cache blocks.", "out of memory"),
        ("OSError: x/y is not a local folder and is not a valid model identifier", "missing model"),
        ("api_server.py: error: unrecognized arguments: --nope", "bad configuration"),
        (
            "pydantic_core.ValidationError: 1 validation error for X\n Value error, too long",
            "bad configuration",
        ),
        ("ModuleNotFoundError: No module named 'triton'", "broken installation"),
    ],
)
def test_the_root_cause_wins_over_its_wrapper(line, cause):
    log = f"(EngineCore pid=1) ERROR 12-25 05:16:14 [core.py:9] {line}\n"
    log += "RuntimeError: Engine core initialization failed."
    assert cause_of_death(log).startswith(cause)
    assert line.split("\n")[-1].strip() in cause_of_death(log)


def test_paths_and_secrets_are_scrubbed(monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    monkeypatch.setenv("HF_TOKEN", "marker-token")
    text = "marker-token /a/b/models--x--y/z /v/lib/site-packages/vllm/a.py glued/home/someone/m /v1/models"
    assert scrub(text) == "<secret> <hub>/models--x--y/z <site>/vllm/a.py glued<home>/m /v1/models"


def test_a_compiled_kernel_without_a_name_counts():
    assert compilations("CuTeDSL JIT compilation during inference: <unknown>. This causes") == ["unknown"]


def test_absurd_values_are_unknown():
    assert counters((1e308, 1), (1e308, 1)).since(Snapshot(True, {})) == {"draft_tokens": 2}
    assert startup_facts(f"Model loading took {'9' * 400} GiB").weights_gib is None
    assert parse_config({"vllm_config": {"speculative_config": "none"}}) == {}
