"""Counting tokens in the client, with a tokenizer of the user's choice."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_servers import resolve

_BATCH = 256


def _whole_text_encoder(tokenizer: Any) -> Any:
    """A tokenizer.json may ask to cut or pad, which would falsify a count."""
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


class TokenCounter:
    def __init__(self, source: str) -> None:
        """`source` is a tokenizer.json, a folder with one, or a hub id."""
        # Its threads would otherwise compete with the next load, and warn when a worker is started.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        from tokenizers import Tokenizer

        path = Path(source).expanduser()
        if path.exists():
            file = path / "tokenizer.json" if path.is_dir() else path
            # The name is saved, so it is no local path.
            self.name = (file.absolute().parent if file.name == "tokenizer.json" else file).name
        else:
            file = resolve(source, None, Path()).folder / "tokenizer.json"
            self.name = source
        try:
            self._tokenizer = _whole_text_encoder(Tokenizer.from_file(str(file)))
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"'{source}' has no usable tokenizer.json ({error}). Name another.") from None

    def count(self, texts: Sequence[str]) -> list[int]:
        counts = []
        for start in range(0, len(texts), _BATCH):
            encodings = self._tokenizer.encode_batch(texts[start : start + _BATCH], add_special_tokens=False)
            counts += [len(encoding.ids) for encoding in encodings]
        return counts
