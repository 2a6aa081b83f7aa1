"""Evidence gets pasted into pull requests, so local paths and secrets are taken out as it is written."""

import os
import re
import sys
import tempfile
from pathlib import Path


def names_a_secret(name: str) -> bool:
    """Whether an environment variable of this name is likely to hold one."""
    return bool(re.search(r"(TOKEN|KEY|SECRET|PASSWORD)$", name))


def scrub_rules() -> list[tuple[str, str]]:
    """Patterns and their replacements, in order."""
    secrets = [value for name, value in os.environ.items() if names_a_secret(name) and len(value) >= 8]
    folders = [(path, "<site>") for path in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    folders += [(sys.prefix, "<python>"), (sys.base_prefix, "<python>"), (os.getcwd(), "<cwd>")]
    folders += [(str(Path.home()), "<home>"), (tempfile.gettempdir(), "<tmp>")]
    start = r"(?<![\w.>-])"
    return [
        *((re.escape(secret), "<secret>") for secret in secrets),
        (r"\bhf_[A-Za-z0-9]{30,}", "<secret>"),
        (start + r"(/[\w.@+-]+)+/(?=models--)", "<hub>/"),
        (start + r"(/[\w.@+-]+)+/(site|dist)-packages", "<site>"),
        *(
            # Processes that write at once can glue a path to a word, but /tmp alone may be part of another.
            ((start if path.count("/") == 1 else "") + re.escape(path.rstrip("/")) + r"(?![\w.-])", name)
            for path, name in sorted(folders, key=lambda folder: -len(folder[0]))
            if path.startswith("/") and path.strip("/")
        ),
    ]


def scrub(text: str) -> str:
    for pattern, replacement in scrub_rules():
        text = re.sub(pattern, replacement, text)
    return text
