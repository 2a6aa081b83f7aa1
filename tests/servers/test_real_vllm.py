"""Against real vLLM on the CPU: `pytest -m engine`. `.ci/run` installs it and names its interpreter."""

import ipaddress
import os

import msgspec
import psutil
import pytest
from helpers import cli, lines, read, snapshot, write

from paircard.measure.harness import Harness
from paircard.verdict.differences import is_incidental
from paircard_loadgen import Endpoint
from paircard_servers.engines.vllm.asking import ask
from paircard_servers.engines.vllm.installation import find_installation
from paircard_servers.engines.vllm.setting_rules import SETTING_RULES

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1800)]

# The models are pinned to the commits of the published cards. It is greedy because this build garbles
# sampled replies under speculation.
PLAN = """
[target]
model = "HuggingFaceTB/SmolLM2-360M-Instruct"
revision = "a10cc1512eabd3dde888204e902eca88bddb4951"
[speculation]
method = "draft_model"
model = "HuggingFaceTB/SmolLM2-135M-Instruct"
revision = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
num_speculative_tokens = 3
[engine]
python = "{python}"
args = ["--max-model-len", "{context}", "--enforce-eager", "--dtype", "float32"]
env = {{ VLLM_CPU_KVCACHE_SPACE = "1", VLLM_CPU_OMP_THREADS_BIND = "nobind", OMP_NUM_THREADS = "2" }}
[sampling]
temperature = 0.0
top_k = 20
[load]
concurrency = [1, 2]
rounds = 2
max_rounds = 2
[[workload]]
name = "short"
max_tokens = 12
requests = 2
"""


def run(tmp_path, context):
    text = PLAN.format(python=os.environ["PAIRCARD_TEST_VLLM_PYTHON"], context=context)
    result = cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out")
    assert psutil.Process().children(recursive=True) == []
    assert cli("verify", tmp_path / "out").exit_code == 0
    return result, read(tmp_path / "out" / "card.json")


@pytest.fixture
def outsider(monkeypatch):
    """Before each arm's first load: what a caller without the secret gets, and where the arm listens."""
    seen = {"statuses": {}, "addresses": set(), "secrets": set(), "command_lines": []}

    def look(arm):
        anonymous = Endpoint(arm.endpoint.url)
        posts = {
            "/v1/completions": {"prompt": "Hello", "max_tokens": 1},
            "/collective_rpc": {"method": "check_health"},
            "/sleep": {},
            "/tokenize": {"prompt": "Hello"},
        }
        for route, body in posts.items():
            seen["statuses"][arm.name, route] = anonymous.post(route, body)[0]
        for route in ("/server_info", "/metrics", "/health"):
            seen["statuses"][arm.name, route] = anonymous.get(route)[0]
        for process in map(psutil.Process, arm.running.process.pids()):
            listening = (
                socket for socket in process.net_connections("tcp") if socket.status == psutil.CONN_LISTEN
            )
            seen["addresses"].update(socket.laddr.ip for socket in listening)
            seen["command_lines"].append(process.cmdline())

    def looking(harness, arm, *args, play=Harness.play):
        if (secret := arm.endpoint.headers["Authorization"].removeprefix("Bearer ")) not in seen["secrets"]:
            seen["secrets"].add(secret)
            look(arm)
        return play(harness, arm, *args)

    monkeypatch.setattr(Harness, "play", looking)
    return seen


def assert_closed_to_others(seen, out):
    assert len(seen["secrets"]) == 2
    assert {place: status for place, status in seen["statuses"].items() if status != 401} == {}
    assert [address for address in seen["addresses"] if not ipaddress.ip_address(address).is_loopback] == []
    shown = f"{seen['command_lines']} {snapshot(out)}"
    assert [secret for secret in seen["secrets"] if secret in shown] == []
    played = [entry for entry in lines(out, "evidence/journal-*.jsonl") if entry["type"] == "played"]
    assert {entry["timing"]["kernel_timestamps"] for entry in played} == {True}


def assert_sound_if_attached(card, out):
    arms = ("baseline", "candidate")
    configs = [read(out / f"evidence/{arm}/launch-01/config.json")["config"] for arm in arms]
    settings = {difference["setting"] for difference in card["differences"]} - {"engine.model_runner"}
    assert [setting for setting in settings if not is_incidental(setting, SETTING_RULES, *configs)] == []


def test_a_draft_model_pair(tmp_path, outsider):
    result, card = run(tmp_path, 512)
    assert card["complete"], result.output
    assert_closed_to_others(outsider, tmp_path / "out")
    assert_sound_if_attached(card, tmp_path / "out")
    assert result.exit_code == {"accept": 0, "reject": 1, "inconclusive": 3}[card["verdict"]], result.output
    assert card["complete"]
    assert not card["simulated"]
    assert card["draft"]["revision"][:7] == "12fd25f"
    assert {"vocab", "config", "reply_format", "answers"} <= {
        f["code"] for f in card["findings"] if f["status"] == "pass"
    }
    for cell in card["cells"]:
        passed = {finding["code"] for finding in cell["findings"] if finding["status"] == "pass"}
        assert {"speculated", "baseline_plain", "errors", "length", "stop_rules", "prefix_cache"} <= passed
        assert 0 < cell["acceptance_rate"] <= 1
        assert len(cell["acceptance_by_position"]) == 3
        assert all(0 <= kind["acceptance_rate"] <= 1 for kind in cell["kinds"])
    assert any(f["facts"].get("case") == "asked" for f in card["findings"] if f["code"] == "schema")
    assert card["resources"]["candidate"]["kv_tokens"] < card["resources"]["baseline"]["kv_tokens"]
    drift = card["drift"]
    assert drift["mode"] == "same"
    assert drift["answers"] == 8
    assert drift["left_out"] == {}
    assert drift["candidate"] < drift["margin"]


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        (
            '"--enforce-eager"',
            '"--enforce-eagre", "--seed", "x"',
            2,
            ["nearest is --enforce-eager", "--seed"],
        ),
        (
            "num_speculative_tokens = 3",
            "num_speculative_tokens = 3\nmax_model_len = 4096",
            1,
            ["refuses this"],
        ),
        (
            "num_speculative_tokens = 3",
            "num_speculative_tokens = 3\nenforce_eagre = true",
            2,
            ["enforce_eager"],
        ),
    ],
)
def test_check_asks_the_engine(tmp_path, old, new, code, words):
    text = PLAN.format(python=os.environ["PAIRCARD_TEST_VLLM_PYTHON"], context=512).replace(old, new)
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert result.exit_code == code, result.output
    assert [word for word in words if word not in result.output] == [], result.output


def test_the_traits_of_this_build():
    profile, _ = ask(find_installation(os.environ["PAIRCARD_TEST_VLLM_PYTHON"]), env={}, plan=None)
    traits = {name for name, holds in msgspec.structs.asdict(profile.traits).items() if holds}
    assert traits == {"stretches_heads", "reads_method_from_name", "refuses_min_p", "has_two_runners"}
    assert "qwen3_next" in profile.mtp_families
    assert "qwen3" not in profile.mtp_families


def test_a_bad_configuration_gives_the_engines_words(tmp_path):
    result, card = run(tmp_path, 999_999)
    assert result.exit_code == 4
    assert card["reasons"][0]["code"] == "not_started"
    assert "bad configuration" in result.stderr
    assert "max_model_len" in result.stderr
