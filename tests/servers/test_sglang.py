"""SGLang's real streams, settings, metrics and logs, and the commands that are made for it."""

import gzip
import json
from pathlib import Path

import pytest
from helpers import CAPTURES, DONE, event

from paircard.figures import reported_counters
from paircard_loadgen import CODECS, Record, Request, Sampling, SettingError, Settings
from paircard_loadgen.capabilities import Capabilities
from paircard_loadgen.handshake import ServedModel
from paircard_loadgen.wire.reply import Reply
from paircard_servers import Checkpoint, Pin
from paircard_servers.engines import Installation, Serving, engine_named, known_extra_fields
from paircard_servers.engines.counters import parse_snapshot
from paircard_servers.engines.gauges import parse_state
from paircard_servers.engines.sglang.config import parse_config

SGLANG = engine_named("sglang")


def captured(name):
    path = CAPTURES / "sglang" / name
    return path.read_bytes() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes())


def record_of(stream):
    reply = Reply(Record(0, 0, 0), 0.0, CODECS["chat"])
    for at, piece in enumerate(stream.split(b"\n\n")[:-1]):
        reply.feed(piece + b"\n\n", float(at))
    return reply.finish(0.0, 99.0)


def info_of(name, **changes):
    return json.loads(captured(f"{name}.server_info.json")) | changes


def test_a_reply_tells_its_drafts_and_its_tokens():
    record = record_of(captured("draft.chat.sse"))
    assert record.error is None
    assert record.draft_tokens == 39
    assert record.accepted_tokens == 36
    assert record.steps_by_accepted == [1, 0, 0, 12]
    assert record.first_chunk_tokens == 1
    assert record.token_ids[:4] == [33, 28, 216, 34]
    assert len(record.token_ids) == record.output_tokens == 48


def test_a_reply_without_speculation_tells_no_drafts():
    assert record_of(captured("baseline.chat.sse")).draft_tokens is None


def test_ids_at_the_end_do_not_hide_the_time_of_an_end_token():
    ids = b'data: {"choices": [], "sglext": {"output_ids": [[5, 6, 2]]}}\n\n'
    stream = event("a", tokens=1) + event("b", tokens=2) + event(finish="stop", tokens=3) + ids + DONE
    assert record_of(stream).latency_ms == 2000


@pytest.mark.parametrize(
    "extension", [7, {"spec_tokens_details": []}, {"output_ids": [[-1]]}, {"output_ids": [[1], [2]]}]
)
def test_an_extension_of_another_layout_is_ignored(extension):
    chunk = b"data: %b\n\n" % json.dumps({"choices": [], "sglext": extension}).encode()
    record = record_of(event("a", "length", tokens=1) + chunk + DONE)
    assert record.error is None
    assert record.token_ids == []


def test_log_probabilities_by_text_are_matched_with_the_drawn_tokens():
    record = record_of(captured("draft.logprobs.sse"))
    assert len(record.logprobs) == len(record.token_ids) == 48
    assert record.logprobs[0][record.token_ids[0]] == -1.266
    assert record.token_ids[1] == record.token_ids[4] != record.token_ids[0]


def test_acceptance_by_position_from_replies():
    replies = [
        Record(0, 0, 0, output_tokens=9, draft_tokens=12, accepted_tokens=4, steps_by_accepted=[2, 1, 0, 1]),
        Record(1, 0, 0, output_tokens=4, draft_tokens=3, accepted_tokens=2, steps_by_accepted=[0, 0, 1]),
        Record(2, 0, 0, output_tokens=1),
    ]
    by_position = {"accepted_at/0": 3, "accepted_at/1": 2, "accepted_at/2": 1}
    assert reported_counters(replies) == {"draft_tokens": 15, "accepted": 6, "drafts": 5, **by_position}
    assert reported_counters([*replies, Record(3, 0, 0, output_tokens=2)]) is None


def test_its_metrics():
    text = captured("draft.metrics.txt").decode()
    snapshot = parse_snapshot(text)
    totals = {name: sum(series.values()) for name, series in snapshot.counters.items()}
    assert totals == {"generated": 5770, "drafts": 1596, "cache_queries": 15870, "cache_hits": 4561}
    assert snapshot.kv_tokens == 49152
    assert not snapshot.counts_drafts
    assert parse_state(text, 0).waiting == 0
    assert parse_state(text, 0).preemptions == 0


@pytest.mark.parametrize(("name", "method"), [("draft", "draft_model"), ("ngram", "ngram")])
def test_its_servers_differ_only_in_their_speculation(name, method):
    baseline = parse_config(info_of("baseline"))
    candidate = parse_config(info_of(name))
    assert candidate["speculative.method"] == method
    assert candidate["speculative.num_speculative_tokens"] == 3
    assert {key: value for key, value in candidate.items() if not key.startswith("speculative.")} == baseline


@pytest.mark.parametrize(
    ("changes", "method"),
    [
        ({}, "eagle"),
        ({"speculative_draft_model_path": None}, "mtp"),
        ({"speculative_draft_model_path": "HuggingFaceTB/SmolLM2-360M-Instruct"}, "mtp"),
        ({"launch_command": "--speculative-algorithm=NEXTN"}, "mtp"),
    ],
)
def test_eagle_may_be_multi_token_prediction(changes, method):
    assert (
        parse_config(info_of("draft", speculative_algorithm="EAGLE", **changes))["speculative.method"]
        == method
    )


def test_no_secret_reaches_the_configuration():
    names = (
        "api_key",
        "admin_api_key",
        "ssl_keyfile_password",
        "launch_command",
        "model_loader_extra_config",
    )
    info = info_of("draft", **dict.fromkeys(names, "hunter2"), internal_states=[{"api_key": "hunter2"}])
    info["hicache_storage_backend_extra_config"] = {"login": "hunter2"}
    assert "hunter2" not in json.dumps(parse_config(info))


@pytest.mark.parametrize(("version", "ignored"), [("0.5.23", ["min_p"]), ("1.0.1", []), ("0.0.0.dev1", [])])
def test_which_versions_ignore_min_p(version, ignored):
    assert parse_config(info_of("draft", version=version))["speculative.ignored_sampling"] == ignored


def test_the_stages_of_a_real_start():
    log = captured("draft.log").decode()
    stages = [SGLANG.stage(log[:end]) for end in range(0, len(log), 50)]
    assert list(dict.fromkeys(stages)) == [
        "loading SGLang", "starting its engine", "loading weights", "allocating its KV cache",
        "warming up kernels", "capturing graphs", "opening its port", "answering its first request",
    ]  # fmt: skip
    assert SGLANG.cause_of_death(log) is None


def test_what_its_log_tells():
    assert SGLANG.startup_facts(captured("draft.log").decode()).weights_gib == 7.44
    assert SGLANG.startup_facts(captured("ngram.log").decode()).warnings == []
    warning = "Max running requests is reset to 48 for speculative decoding."
    assert SGLANG.startup_facts(f"[2026-01-01 00:00:00] {warning}").warnings == [warning]
    line = "[2026-01-01 00:00:00 TP0] Triton kernel 'fill' took 1.20 s to compile after serving started."
    assert SGLANG.compilations(line) == ["fill"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ValueError: Loaded weights leave no GPU memory for the KV cache under", "no room for its KV cache"),
        ("Exception: Capture cuda graph failed: CUDA out of memory.", "out of memory"),
        ("sglang serve: error: argument --dtype: invalid choice", "bad configuration"),
        ("ModuleNotFoundError: No module named 'flashinfer'", "broken installation"),
        ("ModuleNotFoundError: No module named 'torch_memory_saver'", "it cannot sleep"),
        (
            "ImportError:\n\nIt needs Torchvision.",
            'broken installation: "ImportError: It needs Torchvision."',
        ),
        ("OSError: org/x is not a local folder and is not a valid model identifier", "missing model"),
        ("[2026-01-01 00:00:00] ERROR: error while attempting to bind: address already in use", "its port"),
    ],
)
def test_causes_of_death(line, cause):
    log = f"{captured('draft.log').decode()}\n{line}\nEOFError\n"
    assert SGLANG.cause_of_death(log).startswith(cause)


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ({"method": "ngram"}, "algorithm NGRAM ngram-max-bfs-breadth 1 num-draft-tokens 4"),
        (
            {"method": "ngram", "ngram_max_bfs_breadth": 5},
            "algorithm NGRAM ngram-max-bfs-breadth 5 num-draft-tokens 4",
        ),
        (
            {"method": "deepseek_mtp"},
            "algorithm NEXTN draft-model-revision abc num-steps 3 eagle-topk 1 num-draft-tokens 4",
        ),
        (
            {"method": "eagle3", "model": "head", "eagle_topk": 4, "num_draft_tokens": 16, "adaptive": False},
            "algorithm EAGLE3 draft-model-path head num-steps 3 eagle-topk 4 num-draft-tokens 16",
        ),
        ({"method": "dflash", "model": "head"}, "algorithm DFLASH draft-model-path head num-draft-tokens 4"),
        ({"method": "dspark", "model": "head"}, "algorithm DSPARK draft-model-path head dspark-block-size 3"),
    ],
)
def test_the_flags_to_deploy(table, flags):
    words = SGLANG.facts(table | {"num_speculative_tokens": 3}, Pin("target", "abc")).deploy_words
    assert " ".join(words).replace("--speculative-", "") == flags


def launched_fraction(args, share, free_share):
    args = [*args, *SGLANG.share_args(SGLANG.needs(args), share)]
    serving = Serving("m", {"target": Checkpoint(Pin("m"), Path("m"))}, args, None, free_share=free_share)
    argv = SGLANG.command(serving, Installation("python", Path(), "0.5.23")).argv
    return [float(argv[at + 1]) for at, word in enumerate(argv) if word == "--mem-fraction-static"][-1:]


def test_a_second_server_gets_as_much_memory_as_the_first():
    assert launched_fraction([], share=0.4, free_share=1.0) == [0.34]
    assert launched_fraction([], share=0.4, free_share=0.5) == [0.68]
    assert launched_fraction(["--max-total-tokens", "8Ki"], share=0.4, free_share=0.5) == []


def test_what_its_arguments_ask_for():
    adapters = ["--lora-paths", "a=/x", '{"lora_name": "b", "lora_path": "/y"}']
    needs = SGLANG.needs(["--tp", "2", "--data-parallel-size=3", "--context-len", "4k", *adapters])
    assert needs.gpus == 6
    assert needs.context_tokens == 4000
    assert needs.adapters == ["a", "b"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("--api-k x", "--api-key cannot be used"),
        ("--model x", "names the model"),
        ("--speculative-algo NGRAM", "speculation is not set by --speculative-algorithm"),
        ("--grpc-port=9", "opens a port"),
        ("--enable-dp-attention", "opens a port"),
        ("--tokenizer-worker-num 2", "cannot be closed"),
        ("--crash-dump-folder x", "this run's secret"),
        ("--nnodes 2", "part of a larger service"),
        ("--disaggregation-mode decode", "part of a larger service"),
        ("--log-requests", "private text"),
        ("--tp ${TP}", "no variable"),
    ],
)
def test_arguments_that_may_not_stand_in_a_plan(args, words):
    with pytest.raises(SettingError, match=words):
        SGLANG.check_arguments(args.split(), private=True, attached=False)


def body(api, temperature, **settings):
    (fields, *_) = known_extra_fields(api, [ServedModel("m", owned_by="sglang")])
    capabilities = Capabilities(extra_fields=fields)
    wanted = Settings("m", api, Sampling(temperature=temperature), capabilities, token_ids=True, **settings)
    return {name for name, value in wanted.body(Request(0, "", "", "Hi", 4)).items() if value is True}


def test_each_api_is_asked_in_its_own_fields():
    always = {"stream", "return_spec_tokens_details"}
    ids = "return_output_ids_in_sglext"
    assert body("chat", 0) == {*always, ids, "return_input_ids_in_sglext"}
    assert body("chat", 0.7, top_logprobs=6) == {*always, ids, "logprobs"}
    assert body("completions", 0) == {*always, "return_token_ids"}
