"""The containers of a Compose file. Its quoting and its variables are not the shell's."""

import functools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from paircard_loadgen import MOST_NESTING, InputError, names_a_secret
from paircard_servers.startup.container import Container, DeclaredService
from paircard_servers.startup.documents import YamlValue, yaml_documents
from paircard_servers.startup.reading import (
    TOO_DEEP,
    DeploymentReader,
    first_unknown,
    unknown,
    unless_secret,
    without_marks,
)

_REFERENCE = re.compile(
    r"\$\$|\$(?P<bare>[A-Za-z_]\w*+)|\$\{(?P<braced>[A-Za-z_]\w*+)(?:\}|(?P<operator>:?[-+?]))|\$\{"
)
_FILE_LINE = re.compile(
    r"""^[ \t]*+(?:export[ \t]++)?(?P<name>[\w.-]++)[ \t]*+[=:][ \t]*+
    (?:"(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>(?:\\.|[^'\\])*+)' | (?P<bare>[^\n]*+))""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "$": "$$"}
_SHORT_MOUNT = re.compile(r"(?P<source>(?:[A-Za-z]:)?[^:]++):(?P<target>/[^:]*+)(?::[\w,]++)?")
ALL_AS_ONE = "Give what `docker compose config` prints."


class _Layer(NamedTuple):
    """A service or one that it extends, with its file and the folder in which its paths begin."""

    service: YamlValue
    document: YamlValue
    folder: Path


def compose_services(document: YamlValue, base: Path, reader: DeploymentReader) -> Iterator[DeclaredService]:
    """The file's own services, and those of the files that it includes."""
    files = [(document, base)]
    included = set()
    for file, folder in files:
        for name, service in file["services"].table().items():
            container = functools.partial(_container, _Layer(service, file, folder), base)
            yield DeclaredService(name, service.line, container)
        for entry in file["include"].members():
            named = entry["path"] if entry.is_table else entry
            if named.is_list:
                raise named.error(f"lays several files over each other. {ALL_AS_ONE}")
            path = Path(os.path.normpath(folder / named.text()))
            if path not in included:
                included.add(path)
                files.append((_further_file(path, named, reader), path.parent))


def _further_file(path: Path, named: YamlValue, reader: DeploymentReader) -> YamlValue:
    try:
        for document in yaml_documents(reader.read(str(path))):
            return document
        raise InputError("it is empty.")
    except InputError as error:
        raise named.error(f"needs {without_marks(path.name)}: {error}") from None


def _container(top: _Layer, base: Path, reader: DeploymentReader) -> Container:
    project = _Project([top.folder, base], reader)
    container = Container()
    from_files: dict[str, str] = {}
    for layer in project.layers(top):
        service = layer.service
        container.image = project.filled(service["image"]) or container.image
        container.folder = project.filled(service["working_dir"]) or container.folder
        if service["entrypoint"].is_given:
            container.entrypoint = project.words(service["entrypoint"])
        if service["command"].is_given:
            container.words = project.words(service["command"])
        project.add_env_files(layer, from_files)
        container.variables |= project.environment(service["environment"])
        project.mount_volumes(layer, container)
        project.mount_configs(layer, container)
    container.variables = from_files | container.variables
    return container


class _Project:
    """Reads a service with the variables of the `.env` file. Of the real environment only HOME is read."""

    def __init__(self, folders: list[Path], reader: DeploymentReader) -> None:
        """The `.env` of a later folder outranks that of an earlier one."""
        self._reader = reader
        self._variables = {"HOME": str(Path.home()), "PWD": str(folders[-1])}
        for path in dict.fromkeys(folder / ".env" for folder in folders):
            if os.path.isfile(path):
                self._add_file_variables(reader.read_variables(str(path)), self._variables)

    def layers(self, top: _Layer) -> list[_Layer]:
        """The services that this one extends, and last itself."""
        layers = [top]
        while extends := layers[0].service["extends"]:
            if len(layers) > MOST_NESTING:
                raise extends.error("leads back to itself. Correct it.")
            _, document, folder = layers[0]
            if extends.is_table and extends["file"]:
                path = folder / self.filled(extends["file"])
                document = _further_file(path, extends, self._reader)
                folder = path.parent
            name = self.filled(extends["service"] if extends.is_table else extends)
            if not document["services"][name]:
                raise extends.error(
                    f"names the service {without_marks(name)}, which is not there. Correct it."
                )
            layers.insert(0, _Layer(document["services"][name], document, folder))
        return layers

    def filled(self, value: YamlValue) -> str:
        return self._interpolated(value.word(), self._variables)

    def words(self, command: YamlValue) -> list[str]:
        """A command that is one text is filled in first, and split then."""
        if command.is_list:
            return [self.filled(member) for member in command.members()]
        # People end its lines with backslashes, as in a script.
        text = re.sub(r"(?<!\S)\\(?=\s|$)", "", self.filled(command))
        self._reader.count_work(8 * len(text))
        try:
            return shlex.split(text)
        except ValueError:
            raise command.error("has a quote that nothing closes. Correct it.") from None

    def environment(self, listed: YamlValue) -> dict[str, str]:
        """A name alone passes on the value that Compose itself has."""
        settings: dict[str, str | None] = {}
        if listed.is_list:
            for member in listed.members():
                name, equals, value = self.filled(member).partition("=")
                settings[name] = value if equals else None
        else:
            settings = {
                name: self.filled(each) if each.is_given else None for name, each in listed.table().items()
            }
        return {
            name: unless_secret(name, self._value(name, self._variables) if value is None else value)
            for name, value in settings.items()
        }

    def add_env_files(self, layer: _Layer, variables: dict[str, str]) -> None:
        files = layer.service["env_file"]
        for file in files.members() if files.is_list else filter(None, [files]):
            name = self.filled(file["path"] if file.is_table else file)
            self._add_file_variables(self._reader.read_variables(name, str(layer.folder)), variables)

    def mount_volumes(self, layer: _Layer, container: Container) -> None:
        for volume in layer.service["volumes"].members():
            if volume.is_table:
                source, target = self.filled(volume["source"]), self.filled(volume["target"])
                is_named = volume["type"].text() != "bind"
            elif short := _SHORT_MOUNT.fullmatch(self.filled(volume)):
                source, target = short["source"], short["target"]
                is_named = bool(re.fullmatch(r"\w[\w.-]*", source))
            else:
                continue
            if is_named:
                container.volumes[target.rstrip("/")] = f"the volume {source}".rstrip()
            else:
                container.mounts[target.rstrip("/")] = _host_path(source, layer.folder)

    def mount_configs(self, layer: _Layer, container: Container) -> None:
        for config in layer.service["configs"].members():
            name = (config["source"] if config.is_table else config).text()
            target = str(PurePosixPath("/", (config.is_table and self.filled(config["target"])) or name))
            declared = layer.document["configs"][name]
            if declared["file"]:
                container.mounts[target] = _host_path(self.filled(declared["file"]), layer.folder)
                continue
            container.volumes[target] = f"the config {name}"
            if declared["content"]:
                container.files[target] = self._interpolated(declared["content"].text(), self._variables)

    def _add_file_variables(self, text: str, variables: dict[str, str]) -> None:
        """A value may use those before it."""
        self._reader.count_work(len(text))
        for line in _FILE_LINE.finditer(text):
            self._reader.count_work(len(variables) // 8)
            known = variables | self._variables
            if line["single"] is not None:
                value = line["single"].replace("\\'", "'")
            elif line["double"] is not None:
                unescaped = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), line["double"])
                value = self._interpolated(unescaped, known)
            else:
                value = self._interpolated(line["bare"].partition(" #")[0].strip(), known)
            variables[line["name"]] = unless_secret(line["name"], value)

    def _value(self, name: str, variables: Mapping[str, str]) -> str:
        if name not in variables:
            self._reader.origins.setdefault(f"${name}", "is not set in a .env file beside the Compose file")
        value = variables.get(name, unknown(f"${name}"))
        self._reader.count_work(len(value))
        return value

    def _interpolated(self, text: str, variables: Mapping[str, str], depth: int = 0) -> str:
        if depth > MOST_NESTING:
            raise InputError(TOO_DEEP)
        self._reader.count_work(len(text))
        pieces = []
        position = 0
        while reference := _REFERENCE.search(text, position):
            start, end = reference.span()
            name = reference["bare"] or reference["braced"]
            if text.count("\0", position, start) % 2:  # The `$` belongs to an unknown value's description.
                end = text.index("\0", start) + 1
                value = text[start:end]
            elif reference["operator"] and (closing := _closing_brace(text, end)):
                other = text[end:closing]
                end = closing + 1
                value = self._chosen(name, reference["operator"], other, variables, depth)
            elif name and not reference["operator"]:
                value = self._value(name, variables)
            elif reference[0] == "$$":
                value = "$"
            else:  # Compose refuses it too.
                value = unknown("${...}")
                end = len(text)
            pieces += [text[position:start], value]
            position = end
        return "".join([*pieces, text[position:]])

    def _chosen(self, name: str, operator: str, other: str, variables: Mapping[str, str], depth: int) -> str:
        """The value of `${NAME:-other}`, `${NAME:+other}` or `${NAME:?other}`, with or without the colon."""
        # The default of a variable with a secret's name is a secret too, so it is never taken.
        if operator.endswith("?") or (operator.endswith("-") and names_a_secret(name)):
            return self._value(name, variables)
        if name not in variables:
            self._reader.defaulted_variables.add(f"${name}")
        is_set = bool(variables.get(name)) if operator.startswith(":") else name in variables
        if operator.endswith("+") and not is_set:
            return ""
        if operator.endswith("-") and is_set:
            return self._value(name, variables)
        return self._interpolated(other, variables, depth + 1)


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return None


def _host_path(source: str, folder: Path) -> str:
    if first_unknown(source) or re.match(r"[A-Za-z]:", source):
        return source.rstrip("/")
    return os.path.normpath(folder / os.path.expanduser(source))
