"""Turning facts into sentences, by a table of templates."""

import string
import tomllib
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.evidence import Finding
from paircard.verdict import Interval


class Phrasebook(string.Formatter):
    """The table has a template for each code and case: a sentence, or a sentence and its remedy.

    A field is a fact, with Python's format specification. A list is joined by its specification. A fact
    that has a `case` of its own is worded by that case. `@other.case` stands for another entry.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def table(self) -> dict[str, dict[str, str | list[str]]]:
        files = sorted(self._folder.glob("*.toml"))
        return tomllib.loads("".join(file.read_text("utf-8") for file in files))

    def sentences(self, code: str, facts: Mapping[str, Any]) -> list[str]:
        entry = self.table[code].get(facts["case"]) or self.table["parts"][facts["case"]]
        if isinstance(entry, str) and entry.startswith("@"):
            code, _, case = entry[1:].partition(".")
            entry = self.table[code][case]
        words = {name: self._worded(code, fact) for name, fact in facts.items()}
        return [self.format(template, **words) for template in ([entry] if isinstance(entry, str) else entry)]

    def text(self, code: str, facts: Mapping[str, Any]) -> str:
        return self.sentences(code, facts)[0]

    def worded(self, finding: Finding) -> Finding:
        message, *remedy = self.sentences(finding.code, {"case": finding.status} | finding.facts)
        return replace(finding, message=message, remedy=remedy[0] if remedy else None)

    def _worded(self, code: str, fact: Any) -> Any:
        if isinstance(fact, Interval):
            case = "unknown" if fact.value is None else "bare" if fact.low is None else "bounded"
            return self.text("interval", {"case": case} | msgspec.structs.asdict(fact))
        if isinstance(fact, list):
            return [self._worded(code, member) for member in fact]
        return self.text(code, fact) if isinstance(fact, dict) and "case" in fact else fact

    def format_field(self, value: Any, format_spec: str) -> str:
        return (
            format_spec.join(map(str, value)) or "none"
            if isinstance(value, list) and format_spec
            else format(value, format_spec)
        )
