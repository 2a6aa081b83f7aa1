"""A shell script as commands and blocks, from the syntax tree that tree-sitter's grammar of Bash gives."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from paircard_loadgen import InputError
from paircard_servers.startup.reading import TOO_DEEP, UNKNOWN, unknown

if TYPE_CHECKING:
    from tree_sitter import Node

# After an error, the parser's memory grows with a pipeline's length times that of the text that follows it.
# This many pipes keep it to about 500 MB at worst. Long real scripts have about 60.
_MOST_PIPES = 250
# The parser is given the text in chunks, so that it can be stopped when it goes over the same ones too often.
_CHUNK_BYTES = 256
_REPEATS_ALLOWED = 64
# A second parse separates the lines that the first has joined, and it seldom joins others.
_MOST_PARSES = 4
_TOO_TANGLED = "it is too tangled to be read as a shell script. Give only the command."
# A command that was copied from a page may still have a placeholder such as <your model>.
_PLACEHOLDER = re.compile(r"(?<!<)<[A-Za-z][\w ./:-]*+(?<! )(?<! \d)>")
# What the parser is not shown. A dot makes it part of a word, and a space takes it away.
_MASKS = (
    (UNKNOWN.pattern, "."),
    (_PLACEHOLDER.pattern, "."),
    (r"[^\S\n]", " "),  # White space of any kind.
    (r"[^ -~\n]", "."),  # Any other character that is not printable ASCII.
    (r"(?m)^ *+\$(?= )", " "),  # A prompt before a command.
    (r"`#[^`\n]*+`", " "),  # A comment in backticks between a command's flags.
    (r"<(?=>)", " "),  # The grammar lacks the redirection `<>`.
    (r"-(?=[\s\\]++\d++[<>])", "."),  # The grammar drops a lone dash before `2>`.
)
_SIMPLE_COMMANDS = ("command", "declaration_command", "unset_command", "variable_assignments")
# The nodes within a word whose value only running the script would tell, and how messages show them.
_COMPUTED = {
    "command_substitution": "$(...)",
    "arithmetic_expansion": "$(...)",
    "process_substitution": "<(...)",
    "array": "a list",
}
# $NAME or ${NAME}, perhaps with a default or a complaint: ${NAME:-2}, ${NAME:=2}, ${NAME:?unset}.
_VARIABLE = re.compile(r"\$(?P<bare>\w+)\Z|\$\{(?P<braced>\w+)(?:\}|(?P<operator>:?[-=?]))")


class Text(NamedTuple):
    """A part of a word that stands for itself. Unless it is quoted, white space in it separates words."""

    text: str
    quoted: bool


class Variable(NamedTuple):
    """A part of a word such as `${NAME:-default}`. The operator is empty in `$NAME`."""

    name: str
    operator: str
    default: Word
    quoted: bool


Word = list[Text | Variable]


class SimpleCommand(NamedTuple):
    """A command's words, with the assignments before them and without its redirections."""

    line: int
    words: list[Word]


class Block(NamedTuple):
    """Statements that may not run, or whose variables may not outlast them."""

    kind: Literal["branch", "after &&", "loop", "subshell", "function"]
    body: list[Statement]
    function_name: str = ""


Statement = SimpleCommand | Block


def parse_script(script: str) -> list[Statement]:
    try:
        return _Script(script + "\n\n").statements()
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def unquoted_start(word: Word) -> str:
    """The plain text with which the word begins, up to its first quote, backslash or variable."""
    first = word[0] if word else None
    return first.text if isinstance(first, Text) and not first.quoted else ""


def _masked(script: str) -> str:
    """What the parser is shown: ASCII text of the same length, without the forms that its grammar misreads.

    Words are cut from the script itself, so no mask reaches a value.
    """

    def escape(match: re.Match[str]) -> str:
        if match["padding"]:  # A command that was copied from a page may have spaces after its backslashes.
            return match["padding"] + "\\"
        return ".." if match[0] == "\\ " else match[0]

    masked = script
    for pattern, filler in _MASKS:
        masked = _overwritten(masked, pattern, filler)
    return re.sub(r"\\(?P<padding> ++)(?=\n)|\\.", escape, masked)


def _overwritten(text: str, pattern: str, filler: str) -> str:
    return re.sub(pattern, lambda match: filler * len(match[0]), text)


def _syntax_tree(source: bytes) -> Node:
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    if source.replace(b"||", b"").count(b"|") > _MOST_PIPES:
        raise InputError(f"it has more than {_MOST_PIPES} pipes. Give only the command.")
    reads_left = _REPEATS_ALLOWED * (len(source) // _CHUNK_BYTES + 10)

    def read_chunk(offset: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        return source[offset : offset + _CHUNK_BYTES] if reads_left > 0 else b""

    tree = Parser(Language(tree_sitter_bash.language())).parse(read_chunk)
    if reads_left <= 0:
        raise InputError(_TOO_TANGLED)
    return tree.root_node


def _first_error(root: Node) -> Node | None:
    """An error within `${...}` or `$(...)` does not count, because it only makes that value unknown."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.is_missing:  # The parent is what the missing token should have closed.
            return node.parent
        if node.is_error:
            # The node may begin with whole statements. The first loose token is the one at fault.
            tokens = (child for child in node.children if not child.is_named and child.type not in (";", "&"))
            return next(tokens, node)
        is_closed_value = node.type in ("expansion", *_COMPUTED) and not node.children[-1].is_missing
        # Over several lines, the parser may have taken whole statements into the value.
        is_on_one_line = node.start_point[0] == node.end_point[0]
        if not (is_closed_value and is_on_one_line):
            waiting += (child for child in reversed(node.children) if child.has_error)
    return None


def _without_redirections(nodes: Sequence[Node]) -> Iterator[Node]:
    """The parser puts the words that follow a redirection, as in `2>&1 --flag`, inside it."""
    for node in nodes:
        if node.type == "file_redirect":
            targets = node.children_by_field_name("destination")
            closes_a_file = any(child.type in (">&-", "<&-") for child in node.children)
            if not closes_a_file:
                targets = _after_first_word(targets)
            yield from targets
        elif node.type == "heredoc_redirect":
            yield from node.children_by_field_name("argument")
            yield from _without_redirections(node.children_by_field_name("redirect"))
        elif node.type not in ("herestring_redirect", "comment"):
            yield node


def _after_first_word(nodes: list[Node]) -> list[Node]:
    for index in range(1, len(nodes)):
        if nodes[index].start_byte > nodes[index - 1].end_byte:
            return nodes[index:]
    return []


class _Script:
    """Turns the nodes of one script's syntax tree into statements and words."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._masked = _masked(text)
        self._line_ends = [line_end.start() for line_end in re.finditer("\n", text)]
        # The offsets at which a command ends, though the parser has joined the next line to it.
        self._missed_ends: list[int] = []

    def statements(self) -> list[Statement]:
        """Where the parser joins two lines, as after `A=1 B=2`, it is asked again with a `;` between."""
        source = bytearray(self._masked, "ascii")
        for _ in range(_MOST_PARSES):
            root = _syntax_tree(bytes(source))
            if error := _first_error(root):
                raise InputError(
                    f"line {self._line(error)} cannot be read as a shell script: it may have a quote or "
                    "a block that nothing closes. Correct it, or give only the command."
                )
            statements = self._statements(root)
            if not self._missed_ends:
                return statements
            while self._missed_ends:
                source[self._missed_ends.pop()] = ord(";")
        raise InputError(_TOO_TANGLED)

    def _statements(self, node: Node, redirections: Sequence[Node] = ()) -> list[Statement]:
        """`redirections` follow the node, and belong to its last command."""
        children = node.named_children
        match node.type:
            case kind if kind in _SIMPLE_COMMANDS:
                return [self._command([*node.children, *redirections])]
            case "variable_assignment":
                return [self._command([node, *redirections])]
            case "redirected_statement":
                # In `cat <<END || exit`, the parser puts the command after the operator in the redirection.
                operands = [right for part in children[1:] for right in part.children_by_field_name("right")]
                statements = self._statements(children[0], [*children[1:], *redirections])
                return [*statements, Block("branch", self._each(operands))] if operands else statements
            case "negated_command":
                return self._statements(children[0], redirections)
            case "list":
                return self._and_or_list(node, redirections)
            case "pipeline":
                stages = [*map(self._statements, children[:-1]), self._statements(children[-1], redirections)]
                return [Block("subshell", stage) for stage in stages]
            case "compound_statement" if node.children[0].type == "((":
                return [self._builtin("let", node)]
            case "program" | "compound_statement" | "do_group" | "case_statement":
                return self._each(children)
            case "if_statement":
                clauses = [child for child in children if child.type in ("elif_clause", "else_clause")]
                first_branch = children[: children.index(clauses[0])] if clauses else children
                return [Block("branch", self._each(first_branch)), *self._each(clauses)]
            case "elif_clause" | "else_clause" | "case_item":
                return [Block("branch", self._each(children))]
            case "while_statement":
                return [Block("loop", self._each(children))]
            case "for_statement":
                return [Block("loop", [self._builtin("read", children[0]), *self._each(children[1:])])]
            case "c_style_for_statement":
                header = [self._builtin("let", child) for child in children[:-1]]
                return [Block("loop", [*header, *self._statements(children[-1])])]
            case "subshell":
                return [Block("subshell", self._each(children))]
            case "function_definition":
                return [Block("function", self._each(children[1:]), self._written(children[0]))]
        return []

    def _each(self, nodes: Sequence[Node]) -> list[Statement]:
        return [statement for node in nodes for statement in self._statements(node)]

    def _and_or_list(self, node: Node, redirections: Sequence[Node]) -> list[Statement]:
        """A run of `&&` is one block, because each of its commands runs only after all those before it."""
        statements = self._statements(node.children[0])
        last_operand = self._statements(node.children[-1], redirections)
        previous = statements[-1] if statements else None
        if not any(child.type == "&&" for child in node.children):
            statements.append(Block("branch", last_operand))
        elif isinstance(previous, Block) and previous.kind == "after &&":
            previous.body.extend(last_operand)
        else:
            statements.append(Block("after &&", last_operand))
        return statements

    def _builtin(self, name: str, argument: Node) -> SimpleCommand:
        """The command that sets the same variables as a piece of syntax does."""
        words: list[Word] = [[Text(name, quoted=True)], [Text(self._written(argument), quoted=True)]]
        return SimpleCommand(self._line(argument), words)

    def _written(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def _line(self, node: Node) -> int:
        return bisect.bisect_left(self._line_ends, node.start_byte) + 1

    def _command(self, nodes: Sequence[Node]) -> SimpleCommand:
        """The parser may cut a word in two, so the text between its nodes decides where a word ends."""
        words: list[list[Node]] = []
        for node in _without_redirections(nodes):
            previous_end = words[-1][-1].end_byte if words else node.start_byte
            gap = self._masked[previous_end : node.start_byte].replace("\\\n", "")
            if "\n" in gap:
                self._missed_ends.append(previous_end)
            if gap or not words:
                words.append([])
            words[-1].append(node)
        return SimpleCommand(self._line(nodes[0]), [self._word(word) for word in words])

    def _word(self, nodes: Sequence[Node]) -> Word:
        return list(self._parts(nodes, nodes[0].start_byte, nodes[-1].end_byte, quoted=False))

    def _parts(self, nodes: Sequence[Node], start: int, end: int, quoted: bool) -> Iterator[Text | Variable]:
        """The parts of the text from `start` to `end`, in which these nodes lie."""
        for node in _quotes_and_expansions(nodes, quoted):
            # Within quotes, the parser counts the white space before a `$` as part of its node.
            written = self._written(node).lstrip()
            node_start = node.end_byte - len(written)
            yield from _literal(self._text[start:node_start], quoted)
            start = node.end_byte
            if node.type == "string":
                yield Text("", quoted=True)
                yield from self._parts(node.children, node_start + 1, node.end_byte - 1, quoted=True)
            elif node.type == "raw_string":
                yield Text(written[1:-1], quoted=True)
            elif node.type == "ansi_c_string":
                yield Text(unknown("$'...'") if "\\" in written else written[2:-1], quoted=True)
            elif node.type in _COMPUTED:
                yield Text(unknown(_COMPUTED[node.type]), quoted=True)
            else:
                yield self._variable(node, written, quoted)
        yield from _literal(self._text[start:end], quoted)

    def _variable(self, node: Node, written: str, quoted: bool) -> Text | Variable:
        variable = _VARIABLE.match(written)
        if not variable or node.has_error:
            # The rest of it may be a secret, so messages show only its beginning.
            beginning = re.match(r"\$\{\w+(\[@\]\})?|\$[@*#?$!]", written)
            return Text(unknown(beginning[0] if beginning else "${...}"), quoted=True)
        default: Word = []
        if variable["operator"]:
            default_start = node.end_byte - len(written) + variable.end()
            default += self._parts(node.children, default_start, node.end_byte - 1, quoted)
        return Variable(variable["bare"] or variable["braced"], variable["operator"] or "", default, quoted)


def _quotes_and_expansions(nodes: Sequence[Node], quoted: bool) -> Iterator[Node]:
    """The outermost nodes that do not stand for their own text. In double quotes, single ones do."""
    for node in nodes:
        is_expansion = node.type in ("expansion", "simple_expansion", *_COMPUTED)
        is_single_quoted = node.type in ("raw_string", "ansi_c_string") and not quoted
        if is_expansion or is_single_quoted or node.type == "string":
            yield node
        else:
            yield from _quotes_and_expansions(node.children, quoted)


def _literal(written: str, quoted: bool) -> Iterator[Text]:
    """Text with its backslashes applied."""
    escape = r'\\(["\\$`\n])' if quoted else r"(?s)\\(.)"
    for index, piece in enumerate(re.split(escape, written)):
        is_escaped = index % 2 == 1
        if is_escaped:
            if piece != "\n":
                yield Text(piece, quoted=True)
        elif re.search(r'\$[\w{(]|[`"]', UNKNOWN.sub("", piece)):  # The parser took these for plain text.
            yield Text(unknown("${...}"), quoted=True)
        elif piece:
            yield Text(piece if quoted else _PLACEHOLDER.sub(unknown("a <placeholder>"), piece), quoted)
