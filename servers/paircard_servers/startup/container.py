"""What `docker run` or `podman run` starts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from paircard_servers.startup.reading import (
    DeploymentReader,
    StartCommand,
    program_names,
    unknown,
    usable_value,
)

# The options that take no value.
_SWITCH = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|replace|quiet|publish-all|sig-proxy"
    r"|no-healthcheck|oom-kill-disable|env-host|no-hosts|rmi)"
)


@dataclass
class Container:
    image: str = ""
    entrypoint: str | None = None
    # Those that follow the image.
    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # The host's folder for each that is mounted.
    mounts: dict[str, str] = field(default_factory=dict)

    def on_host(self, word: str) -> str:
        """With the host's path for each mounted one, also after `=` or within JSON."""

        def moved(found: re.Match[str]) -> str:
            inside = max((one for one in self.mounts if f"{found[0]}/".startswith(f"{one}/")), default=None)
            return found[0] if inside is None else self.mounts[inside] + found[0][len(inside) :]

        return re.sub(r'(?<![^="])/[^"]*', moved, word)


def container_of(command: StartCommand, reader: DeploymentReader) -> Container | None:
    """None if the command runs no container."""
    names = program_names(command.words)
    runner = next((at for at, name in enumerate(names) if name in ("docker", "podman", "nerdctl")), None)
    if runner is None or "run" not in command.words[runner:]:
        return None
    container, from_files = Container(), dict[str, str]()
    rest = iter(command.words[command.words.index("run", runner) + 1 :])
    for word in rest:
        if not word.startswith("-"):
            container.image, container.words = word, list(rest)
            break
        option, value = _option(word, rest)
        if option in ("-e", "--env"):
            container.variables |= _variable(value, command)
        elif option == "--env-file":
            for line in map(str.strip, reader.read_variables(value, command.folder).splitlines()):
                from_files |= _variable(line, command) if re.match(r"\w+(=|$)", line) else {}
        elif option == "--entrypoint":
            container.entrypoint = value
        elif option in ("-v", "--volume", "--mount"):
            container.mounts |= _mount(option, value)
    container.variables = from_files | container.variables
    reader.count(len(container.mounts) * sum(word.count("/") for word in container.words))
    return container


def _option(word: str, rest: Iterator[str]) -> tuple[str, str]:
    if re.match(r"-[evpuw][^=]", word):  # A short option's value may be joined to it.
        return word[:2], word[2:]
    option, equals, value = word.partition("=")
    return option, value if equals or _SWITCH.fullmatch(option) else next(rest, "")


def _variable(setting: str, command: StartCommand) -> dict[str, str]:
    """A name alone passes on the host's value."""
    name, equals, value = setting.partition("=")
    return {name: usable_value(name, value) if equals else command.variables.get(name, unknown(f"${name}"))}


def _mount(option: str, value: str) -> dict[str, str]:
    if option == "--mount":
        fields = dict(part.partition("=")[::2] for part in value.split(","))
        host = fields.get("source") or fields.get("src") or ""
        inside = fields.get("target") or fields.get("destination") or fields.get("dst") or ""
    else:
        host, inside, *_ = [*value.split(":"), ""]
    # A volume has a name, and no path on the host.
    is_volume = re.fullmatch(r"(\w[\w.-]*)?", host)
    return {} if is_volume or not inside else {inside.rstrip("/"): host.rstrip("/")}
