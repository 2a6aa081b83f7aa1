"""Files of the hub's data sets, from a local server that speaks its protocol for single files."""

import hashlib
import json
import re
import shlex
from urllib.parse import unquote

import pytest
from helpers import PAIR, cli, lines, read, write
from huggingface_hub import constants, file_download, utils
from runs import attach

from paircard_loadgen import InputError
from paircard_workloads import local_path, pinned

ADDRESS = "hf://datasets/acme/chats/data/rows.jsonl"
FIRST = "1" * 40
SECOND = "2" * 40


def at(revision):
    return ADDRESS.replace("chats", f"chats@{revision}")


def rows(word):
    return "".join(json.dumps({"prompt": f"{word} {number}"}) + "\n" for number in range(40)).encode()


@pytest.fixture
def branches(raw_server, tmp_path, monkeypatch):
    """Serves a data set with two commits. A test may move its branches."""
    contents = {FIRST: rows("first"), SECOND: rows("second")}
    branches = {"main": FIRST, "refs/convert/parquet": SECOND}

    def script(head, body, socket):
        method, path = head.split()[:2]
        match = re.fullmatch(r"/datasets/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        repository, revision, file = map(unquote, match.groups()) if match else ("", "", "")
        commit = branches.get(revision, revision)
        content = contents.get(commit, b"")
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'}
        if repository != "acme/chats":
            headers = {"X-Error-Code": "GatedRepo" if repository == "acme/gated" else "RepoNotFound"}
        elif commit not in contents:
            headers = {"X-Error-Code": "RevisionNotFound"}
        elif file == "vast.jsonl":
            headers["X-Linked-Size"] = 2**40
        elif file != "data/rows.jsonl":
            headers["X-Error-Code"] = "EntryNotFound"
        status = 404 if "X-Error-Code" in headers else 200
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reply = f"HTTP/1.1 {status} X\r\n{fields}Content-Length: {len(content)}\r\n\r\n".encode()
        socket.sendall(reply + (content if method == "GET" else b""))
        return True

    url = raw_server(script)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # Before 1.0, the second has a copy of its own.
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    # Before 1.0, a session stays as online or offline as it was when it was made.
    reset_sessions = getattr(utils, "reset_sessions", lambda: None)
    reset_sessions()
    yield branches
    reset_sessions()


def first_words(folder):
    return {request["prompt"].split()[0] for request in lines(folder, "requests.jsonl")}


@pytest.mark.parametrize(
    ("address", "commit"),
    [(ADDRESS, FIRST), (at(SECOND), SECOND), (at("refs/convert/parquet"), SECOND), (at("~parquet"), SECOND)],
)
def test_a_file_is_pinned_to_its_commit(branches, address, commit):
    assert pinned(address, [], is_streamed=False) == at(commit)


def test_the_cache_serves_when_the_hub_cannot_be_asked(branches, monkeypatch, tmp_path):
    pinned(ADDRESS, [], is_streamed=False)
    branches["main"] = SECOND
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert local_path(at(FIRST), tmp_path).read_bytes() == rows("first")


@pytest.mark.parametrize(
    ("address", "told"),
    [
        (ADDRESS.replace("chats", "other"), "no such data set"),
        (ADDRESS.replace("chats", "gated"), "is gated"),
        (at("old"), "no such revision"),
        (ADDRESS.replace("rows", "row"), "no such file"),
        ("hf://datasets/acme/chats/vast.jsonl", "more than 2,147,483,648 bytes"),
        ("hf://datasets/acme/chats", "does not name one file"),
        ("hf://datasets/acme/chats/data/*.jsonl", "does not name one file"),
        ("hf://acme/chats/rows.jsonl", "does not name one file"),
    ],
)
def test_a_refusal_names_the_address_and_the_cause(branches, address, told):
    with pytest.raises(InputError, match=f"^{re.escape(address)}.*{told}"):
        pinned(address, [], is_streamed=False)


def test_a_bench_s_command_repeats_it_at_its_commit(branches, tmp_path, simulate, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ("--workload", ADDRESS, "--concurrency", 1, "--requests", 2, "--max-tokens", 2)
    assert cli("bench", simulate(), "--out", "out", *flags).exit_code == 0
    branches["main"] = SECOND
    page = (tmp_path / "out" / "report.html").read_text()
    assert cli(*shlex.split(page[page.rindex("paircard bench ") :].partition("<")[0])[1:]).exit_code == 0
    assert first_words(tmp_path / "NEW") == {"first"}


def test_a_pair_is_resumed_and_repeated_at_its_commit(branches, tmp_path, simulate, nominal_time):
    load = f'[[workload]]\nfile = "{ADDRESS}"\nmax_tokens = 4\nrequests = 2\n[load]\nconcurrency = [1]\n'
    text = f"{PAIR}{load}rounds = 2\nmax_rounds = 2\n{attach(simulate(), simulate(draft_tokens=3))}"
    plan = write(tmp_path / "plan.toml", text)
    out = tmp_path / "out"
    cli("run", plan, "--out", out)
    assert read(out / "run.json")["study"]["traffic"]["workload"][0]["file"] == at(FIRST)
    branches["main"] = SECOND
    assert cli("run", plan, "--out", out, "--resume").exit_code != 2
    cli("run", out / "plan.toml", "--out", tmp_path / "repeated")
    assert first_words(tmp_path / "repeated") == {"first"}
    assert pinned(ADDRESS, [], is_streamed=False) == at(SECOND)
