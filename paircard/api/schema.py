"""The JSON Schema of a result's card and summary, made from their types."""

from typing import Any

import msgspec


def json_schema(file: str) -> dict[str, Any]:
    """`file` is "card" or "summary". A later release may add keys, so the schema allows further ones."""
    from paircard.evidence import FORMAT
    from paircard.figures import Summary
    from paircard.verdict import Card

    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"{file}.json",
        "properties": {"format": {"const": FORMAT}},
        "required": ["format"],
        **msgspec.json.schema({"card": Card, "summary": Summary}[file]),
    }
