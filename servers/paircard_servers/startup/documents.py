"""YAML documents whose values know their place, for the readers of manifests, charts and Compose files.

A scalar stays the text that was written, so that `0.90`, `010` and `no` reach a flag unchanged.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.startup.reading import unknown

# A file of the largest size has a third of this many. Aliases can make a small one stand for billions.
_MOST_VALUES = 1_000_000
# Reading a value takes about as long as handling this many of its characters.
_CHARACTERS_A_VALUE = 32
TOO_DEEP_OR_CIRCULAR = (
    f"it is nested more than {MOST_NESTING} deep, or an alias refers to itself. Flatten it."
)
_TEMPLATE = re.compile(r"\{\{[^{}]*+\}\}")
_RENDER = "Give what it renders to, such as the output of `helm template`."
_TRUE = ("true", "yes", "on")
_FALSE = ("false", "no", "off")


class NotYaml(InputError):
    """The text may still be a script."""


class _Loader(Composer, CParser, Resolver):
    """libyaml's parser is quick. Its composer would overflow the stack on deep nesting, and this does not."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        Resolver.__init__(self)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Helm and Compose let an anchor's name be used again."""
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)


class _Loading:
    """Bounds the work of reading one file, and keeps each table once its merges are resolved."""

    def __init__(self) -> None:
        self._left = _MOST_VALUES
        self.tables: dict[yaml.Node | None, dict[str, yaml.Node]] = {}

    def spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise InputError("with its aliases written out, it has too many values. Shorten it.")


class YamlValue:
    """A table, a list or a scalar. One that is missing, null or empty is false, and reads as empty."""

    def __init__(self, node: yaml.Node | None, path: str, line: int, loading: _Loading) -> None:
        self._node = None if node is None or node.tag.endswith(":null") else node
        self._path = path
        self._loading = loading
        self.line = line

    def __bool__(self) -> bool:
        return self._node is not None and bool(self._node.value)

    def __getitem__(self, key: str) -> YamlValue:
        return self._child(self._entries().get(key), f".{key}")

    @property
    def is_given(self) -> bool:
        """Whether it is neither missing nor null, though it may be empty."""
        return self._node is not None

    @property
    def is_table(self) -> bool:
        return isinstance(self._node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self._node, yaml.SequenceNode)

    def table(self) -> dict[str, YamlValue]:
        self._loading.spend(len(self._entries()))
        return {key: self._child(node, f".{key}") for key, node in self._entries().items()}

    def members(self) -> list[YamlValue]:
        nodes = self._contents(yaml.SequenceNode, "a list") or []
        self._loading.spend(len(nodes))
        return [self._child(node, f"[{index}]") for index, node in enumerate(nodes)]

    def text(self) -> str:
        text: str = self._contents(yaml.ScalarNode, "text") or ""
        self._loading.spend(1 + len(text) // _CHARACTERS_A_VALUE)
        if "\0" in text:
            raise self.error("holds a NUL, which no program can be given. Remove it.")
        return text

    def word(self) -> str:
        return with_templates_unknown(self.text())

    def words(self) -> list[str]:
        return [member.word() for member in self.members()]

    def switch(self, default: bool) -> bool:
        text = self.text().lower()
        if text and text not in (*_TRUE, *_FALSE):
            raise self.error("is neither true nor false. Correct it.")
        return text in _TRUE if text else default

    def count(self, default: int) -> int:
        text = self.text()
        if text and not re.fullmatch(r"[0-9]{1,9}", text):
            raise self.error("is no whole number. Correct it.")
        return int(text) if text else default

    def tables_with(self, key: str) -> Iterator[YamlValue]:
        """The outermost tables at any depth that have this key."""
        waiting = [self]
        seen = set()
        while waiting:
            value = waiting.pop()
            if id(value._node) in seen:
                continue
            seen.add(id(value._node))
            if value.is_list:
                waiting += reversed(value.members())
            elif value.is_table and not value._is_template:
                table = value.table()
                if key in table:
                    yield value
                else:
                    waiting += reversed(table.values())

    def error(self, complaint: str) -> InputError:
        """The complaint goes on from the value's name. It must not quote the value, which may be secret."""
        return InputError(f"line {self.line}: {self._path or 'the document'} {complaint}")

    @property
    def _is_template(self) -> bool:
        """YAML reads `{{ name }}` as a table whose key is a table."""
        pairs = self._node.value if isinstance(self._node, yaml.MappingNode) else []
        return any(isinstance(key, yaml.MappingNode) for key, _ in pairs[:1])

    def _child(self, node: yaml.Node | None, step: str) -> YamlValue:
        line = node.start_mark.line + 1 if node else self.line
        return YamlValue(node, (self._path + step).lstrip(".")[-200:], line, self._loading)

    def _contents(self, kind: type[yaml.Node], name: str) -> Any:
        if self._is_template:
            raise self.error(f"is a template's {{{{...}}}}. {_RENDER}")
        if self._node is None or isinstance(self._node, kind):
            return self._node and self._node.value
        found = "a table" if self.is_table else "a list" if self.is_list else "text"
        remedy = "Put it in quotes." if kind is yaml.ScalarNode else "Check its indentation and its dashes."
        raise self.error(f"is {found}, and must be {name}. {remedy}")

    def _entries(self, depth: int = 0) -> dict[str, yaml.Node]:
        """A table's own keys outrank those that `<<` merges in, of which the first counts."""
        if self._node in self._loading.tables:
            return self._loading.tables[self._node]
        if depth > MOST_NESTING:
            raise InputError(TOO_DEEP_OR_CIRCULAR)
        pairs = self._contents(yaml.MappingNode, "a table") or []
        own = {}
        merged: dict[str, yaml.Node] = {}
        for key, node in pairs:
            if key.tag.endswith(":merge"):
                sources = self._child(node, ".<<")
                for source in sources.members() if sources.is_list else [sources]:
                    merged = source._entries(depth + 1) | merged
                    self._loading.spend(1 + len(merged))
            elif isinstance(key, yaml.ScalarNode):
                own[key.value.replace("\0", "")] = node
        return self._loading.tables.setdefault(self._node, merged | own)


def with_templates_unknown(text: str) -> str:
    """The text with each `{{ ... }}` that nothing has filled in as unknown. A chat template keeps its own."""
    is_chat_template = "{%" in text or "message" in text
    return text if is_chat_template else _TEMPLATE.sub(unknown("{{...}}"), text)


def yaml_documents(text: str) -> list[YamlValue]:
    """The documents that are not empty. JSON is YAML too."""
    loading = _Loading()
    try:
        nodes = list(yaml.compose_all(text, _Loader))  # type: ignore[arg-type]
    except RecursionError:
        raise NotYaml(TOO_DEEP_OR_CIRCULAR) from None
    except yaml.MarkedYAMLError as error:
        raise NotYaml(_syntax_complaint(text, error)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise NotYaml(f"line {line} is not valid YAML: it has a control character. Remove that.") from None
    documents = (YamlValue(node, "", node.start_mark.line + 1, loading) for node in nodes)
    return list(filter(None, documents))


def _syntax_complaint(text: str, error: yaml.MarkedYAMLError) -> str:
    if template := re.search(r"\{\{-? *+(?:[.$]|(?:if|range|with|end|include|toYaml)\b)", text):
        line = text.count("\n", 0, template.start()) + 1
        return f"it is not valid YAML, and line {line} has a template's {{{{...}}}}. {_RENDER}"
    # An alias that nothing defines is quoted in the problem, and may be a password that begins with a star.
    problem = re.sub(r"(?<=alias) .*", "", error.problem or "")
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # The parser may stumble only on the line after a key that a no-break space has joined to its value.
    for number, written in enumerate(text.split("\n")[max(line - 2, 0) : line], max(line - 1, 1)):
        if odd := re.search(r"^[ -]*+(\t|\xa0)|:(\xa0)", written):
            name = "a tab" if odd[1] == "\t" else "a no-break space"
            return f"line {number} is not valid YAML: it has {name} in the place of a space. Correct it."
    start = error.context_mark.line + 1 if error.context_mark else line
    within = f", in what begins on line {start}" if start != line else ""
    return f"line {line} is not valid YAML: {problem}{within}. Correct it."
