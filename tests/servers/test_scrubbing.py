"""Secrets come from the shell, reach the server, and reach no file."""

import json
import sys

import pytest

from paircard_loadgen import InputError, MeasureError
from paircard_servers import Command, ServerProcess, scrub, scrub_arguments
from paircard_servers.engines.vllm.config import parse_config
from paircard_servers.scrubbing import scrub_reply
from paircard_servers.variables import fill_variables


@pytest.mark.parametrize(
    ("name", "value", "echo"),
    [
        ("STORE_PASSWORD", "marker-word", "marker-word"),
        ("store_token", "mark3r", "mark3r"),
        ("STORE_URL", "redis://:marker%2Fword@host", "marker/word"),
        ("STORE_URL", "https://host/?api_key=marker-word", "marker-word"),
        ("STORE_CONFIG", '{"password": "marker-word"}', "marker-word"),
        ("STORE_SECRET", 'marker"word', 'marker\\"word'),
    ],
)
def test_the_secret_of_a_variable_is_removed_wherever_it_is_echoed(monkeypatch, name, value, echo):
    monkeypatch.setenv(name, value)
    assert scrub(f"refused {echo} twice") == "refused <secret> twice"


def test_a_placeholder_in_a_variable_spoils_no_text(monkeypatch):
    monkeypatch.setenv("STORE_KEY", "test")
    assert scrub("the latest test") == "the latest test"


@pytest.mark.parametrize("variable", ["PYTHONPATH", "HOME"])
def test_the_working_folder_keeps_its_label_when_it_is_another_too(tmp_path, monkeypatch, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, str(tmp_path))
    assert scrub(f"{tmp_path}/model") == "<cwd>/model"


def test_saved_arguments_lose_their_secrets():
    args = ["--a.password", "marker", "--b", '{"url": "redis://:marker@c"}']
    assert scrub_arguments(args) == ["--a.password", "<secret>", "--b", '{"url": "redis://:<secret>@c"}']


def test_a_saved_configuration_loses_its_secrets():
    shown = {"peers": ["redis://:marker@a"], "seed": {"token": "marker"}}
    config = parse_config({"vllm_config": {"speculative_config": shown}})
    assert config == {"speculative.peers": ["redis://:<secret>@a"], "speculative.seed.token": "<secret>"}


def test_a_reply_keeps_what_a_model_wrote():
    assert scrub_reply('{"content": "key=", "token": "The"}') == '{"content": "key=", "token": "The"}'


def test_a_variable_is_escaped_only_within_a_string_of_json(monkeypatch):
    monkeypatch.setenv("WORD", 'a"b\\')
    monkeypatch.setenv("DIGITS", "12")
    plain, table = fill_variables(["${WORD}", '{"password": "${WORD}", "key": ${DIGITS}}'])
    assert plain == 'a"b\\'
    assert json.loads(table) == {"password": 'a"b\\', "key": 12}


def test_a_variable_without_a_value_is_named():
    with pytest.raises(InputError, match=r"needs \$\{NOT_EXPORTED\}"):
        fill_variables(["${NOT_EXPORTED}"])


def test_a_server_gets_the_value_and_its_log_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "marker-word")
    program = "import sys; print(sys.argv[1].upper(), sys.argv[1], dict(password='other'))"
    server = ServerProcess("any", Command([sys.executable, "-c", program, "${WORD}"]), tmp_path / "log")
    with pytest.raises(MeasureError):
        server.check_alive("ended", patience_s=60)
    server.stop()
    assert server.log() == "MARKER-WORD <secret> {'password': '<secret>'}\n"
