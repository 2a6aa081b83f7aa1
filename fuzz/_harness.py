"""Running a fuzz target on a fresh corpus. A file among the arguments is replayed instead."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import atheris  # type: ignore[import-untyped]

ROOT = Path(__file__).parents[1]
CAPTURES = ROOT / "tests" / "data" / "captures"


def fuzz(check: Callable[[bytes], None], seeds: Iterable[bytes], words: Iterable[str] = ()) -> None:
    """`words` are those that the code looks up by hash or in C, which gives the fuzzer no trail."""
    if sys.argv[1:2] == ["--seeded"]:
        atheris.Setup([sys.argv[0], *sys.argv[2:]], check)
        atheris.Fuzz()
    # libFuzzer ends its process without unwinding, so a parent has to remove the folder.
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        for at, seed in enumerate(seeds):
            (corpus / str(at)).write_bytes(seed)
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
        (listed := Path(scratch, "words")).write_text("".join(f'"{word}"\n' for word in escaped))
        arguments = sys.argv[1:]
        if not any(Path(argument).is_file() for argument in arguments):
            arguments = [f"-dict={listed}", "-timeout=20", *arguments, str(corpus)]
        sys.exit(subprocess.call([sys.executable, sys.argv[0], "--seeded", *arguments]))
