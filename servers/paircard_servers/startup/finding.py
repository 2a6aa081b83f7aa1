"""Finding the commands that start a server, behind the shells, wrappers and containers that run them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple, Protocol

from paircard_loadgen import MOST_NESTING, InputError
from paircard_servers.startup.container import Container, container_of
from paircard_servers.startup.reading import (
    SHELLS,
    TOO_DEEP,
    DeploymentReader,
    StartCommand,
    program_name,
    unknown,
    unless_secret,
    without_marks,
)
from paircard_servers.startup.shell import ASSIGNMENT, shell_commands
from paircard_servers.startup.systemd import is_unit, unit_commands

# These programs only mention what follows them.
_PRINTING_OR_SEARCHING = ("echo", "printf", "logger", "log", "grep", "pkill", "pgrep", "pidof", "which")
# What stands in a script for the arguments that it is given.
OWN_ARGUMENTS = (unknown("$@"), unknown("$*"))
_SHELL_SYNTAX = re.compile(r"&&?|\|\|?|;|\d?>.*|\\|#.*", re.DOTALL)
_PINNED_PACKAGE = re.compile(r"(?P<name>\w+)(\[[\w,]+\])?(==|@)\d[\w.+]*")


class ServerProgram(Protocol):
    """What the search needs to know of an engine. `CommandLine` describes both methods."""

    def arguments_start(self, words: Sequence[str]) -> int | None: ...

    def image_command(self, image: str, words: Sequence[str], notes: list[str]) -> list[str] | None: ...


class FoundServer(NamedTuple):
    # The name of its program, among those that were looked for.
    program: str
    # It has only the server's own arguments as its words.
    command: StartCommand
    # The words before those, which end with the program.
    launcher: list[str]
    container: Container | None = None


class ServerSearch:
    """One search through a script or a container, for the servers of any of these programs."""

    def __init__(self, programs: Mapping[str, ServerProgram], reader: DeploymentReader) -> None:
        self._programs = programs
        self._reader = reader
        self._container: Container | None = None
        self._depth = 0
        # Each release of a program that a command asks for, as `pip install NAME==1.2` does.
        self.releases: list[str] = []
        # The scripts that a container runs and that cannot be read here.
        self.unread_scripts: list[str] = []

    def in_text(self, text: str) -> list[FoundServer]:
        """The servers of a script or of a systemd unit."""
        commands = unit_commands(text, self._reader) if is_unit(text) else shell_commands(text, self._reader)
        servers: list[FoundServer] = []
        for command in commands:
            if len(servers) == 1:
                # If the server's command stands in a function, it may well run after these are exported.
                for name in sorted(command.variables.keys() - servers[0].command.variables.keys()):
                    self._reader.notes.append(f"Left out {name}: it is exported below the command.")
            servers += self._started_by(command)
        return servers

    def in_container(self, container: Container, line: int) -> list[FoundServer]:
        words = [*(container.entrypoint or []), *container.words]
        if container.entrypoint is None and not self._begins_with_a_program(words):
            words = self._with_program_of_image(container.image, words)
        outside = self._reader, self._container
        self._reader, self._container = container.reader_inside(self._reader), container
        command = StartCommand(line, words, container.variables, container.folder)
        servers = list(self._started_directly(command))
        self._reader, self._container = outside
        if servers and self._arguments_start(words):
            for word in filter(_SHELL_SYNTAX.fullmatch, servers[0].command.words):
                raise InputError(
                    f"its command has a `{word[0]}`, but no shell runs it, so the server would get that as "
                    "an argument. Remove it."
                )
        return servers

    def _with_program_of_image(self, image: str, words: list[str]) -> list[str]:
        commands = (each.image_command(image, words, self._reader.notes) for each in self._programs.values())
        return next(filter(None, commands), words)

    def _begins_with_a_program(self, words: list[str]) -> bool:
        first = program_name(words[0]) if words else ""
        is_interpreter_or_script = first in (*SHELLS, "env") or re.fullmatch(
            r"python[\d.]*|.*\.(sh|py)", first
        )
        return bool(is_interpreter_or_script or self._arguments_start(words[:2]))

    def _arguments_start(self, words: list[str]) -> tuple[int, str] | None:
        """The index of the first of a server's arguments, and the name of its program."""
        starts = ((program.arguments_start(words), name) for name, program in self._programs.items())
        return min(((start, name) for start, name in starts if start is not None), default=None)

    def _started_by(self, command: StartCommand) -> Iterator[FoundServer]:
        if not command.words or program_name(command.words[0]) in _PRINTING_OR_SEARCHING:
            return
        if command.words[0].startswith("--"):
            script = " of its script" if self._container else ""
            raise InputError(
                f"line {command.line}{script} begins with a flag. End the line before it with a backslash."
            )
        # The container is looked for only before the server's own flags, whose values may be anything.
        start, _ = self._arguments_start(command.words) or (None, "")
        container = container_of(command, self._reader) if "run" in command.words[:start] else None
        if container:
            container.mounts = {
                path: str(PurePosixPath(command.folder, host)) for path, host in container.mounts.items()
            }
            yield from self.in_container(container, command.line)
        else:
            yield from self._started_directly(command)

    def _started_directly(self, command: StartCommand) -> Iterator[FoundServer]:
        """The servers that the command starts itself, or through a program such as env, sudo or bash."""
        words = command.words
        variables = dict(command.variables)
        start, program = self._arguments_start(words) or (None, "")
        follows_a_shell = False
        script_follows = False
        for index, word in enumerate(words[:start]):
            if script_follows and not word.startswith("-"):
                from_here = command._replace(words=words[index:], variables=variables)
                place = f"the script that line {command.line} gives to a shell"
                yield from self._started_in_script(word, place, from_here, arguments=words[index + 2 :])
                return
            is_run = index == 0 or follows_a_shell or words[index - 1] in ("exec", "--")
            if self._container and start is None and is_run and word.endswith(".sh"):
                yield from self._started_in_file(command._replace(words=words[index:], variables=variables))
                return
            if assignment := ASSIGNMENT.fullmatch(word):
                variables[assignment["name"]] = unless_secret(assignment["name"], assignment["value"])
            if (pinned := _PINNED_PACKAGE.fullmatch(word)) and pinned["name"] in self._programs:
                self.releases.append(word)
            script_follows |= follows_a_shell and bool(re.fullmatch(r"-[a-z]*c[a-z]*", word))
            follows_a_shell |= program_name(word) in SHELLS
        if start is not None:
            own = command._replace(words=words[start:], variables=variables)
            yield FoundServer(program, own, words[:start], self._container)

    def _started_in_file(self, command: StartCommand) -> Iterator[FoundServer]:
        """The servers of a script that a container runs, if it is mounted from a file that is here."""
        path = str(PurePosixPath(command.folder, command.words[0]))
        try:
            script = self._reader.read(path)
        except InputError as error:
            self.unread_scripts.append(str(error))
            return
        yield from self._started_in_script(script, without_marks(path), command, command.words[1:])

    def _started_in_script(
        self, script: str, place: str, shell: StartCommand, arguments: list[str]
    ) -> Iterator[FoundServer]:
        """`shell` has the script or its file as its first word. `arguments` are what `$@` stands for."""
        self._depth += 1
        if self._depth > MOST_NESTING:
            raise InputError(TOO_DEEP)
        # Only running the script would tell what these make of its arguments.
        changes_arguments = arguments and re.search(r"\b(shift|set --)(?!\w)|\$\{?[1-9]", script)
        servers: list[FoundServer] = []
        passes_on = False
        for command in shell_commands(script, self._reader, shell.variables, place):
            words = []
            for word in command.words:
                passes_on |= word in OWN_ARGUMENTS
                if word in OWN_ARGUMENTS:
                    self._reader.count_work(sum(map(len, arguments)))
                    words += [unknown("the script's arguments")] if changes_arguments else arguments
                else:
                    words.append(word)
            servers += self._started_by(command._replace(words=words, folder=command.folder or shell.folder))
        self._depth -= 1
        if (
            servers
            and not passes_on
            and any(word.startswith("-") and word != "--" for word in shell.words[1:])
        ):
            self._reader.notes.append(
                'Left out the arguments after the shell\'s script: it does not pass them on with "$@".'
            )
        for server in servers:
            yield server._replace(command=server.command._replace(line=shell.line))
