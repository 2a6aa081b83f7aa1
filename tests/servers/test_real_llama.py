"""Against llama.cpp's server on the CPU. `.ci/llama` installs it and runs these.

PAIRCARD_TEST_LLAMA names a folder with bin/llama-server and target.gguf.
The model is its own draft, which keeps these quick.
"""

import contextlib
import os
from pathlib import Path

import pytest
from helpers import cli, lines, read, wait_for, write

from paircard_servers import Command, ServerProcess

pytestmark = [pytest.mark.llama, pytest.mark.timeout(600)]

PLAN = """
[target]
model = "target"
[speculation]
method = "draft_model"
model = "draft"
num_speculative_tokens = 3
[baseline]
url = "{baseline}"
[candidate]
url = "{candidate}"
[load]
concurrency = [1]
rounds = 2
max_rounds = 2
[[workload]]
name = "prose"
prompt_tokens = 24
max_tokens = 6
requests = 1
"""


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    home, logs = Path(os.environ["PAIRCARD_TEST_LLAMA"]), tmp_path_factory.mktemp("llama")
    # One thread that does not spin: more of them stall each other on a busy machine.
    plain = [str(home / "bin" / "llama-server"), "--model", str(home / "target.gguf")]
    plain += ["--alias", "target", "--ctx-size", "1024", "--parallel", "2", "--threads", "1", "--poll", "0"]
    draft = ["--model-draft", str(home / "target.gguf"), "--spec-type", "draft-simple"]
    draft += ["--spec-draft-n-max", "3", "--spec-draft-p-min", "0", "--metrics"]
    commands = {
        "baseline": plain,
        "candidate": plain + draft,
        # The model's own base is 100,000. With 10,000 it still writes sense; with this it does not.
        "broken": [*plain, "--rope-freq-base", "100"],
        # This one rounds otherwise than the baseline does.
        "sound": [*plain, "--cache-type-k", "q8_0"],
    }
    with contextlib.ExitStack() as stack:
        servers = []
        for name, argv in commands.items():
            servers.append(ServerProcess(name, Command(argv), logs / f"{name}.log"))
            stack.callback(servers[-1].stop)
        wait_for(lambda: all(server.is_ready(120) for server in servers), 150)
        yield {server.name: server.endpoint.url for server in servers}


ANSWERS_PLAN = """
[target]
model = "target"
[baseline]
url = "{baseline}"
[candidate]
url = "{candidate}"
differs = []
[criteria]
answers = "{answers}"
[sampling]
temperature = 0
[load]
concurrency = [2]
rounds = 2
max_rounds = 2
steady = false
[[workload]]
name = "own"
file = "prompts.txt"
max_tokens = 10
requests = 4
"""
TOPICS = [
    "rain", "bees", "salt", "maps", "iron", "wool", "tides", "glass", "bread", "owls", "coal", "silk", "moss",
    "kites", "clay", "frost",
]  # fmt: skip


def write_prompts(folder):
    return write(folder / "prompts.txt", "".join(f"Tell me about {topic}.\n" for topic in TOPICS))


def bench(url, out, *args):
    size = ("--prompt-tokens", 24, "--max-tokens", 6, "--concurrency", 2, "--requests", 2, "--warmup", 0)
    result = cli("bench", url, "--out", out, "--ignore-eos", *size, *args)
    assert result.exit_code == 0, result.output
    assert cli("verify", out).exit_code == 0, result.output
    return read(out / "summary.json")


@pytest.mark.parametrize(("api", "seed"), [("chat", 1), ("completions", 2)])
def test_bench(urls, tmp_path, api, seed):
    summary = bench(urls["candidate"], tmp_path / "out", "--api", api, "--seed", seed)
    (cell,) = summary["cells"]
    assert cell["succeeded"] == 2
    assert cell["output_tokens"] == 12
    assert cell["cached_prompts"] == 0
    assert summary["bench"]["engine_version"].startswith("llama.cpp b")
    for record in lines(tmp_path / "out", "records/*"):
        assert record["finish_reason"] == "length"
        assert record["draft_tokens"] > 0


def test_a_repeated_bench_is_told_of_the_prompt_cache(urls, tmp_path):
    summaries = [bench(urls["baseline"], tmp_path / name, "--seed", 3) for name in ("first", "second")]
    first, second = (summary["cells"][0]["cached_prompts"] for summary in summaries)
    assert first == 0 < second
    assert "--no-cache-prompt" in (tmp_path / "second" / "report.html").read_text()


def test_an_attached_pair_with_a_draft_model(urls, tmp_path):
    result = cli("run", write(tmp_path / "plan.toml", PLAN.format(**urls)), "--out", tmp_path / "out")
    card = read(tmp_path / "out" / "card.json")
    assert result.exit_code == {"accept": 0, "reject": 1, "inconclusive": 3}[card["verdict"]], result.output
    assert cli("verify", tmp_path / "out").exit_code == 0
    assert card["complete"]
    assert not card["simulated"]
    assert card["differences"] == []
    (cell,) = card["cells"]
    status = {finding["code"]: finding["status"] for finding in (*card["findings"], *cell["findings"])}
    for code in ("reply_format", "answers", "speculated", "baseline_plain", "errors", "stop_rules"):
        assert status[code] == "pass", code
    assert not status.keys() & {"stale_cache", "arms_differ", "other_traffic", "length_unknown"}

    timed = [r for r in lines(tmp_path / "out", "records/candidate-*") if r["phase"] == "timed"]
    drafted, accepted = (sum(r[key] for r in timed) for key in ("draft_tokens", "accepted_tokens"))
    assert accepted > 0
    assert cell["acceptance_rate"] == pytest.approx(accepted / drafted, rel=1e-3)
    assert cell["tokens_per_step"] > 1
    assert cell["acceptance_by_position"] is None
    assert cell["drafting_step_share"] is None


@pytest.mark.parametrize(
    ("candidate", "answers", "status"),
    [("broken", "same", "reject"), ("broken", "close", "reject"), ("sound", "close", "pass")],
)
def test_a_pair_reads_the_answers(urls, tmp_path, candidate, answers, status):
    write_prompts(tmp_path)
    plan = ANSWERS_PLAN.format(baseline=urls["baseline"], candidate=urls[candidate], answers=answers)
    cli("run", write(tmp_path / "plan.toml", plan), "--out", tmp_path / "out")
    card = read(tmp_path / "out" / "card.json")
    statuses = {finding["code"]: finding["status"] for finding in card["findings"]}
    assert statuses["answers_not_scored"] == "note"
    assert statuses["answers" if status == "pass" else "answers_differ"] == status


def test_the_regression_gate_reads_the_replies(urls, tmp_path):
    load = ("--workload", write_prompts(tmp_path), "--max-tokens", 10, "--concurrency", 2, "--warmup", 0)
    for name in ("baseline", "sound", "broken"):
        assert cli("bench", urls[name], "--out", tmp_path / name, *load, "--requests", 16).exit_code == 0

    def about_replies(name):
        """The speeds depend on the machine, so only what the gate says of the replies is returned."""
        out = tmp_path / f"against-{name}"
        result = cli("compare", tmp_path / "baseline", tmp_path / name, "--fail-on-regression", "--out", out)
        comparison = read(out / "compare.json")
        assert comparison["replies"][0]["agreement"]["compared"] == 16
        sentences = comparison["gate"]["regressions"] + comparison["gate"]["obstacles"]
        return result.exit_code, [sentence for sentence in sentences if "replies" in sentence]

    assert about_replies("sound")[1] == []
    exit_code, (sentence,) = about_replies("broken")
    assert exit_code == 1
    assert "garbage" in sentence
