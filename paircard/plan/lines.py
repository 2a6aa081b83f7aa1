"""Where the keys and the comments of a plan stand in its text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node

# The names that lead to a value, with an index after the name of each list.
_KeyPath = tuple[str | int, ...]


def line_of(text: str, key: Sequence[str]) -> int | None:
    """The line on which a key stands in valid TOML, if it stands there exactly once.

    In a list of tables, a key with no index stands for that key in each table.
    """
    document = _parse(text)
    if document.has_error:
        return None
    lines = []
    for path, name in _mentions_in_document(document):
        with_indices = [str(part) for part in path]
        without_indices = [part for part in path if isinstance(part, str)]
        if list(key) in (with_indices, without_indices):
            lines.append(name.start_point[0] + 1)
    return lines[0] if len(lines) == 1 else None


def comments_of(text: str) -> str:
    """The comments of valid TOML without their `#`, each on its own line. All other lines are empty."""
    document = _parse(text)
    if document.has_error:  # So that no comment is missed, every `#` is taken to begin one.
        return "\n".join(line.partition("#")[2] for line in text.split("\n"))
    lines = [""] * (text.count("\n") + 1)
    waiting = [document]
    while waiting:
        node = waiting.pop()
        if node.type == "comment":
            lines[node.start_point[0]] = _text_of(node).removeprefix("#")
        waiting += node.named_children
    return "\n".join(lines)


def _parse(text: str) -> Node:
    """The grammar is that of TOML 1.0, so the tree has an error where the text uses what 1.1 added."""
    import tree_sitter_toml
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_toml.language())).parse(text.encode()).root_node


def _text_of(node: Node) -> str:
    return (node.text or b"").decode()


def _names(key: Node) -> list[Node]:
    """The parts of a key that may be dotted."""
    if key.type != "dotted_key":
        return [key]
    return [name for part in key.named_children for name in _names(part)]


def _unquoted(name: Node) -> str:
    return _text_of(name)[1:-1] if name.type == "quoted_key" else _text_of(name)


def _mentions_in_document(document: Node) -> Iterator[tuple[_KeyPath, Node]]:
    """Each name in a header or a key, with its whole path."""
    # How many tables each list, such as [[workload]], has so far.
    table_counts: Counter[_KeyPath] = Counter()
    yield from _mentions_in_value(document, ())
    for table in document.named_children:
        if table.type not in ("table", "table_array_element"):
            continue
        path: _KeyPath = ()
        for name in _names(table.named_children[0]):
            if table_counts[path]:
                path += (table_counts[path] - 1,)
            path += (_unquoted(name),)
            yield path, name
        if table.type == "table_array_element":
            table_counts[path] += 1
            path += (table_counts[path] - 1,)
        yield from _mentions_in_value(table, path)


def _mentions_in_value(value: Node, path: _KeyPath) -> Iterator[tuple[_KeyPath, Node]]:
    members = [child for child in value.named_children if child.type != "comment"]
    for index, member in enumerate(members):
        if value.type == "array":
            yield from _mentions_in_value(member, (*path, index))
        elif member.type == "pair":
            key, inner_value = member.named_children[:2]
            inner_path = path
            for name in _names(key):
                inner_path += (_unquoted(name),)
                yield inner_path, name
            yield from _mentions_in_value(inner_value, inner_path)
