"""People's own traffic against real vLLM on the CPU: a log, an adapter and the Responses API."""

import json
import os
import subprocess

import pytest
import tomli_w
from helpers import ROOT, cli, lines, read, wait_for, write

from paircard_servers import Command, ServerProcess

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1800)]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
ARGS = ["--max-model-len", "512", "--enforce-eager"]
ENV = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1"}
TOPICS = ["rain", "bees", "salt", "maps", "iron", "wool", "tides", "glass"]
TOOL = {"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}
# Random weights that are large enough to change every answer.
MAKE_ADAPTER = """
import sys, torch, safetensors.torch
torch.manual_seed(0)
shapes = {"lora_A": (8, 576), "lora_B": (192, 8)}
weights = {
    f"base_model.model.model.layers.{layer}.self_attn.v_proj.{part}.weight": 0.3 * torch.randn(shape)
    for layer in range(30) for part, shape in shapes.items()
}
safetensors.torch.save_file(weights, sys.argv[1])
"""


@pytest.fixture(scope="module")
def python():
    return os.environ["PAIRCARD_TEST_VLLM_PYTHON"]


def test_a_replayed_log_with_tools_and_mixed_temperatures_gives_a_card(tmp_path, python):
    rows = []
    for number in range(48):
        body = {
            "messages": [{"role": "user", "content": f"Fact {number} about {TOPICS[number % 8]}?"}],
            "temperature": (0, 0.7)[number % 2],
            "max_tokens": 4,
        }
        if number % 3 == 0:
            body["tools"] = [TOOL]
        rows.append({"timestamp": 1.8e9 + number, "path": "/v1/chat/completions", "request": body})
    write(tmp_path / "log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    tools = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    tools += ["--chat-template", str(ROOT / "plans" / "smollm2-tools.jinja")]
    plan = {
        "target": {"model": MODEL, "revision": REVISION},
        "engine": {"python": python, "args": [*ARGS, "--dtype", "float32", *tools], "env": ENV},
        "candidate": {"args": ["--max-num-seqs", "8"]},
        "criteria": {"goal": "no-worse"},
        "load": {"rounds": 2, "max_rounds": 2},
        "workload": [{"trace": "log.jsonl", "requests": 8}],
    }
    out = tmp_path / "out"
    result = cli("run", write(tmp_path / "plan.toml", tomli_w.dumps(plan)), "--out", out)

    card = read(out / "card.json")
    assert card["complete"], result.output
    assert cli("verify", out).exit_code == 0
    (cell,) = card["cells"]
    assert cell["latency_speedup"]["value"] > 0
    passed = {
        finding["code"] for finding in card["findings"] + cell["findings"] if finding["status"] == "pass"
    }
    assert {"answers", "errors", "reply_format"} <= passed
    requests = {request["id"]: request for request in lines(out, "requests.jsonl")}
    timed = [record for record in lines(out, "records/candidate-*") if record["phase"] == "timed"]
    assert {requests[record["request"]]["sampling"]["temperature"] for record in timed} == {0, 0.7}
    # The server's own count shows that the tools reached its prompt.
    lengths = {True: [], False: []}
    for record in timed:
        if record.get("prompt_tokens"):
            lengths["extra" in requests[record["request"]]].append(record["prompt_tokens"])
    assert min(lengths[True]) > max(lengths[False])


@pytest.fixture(scope="module")
def server(tmp_path_factory, python):
    adapter = tmp_path_factory.mktemp("adapter")
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["v_proj"]}
    write(adapter / "adapter_config.json", json.dumps(config))
    subprocess.run([python, "-c", MAKE_ADAPTER, adapter / "adapter_model.safetensors"], check=True)
    argv = [
        python,
        "-m",
        "vllm.entrypoints.openai.api_server",
        "--model",
        MODEL,
        "--revision",
        REVISION,
        *ARGS,
    ]
    argv += ["--enable-lora", "--lora-modules", f"odd={adapter}"]
    process = ServerProcess("server", Command(argv, ENV), adapter / "server.log")
    try:
        wait_for(lambda: process.is_ready(900), 900)
        yield process.endpoint
    finally:
        process.stop()


def bench(server, out, *flags):
    """The replies to the same four prompts, one at a time."""
    prompts = write(out.with_suffix(".txt"), "".join(f"Tell me about {topic}.\n" for topic in TOPICS[:4]))
    load = ("--workload", prompts, "--max-tokens", 6, "--concurrency", 1, "--requests", 4, "--warmup", 0)
    result = cli("bench", server.url, "--out", out, *load, *flags)
    assert result.exit_code == 0, result.output
    return [record for record in lines(out, "records/*") if record["phase"] == "timed"]


def test_the_adapter_that_is_named_answers(tmp_path, server):
    def asked_directly(model):
        replies = set()
        for topic in TOPICS[:4]:
            messages = [{"role": "user", "content": f"Tell me about {topic}."}]
            body = {"model": model, "messages": messages, "max_tokens": 6, "temperature": 0}
            _, answer = server.post("/v1/chat/completions", body)
            replies.add(json.loads(answer)["choices"][0]["message"]["content"])
        return replies

    replies = {record["text"] for record in bench(server, tmp_path / "out", "--adapter", "odd")}
    assert replies == asked_directly("odd")
    assert replies.isdisjoint(asked_directly(MODEL))


def test_responses_counts_the_tokens_that_chat_does(tmp_path, server):
    def counts(api):
        records = bench(server, tmp_path / api, "--model", MODEL, "--api", api)
        return [(record["prompt_tokens"], record["output_tokens"]) for record in records]

    through_chat = counts("chat")
    assert len(through_chat) == 4
    assert counts("responses") == through_chat
