"""Finding the one command that starts vLLM, in a script, a container or a systemd unit."""

import re
from collections.abc import Iterator

from paircard_loadgen import InputError
from paircard_servers.startup.container import Container, container_of
from paircard_servers.startup.reading import DeploymentReader, StartCommand, program_name, unless_secret
from paircard_servers.startup.shell import ASSIGNMENT, shell_commands
from paircard_servers.startup.systemd import is_unit, unit_commands

# These programs only mention what follows them.
_PRINTING_OR_SEARCHING = ("echo", "printf", "logger", "log", "grep", "pkill", "pgrep", "pidof", "which")
# These programs run the script that follows -c.
_SHELLS = {"sh", "bash", "dash", "zsh", "su", "runuser", "flock"}
_SERVER_MODULE = "vllm.entrypoints.openai.api_server"
_PROGRAMS_WITH_SERVE = ("vllm", "vllm.entrypoints.cli.main")


def serve_command(text: str, reader: DeploymentReader) -> StartCommand:
    """The command that starts vLLM, with only the words that follow `vllm serve`."""
    commands = unit_commands(text, reader) if is_unit(text) else shell_commands(text, reader)
    servers: list[StartCommand] = []
    for command in commands:
        if servers:
            # If the server's command stands in a function, it may well run after these are exported.
            for name in sorted(command.variables.keys() - servers[0].variables.keys()):
                reader.notes.append(f"Left out {name}: it is exported below the command.")
        servers += _servers_started_by(command, reader)
    if not servers:
        raise InputError(
            "found no `vllm serve` command in it, and it is not vLLM's YAML. Give one of those; "
            "if it starts another script, give that script. A list or a here-document is not searched."
        )
    if len(servers) > 1:
        lines = ", ".join(str(server.line) for server in servers[:10])
        raise InputError(
            f"it starts vLLM more than once, on lines {lines}. Give only the command that you mean."
        )
    return servers[0]


def _servers_started_by(command: StartCommand, reader: DeploymentReader) -> Iterator[StartCommand]:
    if not command.words or program_name(command.words[0]) in _PRINTING_OR_SEARCHING:
        return
    if command.words[0].startswith("--"):
        raise InputError(f"line {command.line} begins with a flag. End the line before it with a backslash.")
    # The container is looked for only before the server's own flags, whose values may be anything.
    launching_words = command.words[: _arguments_start(command.words)]
    container = container_of(command, reader) if "run" in launching_words else None
    if container:
        yield from _started_in_container(command, container, reader)
    else:
        yield from _started_directly(command, reader)


def _arguments_start(words: list[str]) -> int | None:
    """The index of the first word after `vllm serve`, or None if the words do not start vLLM."""
    for index, word in enumerate(words):
        if program_name(word) == _SERVER_MODULE:
            return index + 1
        if program_name(word) in _PROGRAMS_WITH_SERVE and words[index + 1 : index + 2] == ["serve"]:
            return index + 2
    return None


def _started_directly(command: StartCommand, reader: DeploymentReader) -> Iterator[StartCommand]:
    """The servers that the command starts itself, or through a program such as env, sudo or bash."""
    words = command.words
    variables = dict(command.variables)
    start = _arguments_start(words)
    follows_a_shell = False
    for index, word in enumerate(words[:start]):
        if follows_a_shell and re.fullmatch(r"-[a-z]*c[a-z]*", words[index - 1]):
            yield from _started_in_script(word, command._replace(variables=variables), reader)
            return
        if assignment := ASSIGNMENT.fullmatch(word):
            variables[assignment["name"]] = unless_secret(assignment["name"], assignment["value"])
        follows_a_shell |= program_name(word) in _SHELLS
    if start is not None:
        yield command._replace(words=words[start:], variables=variables)


def _started_in_script(script: str, shell: StartCommand, reader: DeploymentReader) -> Iterator[StartCommand]:
    """The servers that the script of `sh -c` starts."""
    place = f"the script that line {shell.line} gives to a shell"
    for command in shell_commands(script, reader, shell.variables, place):
        for server in _servers_started_by(command, reader):
            yield server._replace(line=shell.line, folder=server.folder or shell.folder)


def _started_in_container(
    command: StartCommand, container: Container, reader: DeploymentReader
) -> Iterator[StartCommand]:
    words = container.words
    if container.entrypoint is not None:
        words = [*container.entrypoint.split(), *words]
    elif "vllm" in container.image and not _begins_with_a_program(words):
        # vLLM's own image needs only the arguments.
        words = ["vllm", *words] if words[:1] == ["serve"] else ["vllm", "serve", *words]
    for server in _started_directly(StartCommand(command.line, words, container.variables), reader):
        yield command._replace(
            words=[container.with_host_paths(word) for word in server.words],
            variables={name: container.with_host_paths(value) for name, value in server.variables.items()},
        )


def _begins_with_a_program(words: list[str]) -> bool:
    first = program_name(words[0]) if words else ""
    is_interpreter = first in (*_SHELLS, "env") or re.fullmatch(r"python[\d.]*", first)
    return bool(is_interpreter) or _arguments_start(words[:2]) is not None
