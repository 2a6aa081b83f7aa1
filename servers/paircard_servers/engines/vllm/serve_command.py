"""Finding the one command that starts vLLM, in a script, a container or a systemd unit."""

import itertools
import re
from collections.abc import Iterable, Iterator

from paircard_loadgen import InputError
from paircard_servers.startup.container import Container, container_of
from paircard_servers.startup.reading import DeploymentReader, StartCommand, program_names, usable_value
from paircard_servers.startup.shell import ASSIGNMENT, shell_commands
from paircard_servers.startup.systemd import is_unit, unit_commands

# These only mention what follows them.
_TALKING = ("echo", "printf", "logger", "log", "grep", "pkill", "pgrep", "pidof", "which")
# These run the script that follows -c.
_SHELLS = {"sh", "bash", "dash", "zsh", "su", "runuser", "flock"}
_MODULES = ("vllm.entrypoints.openai.api_server",)
_PROGRAMS = ("vllm", "vllm.entrypoints.cli.main")


def serve_command(text: str, reader: DeploymentReader) -> StartCommand:
    """Its words are those that follow `vllm serve`."""
    commands = unit_commands(text, reader) if is_unit(text) else shell_commands(text, reader)
    found: list[StartCommand] = []
    for command in commands:
        if found and (late := command.variables.keys() - found[0].variables.keys()):
            # If the command stands in a function, it may well run after these are set.
            reader.notes += (f"Left out {name}: it is exported below the command." for name in sorted(late))
        found += _serving([command], reader)
    if not found:
        raise InputError(
            "found no `vllm serve` command in it, and it is not vLLM's YAML. Give one of those; "
            "if it starts another script, give that script."
        )
    if len(found) > 1:
        lines = ", ".join(str(command.line) for command in found[:10])
        raise InputError(
            f"it starts vLLM more than once, on lines {lines}. Give only the command that you mean."
        )
    return found[0]


def _serving(commands: Iterable[StartCommand], reader: DeploymentReader) -> Iterator[StartCommand]:
    for command in commands:
        if not command.words or program_names(command.words)[0] in _TALKING:
            continue
        if command.words[0].startswith("--"):
            raise InputError(
                f"line {command.line} begins with a flag. End the line before it with a backslash."
            )
        # The container is looked for only before the server's own flags, whose values may be anything.
        if (start := _arguments_start(command.words)) is None:
            start = len(command.words)
        if "run" in command.words[:start] and (container := container_of(command, reader)):
            yield from _in_container(command, container, reader)
        else:
            yield from _started_directly(command, reader)


def _arguments_start(words: list[str]) -> int | None:
    """The place of the first word after `vllm serve`."""
    for at, (name, following) in enumerate(itertools.pairwise([*program_names(words), ""])):
        if name in _MODULES:
            return at + 1
        if name in _PROGRAMS and following == words[min(at + 1, len(words) - 1)] == "serve":
            return at + 2
    return None


def _started_directly(command: StartCommand, reader: DeploymentReader) -> Iterator[StartCommand]:
    """Also through a program such as env, sudo or bash."""
    words, variables = command.words, dict(command.variables)
    start = _arguments_start(words)
    in_shell = False
    for at, word in enumerate(words[:start]):
        if in_shell and re.fullmatch(r"-[a-z]*c[a-z]*", words[at - 1]):
            for inner in _serving(shell_commands(word, reader, variables), reader):
                yield inner._replace(line=command.line, folder=inner.folder or command.folder)
            return
        if assignment := ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = usable_value(assignment[1], assignment[3])
        in_shell |= program_names([word])[0] in _SHELLS
    if start is not None:
        yield command._replace(words=words[start:], variables=variables)


def _in_container(
    command: StartCommand, container: Container, reader: DeploymentReader
) -> Iterator[StartCommand]:
    words = container.words
    if container.entrypoint is not None:
        words = [*container.entrypoint.split(), *words]
    elif "vllm" in container.image and not _names_its_program(words):
        # vLLM's own image needs only the arguments.
        words = ["vllm", *words] if words[:1] == ["serve"] else ["vllm", "serve", *words]
    for inner in _started_directly(StartCommand(command.line, words, container.variables), reader):
        variables = {name: container.on_host(value) for name, value in inner.variables.items()}
        yield StartCommand(command.line, list(map(container.on_host, inner.words)), variables, command.folder)


def _names_its_program(words: list[str]) -> bool:
    first = "".join(program_names(words[:1]))
    is_program = first in (*_SHELLS, "env") or re.fullmatch(r"python[\d.]*", first)
    return bool(is_program) or _arguments_start(words[:2]) is not None
