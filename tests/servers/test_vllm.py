"""Counters, logs and configurations, mostly as real vLLM wrote them."""

import gzip
import json
from itertools import accumulate, groupby

import pytest
from helpers import CAPTURES, DONE, event, read
from msgspec.structs import replace

from paircard_loadgen import CODECS, Record
from paircard_loadgen.wire.reply import Reply
from paircard_servers import Checkpoint, Pin, Snapshot, model_identity, scrub
from paircard_servers.engines import Installation, Serving, engine_named
from paircard_servers.engines.counters import parse_snapshot
from paircard_servers.engines.vllm.config import parse_config
from paircard_servers.engines.vllm.launch import launch_command
from paircard_servers.engines.vllm.log import cause_of_death, compilations, stage, startup_facts
from paircard_servers.engines.vllm.profile import recorded_profile


def counters(*engines):
    return parse_snapshot(
        "".join(
            f'vllm:spec_decode_num_accepted_tokens_total{{engine="{index}"}} {accepted}\n'
            f'vllm:spec_decode_num_accepted_tokens_created{{engine="{index}"}} 1.79e9\n'
            f'vllm:spec_decode_num_draft_tokens_total{{engine="{index}"}} {drafted}\n'
            for index, (accepted, drafted) in enumerate(engines)
        )
    )


def test_counters_are_differences_summed_over_engines():
    rise = counters((60, 600), (250, 320)).since(counters((50, 500), (10, 20)))
    assert rise == {"accepted": 250, "draft_tokens": 400}


def test_drafts_that_were_never_checked_do_not_count():
    text = "".join(
        f'vllm:spec_decode_num_{name}_tokens_total{{engine="0"}} {count}\n'
        for name, count in (("draft", 700), ("verified", 200), ("accepted", 150))
    )
    assert parse_snapshot(text).since(Snapshot(True, {})) == {"draft_tokens": 200, "accepted": 150}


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
    snapshot = parse_snapshot(gzip.decompress((CAPTURES / f"{arm}.metrics.txt.gz").read_bytes()).decode())
    rise = snapshot.since(Snapshot(True, {}))
    assert snapshot.counts_drafts
    assert snapshot.kv_tokens == kv_tokens
    assert rise["preemptions"] == 0
    assert [rise.get(name) for name in ("drafts", "draft_tokens", "accepted")] == [drafts, drafted, accepted]
    assert [count for name, count in rise.items() if name.startswith("accepted_at/")] == positions


@pytest.mark.parametrize(
    ("arm", "runner", "weights", "kernels"),
    [("baseline", "V2", 0.67, 0), ("draft", "V1", 0.93, 5), ("ngram", "V1", 0.67, 1)],
)
def test_real_logs(arm, runner, weights, kernels):
    log = (CAPTURES / f"{arm}.log").read_text()
    facts = startup_facts(log)
    assert facts.runner == runner
    assert facts.weights_gib == weights
    assert len(compilations(log)) == kernels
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
    assert config.get("speculative.method") == method
    assert config.get("speculative.num_speculative_tokens") == length
    assert config["scheduler.async_scheduling"] == (method is None)
    assert config["system.gpus"] == ["NVIDIA H200"]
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


def test_a_validators_reason_is_quoted_from_its_third_line():
    log = (
        "pydantic_core._pydantic_core.ValidationError: 1 validation error for SpeculativeConfig\nmethod\n"
        "  Value error, Unknown speculative method 'x'. [type=value_error, input_value='x', input_type=str]\n"
    )
    assert "method Value error, Unknown speculative method 'x'.\"" in cause_of_death(log)


def newest(name):
    return gzip.decompress((CAPTURES / "0.35.0" / f"{name}.gz").read_bytes()).decode()


@pytest.mark.parametrize(
    ("arm", "weights", "kv_tokens", "method"),
    [("baseline", 26.23, 319_488, None), ("draft", 26.48, 267_584, "draft_model")],
)
def test_the_start_of_0_35_0(arm, weights, kv_tokens, method):
    log, config = newest(f"{arm}.log"), parse_config(json.loads(newest(f"{arm}.server_info.json")))
    assert [name for name, _ in groupby(map(stage, accumulate(log.splitlines(True))))] == [
        "loading vLLM", "starting its engine", "loading weights", "compiling", "warming up kernels",
        "capturing graphs", "opening its port",
    ]  # fmt: skip
    assert startup_facts(log).runner is None
    assert startup_facts(log).weights_gib == weights
    assert config.get("speculative.method") == method
    assert config["model.max_model_len"] == 2048
    assert parse_snapshot(newest(f"{arm}.metrics.txt")).kv_tokens == kv_tokens


def test_the_counters_of_0_35_0():
    rise = parse_snapshot(newest("draft.metrics.txt")).since(Snapshot(True, {}))
    assert rise["draft_tokens"] == 3 * rise["drafts"] > 0
    assert rise["accepted"] == sum(rise[f"accepted_at/{index}"] for index in range(3)) > 0
    assert compilations(newest("draft.log")) == ["_prepare_prefill_inputs_kernel"]


@pytest.mark.parametrize(
    ("metrics", "counts"),
    [
        (b'{"speculative_decoding": {"num_draft_tokens": 9, "num_accepted_draft_tokens": 4}}', (9, 4)),
        (
            b'{"speculative_decoding": {"num_draft_tokens": 9, "num_accepted_draft_tokens": 4, '
            b'"num_verified_draft_tokens": 5}}',
            (5, 4),
        ),
        (b'{"speculative_decoding": null, "queue_time_ms": 3}', (None, None)),
        (b"[1]", (None, None)),
    ],
)
def test_a_reply_may_tell_its_own_acceptance(metrics, counts):
    reply = Reply(Record(0, 0, 0), 0.0, CODECS["chat"])
    reply.feed(event("a", "length") + b'data: {"choices": [], "metrics": %b}\n\n' % metrics + DONE, 1)
    record = reply.finish(0, 2)
    assert (record.error, record.draft_tokens, record.accepted_tokens) == (None, *counts)


def argv_of(tmp_path, speculation, profile=None, official=True):
    serving = Serving("m", {"target": Checkpoint(Pin("org/m", "a" * 40), tmp_path)}, [], speculation)
    return launch_command(serving, Installation("python", tmp_path, "1", official), profile).argv


def test_a_drafter_within_the_target_is_held_to_its_commit(tmp_path):
    assert json.loads(argv_of(tmp_path, {"method": "mtp"})[-1]) == {"method": "mtp", "revision": "a" * 40}
    assert json.loads(argv_of(tmp_path, {"method": "ngram"})[-1]) == {"method": "ngram"}


def test_acceptance_per_request_is_asked_of_a_candidate_that_has_the_flag(tmp_path):
    flag = "--per-request-spec-decode-metrics"
    assert flag in argv_of(tmp_path, {"method": "mtp"}, recorded_profile())
    assert flag not in argv_of(tmp_path, None, recorded_profile())
    assert flag not in argv_of(tmp_path, {"method": "mtp"}, replace(recorded_profile(), flags=[]))


@pytest.mark.parametrize(
    ("official", "module", "word"),
    [(True, "main.py", "serve"), (False, "main.py", "--model"), (True, "other.py", "--model")],
)
def test_a_third_partys_build_starts_by_its_module(tmp_path, official, module, word):
    (tmp_path / "entrypoints/cli").mkdir(parents=True)
    (tmp_path / "entrypoints/cli" / module).touch()
    assert argv_of(tmp_path, None, official=official)[3] == word


def test_a_launched_server_keeps_the_models_own_sampling(tmp_path):
    assert "--generation-config" not in argv_of(tmp_path, None, recorded_profile())


def test_the_words_to_deploy_are_only_the_speculation():
    words = engine_named("vllm").facts({"method": "mtp"}, Pin("org/m", "abc")).deploy_words
    assert words == ["--speculative-config", '{"method": "mtp", "revision": "abc"}']


def test_a_configuration_keeps_sampling_defaults_and_no_free_text():
    model = {"generation_config": "auto", "override_generation_config": {"temperature": 0.6}}
    transfer = {"engine_id": "random", "kv_connector_extra_config": {"urls": ["redis://a:b@c"], "chunk": 256}}
    assert parse_config({"vllm_config": {"model_config": model, "kv_transfer_config": transfer}}) == {
        "model.generation_config": "auto",
        "model.override_generation_config.temperature": 0.6,
        "kv_transfer.kv_connector_extra_config.urls": ["<text>"],
        "kv_transfer.kv_connector_extra_config.chunk": 256,
    }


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
