"""A container and the files that it sees, and the one that `docker run` or `podman run` starts."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from paircard_loadgen import InputError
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


# A path that is a whole word, or follows `=`, or is a string of JSON.
_PATH = re.compile(r'(?<![^="])/[^"]*')


@dataclass
class Container:
    image: str = ""
    # None leaves it to the image.
    entrypoint: list[str] | None = None
    # The words that follow the entrypoint.
    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # Its working folder, if the deployment sets one.
    folder: str = ""
    # The host's path for each one that is mounted in the container.
    mounts: dict[str, str] = field(default_factory=dict)
    # What else is mounted, in words such as "the claim models", by its path.
    volumes: dict[str, str] = field(default_factory=dict)
    # The text of each file that the deployment itself holds, by its path.
    files: dict[str, str] = field(default_factory=dict)
    # The id and the revision of each model that is fetched from the hub, by its folder.
    hub_models: dict[str, tuple[str, str]] = field(default_factory=dict)
    # The setting that spreads one server over several pods, if any does.
    spread_by: str = ""

    def store(self, folder: str, uri: str) -> None:
        """Records that the folder is filled from a URI, such as hf://OWNER/NAME:REVISION, at the start."""
        self.volumes[folder] = uri
        if uri.startswith("hf://"):
            model, _, revision = uri.removeprefix("hf://").partition(":")
            self.hub_models[folder] = (model, revision)

    def with_host_paths(self, word: str) -> str:
        """The word with the host's path for each mounted one, and the id of each model from the hub."""
        return _PATH.sub(lambda path: self._outside(path[0]) or path[0], word)

    def paths_inside(self, word: str) -> dict[str, str]:
        """Each path in the word that exists only in the container, and what it lies in."""
        return {path: self._holder(path) for path in _PATH.findall(word) if not self._outside(path)}

    def reader_inside(self, reader: DeploymentReader) -> DeploymentReader:
        """A reader of the files as the container sees them."""

        def read_file(path: str) -> str:
            path = str(PurePosixPath(self.folder, path))
            if path in self.files:
                return self.files[path]
            if host_path := self._outside(path):
                return reader.read(host_path)
            raise InputError(f"{path} lies in {self._holder(path)}")

        return reader.with_files(read_file)

    def _outside(self, path: str) -> str | None:
        if stored := self.hub_models.get(path.rstrip("/")):
            return stored[0]
        mount = _innermost(path, [*self.mounts, *self.volumes])
        return self.mounts[mount] + path.removeprefix(mount) if mount in self.mounts else None

    def _holder(self, path: str) -> str:
        return self.volumes.get(_innermost(path, self.volumes), "the container")


def _innermost(path: str, folders: Iterable[str]) -> str:
    return max((folder for folder in folders if f"{path}/".startswith(f"{folder}/")), key=len, default="")


class DeclaredService(NamedTuple):
    """A container that a YAML file declares. It is made on demand, so that a fault in it harms no other."""

    name: str
    line: int
    container: Callable[[DeploymentReader], Container]
    # The container's own name, which tells it from the others of its pod.
    part: str = ""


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
            container.entrypoint = value.split()
        elif option in ("-w", "--workdir"):
            container.folder = value
        elif option in ("-v", "--volume", "--mount"):
            container.mounts |= _mount(option, value)
    container.variables = variables_from_files | container.variables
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
