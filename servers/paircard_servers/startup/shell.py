"""The commands of a shell script, with their variables filled in. Nothing is run."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.startup.reading import (
    TOO_DEEP,
    DeploymentReader,
    StartCommand,
    first_unknown,
    unless_secret,
)
from paircard_servers.startup.shell_parser import (
    Block,
    SimpleCommand,
    Statement,
    Word,
    parse_script,
    unquoted_start,
)
from paircard_servers.startup.shell_variables import ShellVariables

ASSIGNMENT = re.compile(r"(?P<name>[A-Za-z_]\w*+)\+?=(?P<value>.*)", re.DOTALL)
# ENV is a Dockerfile's.
_DECLARING = ("export", "ENV", "declare", "typeset", "local", "readonly")
# These files only choose the Python interpreter.
_ACTIVATION_SCRIPTS = ("activate", "conda.sh")
# The variables that say which environment of Python is active.
VIRTUAL_ENV = "VIRTUAL_ENV"
CONDA_ENV = "CONDA_DEFAULT_ENV"
# A name that arithmetic sets, as in `N *= 2`, `N++` or `--N`.
_SET_BY_ARITHMETIC = re.compile(r"\b\w++(?=\s*+(?:[-+*/%]?=(?!=)|\+\+|--))|(?<=\+\+|--)\w+")
# Following a statement takes about as long as handling this many characters.
_WORK_OF_A_STATEMENT = 20


def shell_commands(
    script: str, reader: DeploymentReader, exported: Mapping[str, str] | None = None, place: str = ""
) -> Iterator[StartCommand]:
    """Every command in this shell text, in order, also those in branches, functions and sourced files.

    `exported` is the environment of the shell. A value that the text does not settle is marked as `unknown`,
    and the text itself may hold such marks. If the text is part of a deployment, `place` names it in errors.
    """
    return _Shell(reader, exported or {}).follow_script(script, place)


class _Shell:
    """Follows a script's statements from top to bottom, without knowing which of its branches run."""

    def __init__(self, reader: DeploymentReader, exported: Mapping[str, str]) -> None:
        self._reader = reader
        self._variables = ShellVariables(reader, exported)
        self._folder = ""
        self._depth = 0
        # For each function, the variables that a call of it may change.
        self._set_by_function: dict[str, set[str]] = {}
        self._local_names: set[str] = set()

    def follow_script(self, script: str, place: str) -> Iterator[StartCommand]:
        self._reader.count_work(len(script))
        try:
            statements = parse_script(script)
        except InputError as error:
            raise InputError(f"in {place}, {error}" if place else str(error)) from None
        return self._follow(statements)

    def _follow(self, statements: Sequence[Statement]) -> Iterator[StartCommand]:
        self._depth += 1
        if self._depth > MOST_NESTING + 1:
            raise InputError(TOO_DEEP)
        for statement in statements:
            self._reader.count_work(_WORK_OF_A_STATEMENT)
            if isinstance(statement, SimpleCommand):
                yield from self._follow_command(statement)
            elif statement.kind == "function":
                yield from self._follow_function(statement)
            else:
                yield from self._follow_block(statement)
        self._depth -= 1

    def _follow_block(self, block: Block) -> Iterator[StartCommand]:
        folder_before = self._folder
        if block.kind == "loop":
            # A first pass makes unknown whatever one turn of the loop changes for the next.
            with self._variables.branch():
                list(self._follow(block.body))
            self._folder = folder_before
        with self._variables.branch(undo=block.kind == "subshell"):
            yield from self._follow(block.body)
        if block.kind == "subshell":
            self._folder = folder_before

    def _follow_function(self, function: Block) -> Iterator[StartCommand]:
        was_in_function = self._variables.in_function
        self._variables.in_function = True
        self._local_names = set()
        with self._variables.branch() as assigned:
            yield from self._follow(function.body)
        self._set_by_function[function.function_name] = assigned.keys() - self._local_names
        self._variables.in_function = was_in_function

    def _follow_command(self, command: SimpleCommand) -> Iterator[StartCommand]:
        assignments = list(itertools.takewhile(_is_assignment, command.words))
        written = command.words[len(assignments) :]
        if written and len(written[0]) == 1 and unquoted_start(written[0]) in _DECLARING:
            self._declare(written)
            return
        words = [expanded for word in written for expanded in self._variables.expand(word)]
        if not words:
            for word in assignments:
                self._assign(self._variables.expand_whole(word))
            return
        # Assignments before a program hold for that program alone.
        with self._variables.branch(undo=True):
            names = [self._assign(self._variables.expand_whole(word)) for word in assignments]
            environment = self._variables.environment(also=names)
        program, *arguments = words
        if program in ("source", ".") and arguments:
            yield from self._follow_file(arguments[0])
        elif program == "eval":
            evaluated = self.follow_script(" ".join(arguments), f"what line {command.line} evaluates")
            yield from (inner._replace(line=command.line) for inner in evaluated)
        else:
            yield StartCommand(command.line, words, environment, self._folder)
            self._apply_to_shell(program, arguments)

    def _follow_file(self, path: str) -> Iterator[StartCommand]:
        if path.endswith("/bin/activate"):
            self._export(VIRTUAL_ENV, str(PurePosixPath(self._folder, path).parents[1]))
        elif PurePosixPath(path).name not in _ACTIVATION_SCRIPTS:
            yield from self.follow_script(self._reader.read_variables(path, self._folder), path)

    def _export(self, name: str, value: str) -> None:
        self._variables.assign(name, value)
        self._variables.export(name)

    def _assign(self, assignment: str) -> str:
        """Applies `NAME=value` or `NAME+=value`, and gives the name."""
        target, _, value = assignment.partition("=")
        name = target.removesuffix("+")
        if target != name:
            value = self._variables.value(name) + value
            self._reader.count_work(len(value))
        self._variables.assign(name, unless_secret(name, value))
        return name

    def _declare(self, written: Sequence[Word]) -> None:
        words = []
        for word in written:
            if _is_assignment(word):
                words.append(self._variables.expand_whole(word))
            else:
                words += self._variables.expand(word)
        builtin, *arguments = words
        exports = builtin in ("export", "ENV") or any(re.match(r"-\w*x", word) for word in arguments)
        for argument in arguments:
            name = self._assign(argument) if ASSIGNMENT.match(argument) else argument
            if builtin == "local":
                self._local_names.add(name)
            if exports and name.isidentifier():
                self._variables.export(name)
            elif exports and not name.startswith("-"):
                self._reader.notes.append(
                    "The script exports variables whose names it computes, so the plan lacks them. "
                    "Add those that the server needs to engine.env, or export them."
                )

    def _apply_to_shell(self, program: str, arguments: Sequence[str]) -> None:
        """Follows what a command does to the shell's own folder, options and variables."""
        first_argument = arguments[0] if arguments else ""
        if program == "cd":
            # A folder that is computed is most often the script's own.
            is_computed = first_unknown(first_argument)
            self._folder = "" if is_computed else str(PurePosixPath(self._folder, first_argument))
            self._reader.count_work(len(self._folder))
        elif program == "set" and (re.fullmatch(r"[-+]\w*a\w*", first_argument) or "allexport" in arguments):
            self._variables.exports_all = first_argument.startswith("-")
        elif program in ("conda", "mamba", "micromamba") and first_argument == "activate":
            self._export(CONDA_ENV, arguments[-1] if arguments[1:] else "base")
        elif program == "unset":
            for name in arguments:
                self._variables.unset(name)
        else:
            for name in self._names_computed_by(program, arguments):
                self._reader.count_work(len(name))
                self._variables.make_unknown(name)

    def _names_computed_by(self, program: str, arguments: Sequence[str]) -> Iterable[str]:
        if program in ("read", "getopts", "mapfile", "readarray"):
            return filter(str.isidentifier, arguments)
        if program == "printf" and "-v" in arguments[:1]:
            return arguments[1:2]
        if program == "let":
            return _SET_BY_ARITHMETIC.findall(" ".join(arguments))
        return self._set_by_function.get(program, ())


def _is_assignment(word: Word) -> bool:
    return bool(ASSIGNMENT.match(unquoted_start(word)))
