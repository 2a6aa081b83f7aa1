"""paircard against `vllm bench serve`, on one real vLLM server and the same prompts.

python benchmarks/agreement.py plans/smollm2-baseline.toml [--repeats 5] [--concurrency 1 8 64]

It launches the plan's baseline. The clients take turns, and each load gets an empty prefix cache.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, stdev

from paircard.measure import Launcher
from paircard.plan import read_plan
from paircard.preflight import check
from paircard_servers import Command, ServerProcess
from paircard_workloads import WORKLOADS, Prompts

FIGURES = ("Prompt tokens", "Output tokens", "Tokens/s", "Mean TTFT, ms", "Mean latency, ms", "Mean TPOT, ms")
Figures = list[float]
# One process serves every run, since its imports take longer than a run.
_VLLM_BENCH = """
import argparse, contextlib, json, os, sys
from vllm.benchmarks import serve
for line in sys.stdin:
    serve.add_cli_args(parser := argparse.ArgumentParser())
    with open(os.devnull, "w") as null, contextlib.redirect_stdout(null):
        result = serve.main(parser.parse_args(json.loads(line)))
    print("RESULT", json.dumps(result, default=str), flush=True)
"""


def _paircard(url: str, streams: int, requests: int, tokens: int) -> Figures:
    flags = f"--workload long --concurrency {streams} --requests {requests} --max-tokens {tokens} --warmup 0"
    with tempfile.TemporaryDirectory() as out:
        argv = [sys.executable, "-m", "paircard", "bench", url, "--out", out, *flags.split()]
        subprocess.run(argv, check=True, capture_output=True)
        (cell,) = json.loads(Path(out, "summary.json").read_text())["cells"]
    counts = [
        cell["mean_prompt_tokens"] * cell["succeeded"],
        cell["output_tokens"],
        cell["output_tokens_per_s"],
    ]
    return counts + [cell[name]["mean"] for name in ("ttft_ms", "latency_ms", "tpot_ms")]


def _vllm(client: "subprocess.Popen[str]", model: str) -> Callable[[str, int, int, int], Figures]:
    def measure(url: str, streams: int, requests: int, tokens: int) -> Figures:
        assert client.stdin and client.stdout
        prompts = Prompts("long", 0, tokens, WORKLOADS["long"])
        with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
            file.writelines(
                json.dumps({"prompt": prompts.request(at, at).prompt}) + "\n" for at in range(requests)
            )
            file.flush()
            flags = (
                f"--backend openai-chat --base-url {url} --endpoint /v1/chat/completions --model {model} "
                f"--dataset-name custom --dataset-path {file.name} --custom-output-len {tokens} "
                f"--skip-chat-template --disable-shuffle --num-prompts {requests} "
                f"--max-concurrency {streams} --temperature 0 --top-p 1 --ready-check-timeout-sec 0 "
                "--disable-tqdm --percentile-metrics ttft,tpot,e2el --extra-body"
            )
            body = json.dumps({"cache_salt": secrets.token_hex(8), "seed": 0})
            print(json.dumps([*flags.split(), body]), file=client.stdin, flush=True)
            result = json.loads(next(line for line in client.stdout if line.startswith("RESULT"))[6:])
        keys = ("total_input_tokens", "total_output_tokens", "output_throughput")
        return [result[key] for key in (*keys, "mean_ttft_ms", "mean_e2el_ms", "mean_tpot_ms")]

    return measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--max-tokens", type=int, default=96)
    options = parser.parse_args()
    os.environ.pop("VLLM_API_KEY", None)  # Neither client would send it.
    study = read_plan(options.plan)[0]
    checked = check(study, options.plan.parent)
    launcher = Launcher(study, checked, "together")
    command = launcher.command("baseline", launcher.layout)
    runs: dict[tuple[int, str], list[Figures]] = defaultdict(list)
    argv = [command.argv[0], "-c", _VLLM_BENCH]
    with (
        tempfile.TemporaryDirectory() as logs,
        subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client,
    ):
        # Neither client is given a secret here, so the server runs without its lock and its control routes.
        at = command.argv.index("--middleware")
        command = Command(
            [*command.argv[:at], *command.argv[at + 2 :]], {**command.env, "VLLM_SERVER_DEV_MODE": "0"}
        )
        server = ServerProcess("baseline", command, Path(logs, "server.log"))
        try:
            while not server.is_ready(study.startup_timeout):
                time.sleep(0.2)
            clients = {"paircard": _paircard, "vllm": _vllm(client, study.baseline.model)}
            for streams in options.concurrency:
                for repeat in range(options.repeats + 1):  # The first warms up.
                    for name in list(clients)[:: -1 if repeat % 2 else 1]:
                        load = (streams, max(4, 3 * streams), options.max_tokens)
                        figures = clients[name](server.endpoint.url, *load)
                        runs[streams, name] += [figures] if repeat else []
        finally:
            server.stop()
    print(f"vLLM {checked.installed_version} on {launcher.hardware}.")
    print(f"Mean ± deviation of {options.repeats} runs.\n")
    print("| Streams | Figure | paircard | vllm bench serve | Ratio |\n|" + " --- |" * 5)
    for streams in options.concurrency:
        for at, figure in enumerate(FIGURES):
            ours, theirs = ([run[at] for run in runs[streams, name]] for name in clients)
            cells = " | ".join(f"{fmean(values):,.2f} ± {stdev(values):.2f}" for values in (ours, theirs))
            print(f"| {streams} | {figure} | {cells} | {fmean(ours) / fmean(theirs):.3f} |")


if __name__ == "__main__":
    main()
