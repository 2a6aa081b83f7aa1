"""What `docker run` or `podman run` starts."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from paircard_servers.startup.reading import (
    DeploymentReader,
    StartCommand,
    program_name,
    unknown,
    unless_secret,
)

_RUNNERS = ("docker", "podman", "nerdctl")
# The options that take no value.
_SWITCH = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|replace|quiet|publish-all|sig-proxy"
    r"|no-healthcheck|oom-kill-disable|env-host|no-hosts|rmi)"
)


@dataclass
class Container:
    image: str = ""
    entrypoint: str | None = None
    # The words that follow the image.
    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # The host's folder for each folder that is mounted in the container.
    mounts: dict[str, str] = field(default_factory=dict)

    def with_host_paths(self, word: str) -> str:
        """The word with the host's path for each mounted one, also after `=` or within JSON."""
        return re.sub(r'(?<![^="])/[^"]*', lambda path: self._host_path(path[0]), word)

    def _host_path(self, path: str) -> str:
        enclosing_mounts = [folder for folder in self.mounts if f"{path}/".startswith(f"{folder}/")]
        if not enclosing_mounts:
            return path
        innermost = max(enclosing_mounts, key=len)
        return self.mounts[innermost] + path.removeprefix(innermost)


def container_of(command: StartCommand, reader: DeploymentReader) -> Container | None:
    """The container that the command runs, if it runs one."""
    from_runner = list(itertools.dropwhile(lambda word: program_name(word) not in _RUNNERS, command.words))
    if "run" not in from_runner:
        return None
    container = Container()
    variables_from_files: dict[str, str] = {}
    remaining = iter(from_runner[from_runner.index("run") + 1 :])
    for word in remaining:
        if not word.startswith("-"):
            container.image = word
            container.words = list(remaining)
            break
        option, value = _option_and_value(word, remaining)
        if option in ("-e", "--env"):
            container.variables |= _variable(value, command)
        elif option == "--env-file":
            for line in map(str.strip, reader.read_variables(value, command.folder).splitlines()):
                if re.match(r"\w+(=|$)", line):
                    variables_from_files |= _variable(line, command)
        elif option == "--entrypoint":
            container.entrypoint = value
        elif option in ("-v", "--volume", "--mount"):
            container.mounts |= _mount(option, value)
    container.variables = variables_from_files | container.variables
    reader.count_work(len(container.mounts) * sum(word.count("/") for word in container.words))
    return container


def _option_and_value(word: str, remaining: Iterator[str]) -> tuple[str, str]:
    """If the value is a word of its own, it is taken from `remaining`."""
    if re.match(r"-[evpuw][^=]", word):  # A short option's value may be joined to it.
        return word[:2], word[2:]
    option, equals, value = word.partition("=")
    if not equals and not _SWITCH.fullmatch(option):
        value = next(remaining, "")
    return option, value


def _variable(setting: str, command: StartCommand) -> dict[str, str]:
    """A name alone passes on the host's value."""
    name, equals, value = setting.partition("=")
    if equals:
        return {name: unless_secret(name, value)}
    return {name: command.variables.get(name, unknown(f"${name}"))}


def _mount(option: str, value: str) -> dict[str, str]:
    """The host's folder by the container's. It is empty if no folder of the host is mounted."""
    if option == "--mount":
        fields = dict(part.partition("=")[::2] for part in value.split(","))
        host = fields.get("source") or fields.get("src") or ""
        inside = fields.get("target") or fields.get("destination") or fields.get("dst") or ""
    else:
        host, _, rest = value.partition(":")
        inside = rest.partition(":")[0]
    # A volume has a name, and no path on the host.
    is_volume = re.fullmatch(r"(\w[\w.-]*)?", host)
    return {} if is_volume or not inside else {inside.rstrip("/"): host.rstrip("/")}
