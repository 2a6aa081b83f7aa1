"""How each load generator is started, and where it leaves its mean TTFT and latency."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# `vllm bench serve` by its module: the `vllm` script of some builds does not start.
VLLM_BENCH = (
    "import argparse; from vllm.benchmarks import serve; "
    "p = argparse.ArgumentParser(); serve.add_cli_args(p); serve.main(p.parse_args())"
)
_VLLM_FLAGS = (
    "--backend openai-chat --base-url {url} --endpoint /v1/chat/completions --model {model} "
    "--tokenizer {tokenizer} --dataset-name random --random-input-len 16 --random-output-len {tokens} "
    "--num-prompts {requests} --max-concurrency {streams} --percentile-metrics ttft,tpot,itl,e2el "
    "--save-result --result-filename r.json"
)
_PAIRCARD = (
    " -m paircard bench {url} --out out --concurrency {streams} --requests {requests} "
    "--max-tokens {tokens} --warmup 0"
)


@dataclass(frozen=True)
class Client:
    command: str
    result: str
    means: Callable[[Any], tuple[float, float]]

    def argv(self, **values: object) -> list[str]:
        known = {"python": sys.executable, "here": Path(__file__).resolve().parent, "code": VLLM_BENCH}
        return [word.format(**known, **values) for word in shlex.split(self.command)]

    def read(self, folder: Path) -> tuple[float, float]:
        return self.means(json.loads((folder / self.result).read_text()))


def _paircard(result: Any) -> tuple[float, float]:
    return result["cells"][0]["ttft_ms"]["mean"], result["cells"][0]["latency_ms"]["mean"]


def _vllm(result: Any) -> tuple[float, float]:
    return result["mean_ttft_ms"], result["mean_e2el_ms"]


def _guidellm(result: Any) -> tuple[float, float]:
    metrics = result["benchmarks"][0]["metrics"]
    ttft, latency = (
        metrics[name]["successful"]["mean"] for name in ("time_to_first_token_ms", "request_latency")
    )
    return ttft, latency * 1e3


CLIENTS = {
    "floor": Client(
        "{python} {here}/floor.py {port} {streams} {requests} {tokens}",
        "output",
        lambda result: (result["ttft_ms"], result["latency_ms"]),
    ),
    "paircard": Client("{python}" + _PAIRCARD, "out/summary.json", _paircard),
    "paircard, Python reader": Client(
        "env PAIRCARD_READER=python {python}" + _PAIRCARD, "out/summary.json", _paircard
    ),
    # Another version of paircard, by its interpreter.
    "release": Client("{program}" + _PAIRCARD, "out/summary.json", _paircard),
    "vllm-rs": Client("{program} bench serve " + _VLLM_FLAGS, "r.json", _vllm),
    "vllm": Client("{program} -c {code} " + _VLLM_FLAGS, "r.json", _vllm),
    "aiperf": Client(
        "{program} profile --url {url} --model {model} --tokenizer {tokenizer} --endpoint-type chat "
        "--streaming --isl 16 --osl {tokens} --request-count {requests} --concurrency {streams} "
        "--no-gpu-telemetry --no-server-metrics --ui none --artifact-dir out",
        "out/profile_export_aiperf.json",
        lambda result: (result["time_to_first_token"]["avg"], result["request_latency"]["avg"]),
    ),
    "guidellm": Client(
        "{program} run --backend "
        "kind=openai_http,target={url},model={model},request_format=/v1/chat/completions "
        "--tokenizer kind=huggingface_auto,model={tokenizer} "
        "--data kind=synthetic_text,prompt_tokens=16,output_tokens={tokens} "
        "--profile kind=concurrent,streams={streams} --constraint kind=max_requests,count={requests} "
        "--output kind=json,path=r.json",
        "r.json",
        _guidellm,
    ),
}
