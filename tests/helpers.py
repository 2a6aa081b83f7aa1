import json
import re
import time
from pathlib import Path

from click.testing import CliRunner

from paircard.cli import main

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
CAPTURES = DATA / "captures"
FAKE_ENGINE = Path(__file__).parent / "fake_engine"
FAKE_SGLANG = Path(__file__).parent / "fake_sglang"

PAIR = """
[target]
model = "target"
[speculation]
method = "draft_model"
model = "draft"
num_speculative_tokens = 3
"""
SMALL_LOAD = """
[[workload]]
name = "short"
max_tokens = 13
requests = 2
[load]
concurrency = [1, 2]
"""


def cli(*args):
    """Runs a command in this process. A traceback fails the test."""
    result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def write(path, text):
    path.write_text(text)
    return path


def read(path):
    return json.loads(path.read_text())


def page(name):
    """The text of a file of the repository."""
    return (ROOT / name).read_text()


def blocks(text, language="sh"):
    """The code blocks of a page."""
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def lines(folder, pattern):
    return [
        json.loads(line)
        for path in sorted(folder.glob(pattern))
        for line in path.read_text().split("\n")[:-1]
    ]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def checkpoint(folder, tokens=("a", "b", "c"), added=("<eos>",), **config):
    """A model folder without weights; `tokens=None` leaves out the tokenizer."""
    folder.mkdir(exist_ok=True)
    usual = {
        "architectures": ["LlamaForCausalLM"],
        "num_hidden_layers": 8,
        "hidden_size": 64,
        "vocab_size": 4,
    }
    write(folder / "config.json", json.dumps(usual | {"max_position_embeddings": 4096} | config))
    (folder / "tokenizer.json").unlink(missing_ok=True)
    if tokens:
        extra = [{"id": len(tokens) + at, "content": text, "special": True} for at, text in enumerate(added)]
        vocab = {token: at for at, token in enumerate(tokens)}
        write(folder / "tokenizer.json", json.dumps({"model": {"vocab": vocab}, "added_tokens": extra}))
    return folder


def word_tokenizer(folder):
    """A working tokenizer.json in which each word is one token."""
    folder.mkdir(exist_ok=True)
    model = {"type": "WordLevel", "vocab": {"a": 0, "b": 1, "c": 2, "?": 3}, "unk_token": "?"}
    parts = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    write(folder / "tokenizer.json", json.dumps(parts))
    return folder


def event(content=None, finish=None, tokens=None, **delta):
    choice = {"delta": delta | ({} if content is None else {"content": content}), "finish_reason": finish}
    usage = {} if tokens is None else {"usage": {"prompt_tokens": 100, "completion_tokens": tokens}}
    return b"data: %b\n\n" % json.dumps({"choices": [choice], **usage}, ensure_ascii=False).encode()


DONE = b"data: [DONE]\n\n"
GOOD_STREAM = event("a", tokens=1) + event("b", "length", tokens=2) + DONE


def http(body, status=200):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)


def blocking_codes(card):
    return {reason["code"] for reason in card["reasons"] if reason["status"] == card["verdict"]}
