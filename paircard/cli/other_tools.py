"""The flags of other load generators, and what `bench` takes in their place. The manual lists the same."""

from collections.abc import Container, Sequence

# The other tools' names for one thing, and ours. What stands in backticks is to be typed.
EQUIVALENTS = {
    "--base-url --host --port --url --target": "`URL`, the first argument",
    "--backend --endpoint --endpoint-type --request-format": "`URL` and `--api`",
    "--served-model-name --model-names": "`--model`",
    "--api-key": "`OPENAI_API_KEY`, in the environment",
    "--insecure": "`--ca-file`",
    "--request-timeout-seconds": "`--timeout`",
    "--processor": "`--tokenizer`",
    "--result-dir --result-filename --output-file --output --output-dir --artifact-dir": "`--out`, a folder",
    "--num-prompts --request-count --num-requests --max-requests": "`--requests`",
    "--benchmark-duration --max-seconds": "`--duration`",
    "--constraint": "`--requests` or `--duration`",
    "--max-concurrency": "`--concurrency`",
    "--request-rate": "`--rate`; for `inf`, `--concurrency`",
    "--profile": "`--concurrency`, `--rate` or `--sweep`, for a load's shape; nothing profiles a server",
    "--ramp-up-strategy --ramp-up-start-rps --ramp-up-end-rps": "`--rate` with a list, or `--search`",
    "--arrival-pattern --request-rate-mode": "`--arrival`",
    "--arrival-smoothness": "`--burstiness`",
    "--num-warmups --warmup-requests --warmup-request-count": "`--warmup`",
    "--workers-max": "`--workers`",
    "--dataset-name --dataset-path --data --input-file --public-dataset": "`--workload` or `--trace`",
    "--data-column-mapper": "`--field`",
    "--self-timed --use-trace-timestamps --fixed-schedule": "`--trace`",
    "--input-len --random-input-len --isl --synthetic-input-tokens-mean": "`--prompt-tokens`",
    "--output-len --random-output-len --sharegpt-output-len --osl --output-tokens-mean": (
        "`--max-tokens`, with `--ignore-eos` to reach it"
    ),
    "--random-range-ratio --isl-stddev --osl-stddev": "`--length-spread`, a share to either side",
    "--random-prefix-len --gsp-system-prompt-len --prompt-prefix-length": "`--prefix-tokens`",
    "--gsp-num-groups --num-prefix-prompts": "`--prefixes`",
    "--conversation-turn-mean --gsp-num-turns": "`--sessions`",
    "--image-resolution --image-width-mean --image-height-mean --image-count": "`--image-size`, `--images`",
    "--lora-modules --lora-name": "`--adapter`",
    "--extra-body --extra-request-body --extra-inputs --top-k --min-p --repetition-penalty": "`--body`",
    "--random-seed": "`--seed`",
    "--save-result --save-detailed --output-details": "nothing: every request is saved",
    "--percentile-metrics --metric-percentiles": "nothing: p50, p90, p95 and p99 are saved",
    "--streaming --disable-ignore-eos": "nothing: it is the default",
}
_OURS = {theirs: ours for names, ours in EQUIVALENTS.items() for theirs in names.split()}


def translation(args: Sequence[str], our_flags: Container[str]) -> str | None:
    """What to use for every flag that is not ours, if any is another tool's. A value may be secret."""
    names = dict.fromkeys(word.partition("=")[0] for word in args if word.startswith("--"))
    unknown = {name: _OURS.get(name.replace("_", "-")) for name in names if name not in our_flags}
    if not any(unknown.values()):
        return None
    lines = [
        f"  {name}: use {ours.replace('`', '')}." if ours else f"  {name}: there is no such flag."
        for name, ours in unknown.items()
    ]
    return "\n".join(["paircard has its own names for other load generators' flags.", *lines])
