"""How a user already serves: which of a file's servers is meant, whatever its layout and its engine."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from paircard_loadgen import InputError
from paircard_servers.engines.command_line import CommandLine, Deployment, SecretNames, ServiceChoice
from paircard_servers.engines.server_flags import ServerReading
from paircard_servers.startup.compose import compose_services
from paircard_servers.startup.container import DeclaredService
from paircard_servers.startup.documents import NotYaml, YamlValue, yaml_documents
from paircard_servers.startup.finding import FoundServer, ServerSearch
from paircard_servers.startup.kubernetes import Cluster, workload_services
from paircard_servers.startup.overlays import beside_compose_file, beside_manifest, beside_values
from paircard_servers.startup.reading import (
    DeploymentReader,
    StartCommand,
    first_unknown,
    require_short,
    without_marks,
)
from paircard_servers.startup.settings_file import settings_in
from paircard_servers.startup.shell import CONDA_ENV, VIRTUAL_ENV

_WHAT_A_SERVICE_RUNS = {"image", "build", "extends", "command", "entrypoint"}
# Only a file that is meant as YAML has such a line.
_YAML_LINE = re.compile(r'(?m)^(apiVersion|services|servingEngineSpec|modelArtifacts|model):|\A\s*+\{\s*+"')
# A message lists no more than this many servers or objects.
_MOST_LISTED = 20


class _Server(NamedTuple):
    found: FoundServer
    search: ServerSearch
    reader: DeploymentReader
    # A server of a script is known by its line alone.
    name: str = ""


class DeploymentFile:
    """Reads one file, whose path is absolute. `read_file` gives the text of a file that it names."""

    def __init__(
        self, command_lines: Mapping[str, CommandLine], read_file: Callable[[str], str], path: Path
    ) -> None:
        self._command_lines = command_lines
        self._reader = DeploymentReader(read_file)
        self._path = path
        self._base = path.parent
        self._commands = " or ".join(f"`{each.command}`" for each in command_lines.values())
        # For each container that could not be read, a sentence that begins with its place.
        self._faults: list[str] = []
        # Whether one of those may be a server.
        self._may_miss_a_server = False

    def read(self, text: str, choice: ServiceChoice, secret_names: SecretNames) -> Deployment:
        documents = _tables_in(text)
        cluster = Cluster(documents)
        services = list(self._declared_services(documents, cluster))
        if services or cluster.objects:
            servers = self._in_containers(services, cluster)
        elif documents:
            return self._of_settings(text, secret_names)
        else:
            servers = self._in_script(text)
        server = self._chosen(_numbered(servers), choice)
        reading = self._reading(server)
        try:
            deployment = reading.deployment(reading.stated_flags(), secret_names)
        except InputError as error:
            raise InputError(f"{_place(server)}: {error}" if server.name else str(error)) from None
        build, python = _build(server)
        faults = (f"Could not read {fault}" for fault in self._faults[:_MOST_LISTED])
        notes = [*self._unread_neighbours(documents, cluster), *deployment.notes, *faults]
        return deployment._replace(engine=server.found.program, build=build, python=python, notes=notes)

    def _unread_neighbours(self, documents: list[YamlValue], cluster: Cluster) -> Iterable[str]:
        if not documents or not self._path.is_file():  # What comes through a pipe is merged already.
            return ()
        if cluster.objects:
            return beside_manifest(self._path)
        return (
            beside_compose_file(self._path) if any(map(_is_compose, documents)) else beside_values(self._path)
        )

    def _reading(self, server: _Server) -> ServerReading:
        return ServerReading(
            self._command_lines[server.found.program], server.found, server.reader, self._base
        )

    def _of_settings(self, text: str, secret_names: SecretNames) -> Deployment:
        """The file of an engine's own settings, which is known by its key for the model."""
        settings = settings_in(text) or {}
        for engine, command_line in self._command_lines.items():
            keys = (key for key in settings if command_line.full_name(f"--{key}") in command_line.model_flags)
            if any(isinstance(settings[key], str) for key in keys):
                found = FoundServer(engine, StartCommand(line=1, words=[], variables={}), launcher=[])
                flags = command_line.settings_flags(settings, self._reader.notes)
                reading = ServerReading(command_line, found, self._reader, self._base)
                return reading.deployment(flags, secret_names)._replace(engine=engine)
        raise InputError(
            "found no server in this YAML. paircard reads Kubernetes objects, Compose services, the values "
            "of a few charts, and one table of flags with a `model:`. For any other chart, give what "
            "`helm template` prints. For flags with no model, give the command that names their file."
        )

    def _in_script(self, text: str) -> list[_Server]:
        require_short(text, "it")
        if not text.strip():
            raise InputError(f"it is empty, so it has no {self._commands} command. Check what wrote it.")
        search = ServerSearch(self._command_lines, self._reader)
        if servers := search.in_text(text):
            return [_Server(found, search, self._reader) for found in servers]
        raise InputError(
            f"found no {self._commands} command in it, and it is no table of YAML. Give one of those; "
            "if it starts another script, give that script. A list or a here-document is not searched."
        )

    def _declared_services(self, documents: list[YamlValue], cluster: Cluster) -> Iterator[DeclaredService]:
        others = [each for each in documents if not (each["kind"] or each["apiVersion"])]
        for document in (*cluster.objects, *others):
            if document["kind"] and cluster.is_made_by_another(document):
                continue
            of_charts = (each.chart_services(document, cluster) for each in self._command_lines.values())
            if (services := next((each for each in of_charts if each is not None), None)) is not None:
                yield from services
            elif document["kind"]:
                yield from workload_services(document, cluster)
            elif _is_compose(document):
                yield from compose_services(document, self._base, self._reader)

    def _in_containers(self, services: list[DeclaredService], cluster: Cluster) -> list[_Server]:
        servers = []
        # For each container that starts none, its name and why.
        others = []
        for service in services:
            reader = self._reader.afresh()
            search = ServerSearch(self._command_lines, reader)
            name = "/".join(filter(None, [service.name, service.part])) or f"line {service.line}"
            container = None
            try:
                container = service.container(reader)
                found = search.in_container(container, service.line)
            except InputError as error:
                place = name if str(error).startswith("line ") else f"{name} (line {service.line})"
                self._faults.append(f"{place}: {error}")
                written = repr(
                    container and (container.image, container.entrypoint, container.words, container.files)
                )
                self._may_miss_a_server |= not container or any(
                    engine in written for engine in self._command_lines
                )
                continue
            servers += [_Server(each, search, reader, name) for each in found]
            runs = [*(container.entrypoint or []), *container.words]
            what = "; ".join(search.unread_scripts) or ("" if runs else "it leaves the command to its image")
            others.append(f"{name} (line {service.line}{': ' if what else ''}{what})")
        if servers:
            return servers
        if self._faults:
            raise InputError(self._faults[0])
        raise InputError(self._nothing_found(others, cluster))

    def _nothing_found(self, containers: list[str], cluster: Cluster) -> str:
        if containers:
            return (
                f"found no {self._commands} in the command of any container: {_listed(containers)}. "
                "If a script or the image starts the server, give that script or that command."
            )
        kinds = dict.fromkeys(each["kind"].text() or "an object with no kind" for each in cluster.objects)
        return (
            f"found no workload that paircard reads in it, only: {_listed(list(kinds))}. Give the server's, "
            "as `kubectl get deployment NAME -o yaml`, `kubectl kustomize` or `helm template` prints it."
        )

    def _chosen(self, servers: list[_Server], choice: ServiceChoice) -> _Server:
        wanted = [each for each in servers if choice.name is None or choice.name in self._names_of(each)]
        # The pods of one workload are the same server.
        distinct = list({_identity(server): server for server in reversed(wanted)}.values())[::-1]
        if len(distinct) == 1 and (choice.name or not self._may_miss_a_server):
            return distinct[0]
        listed = distinct or servers
        if len(distinct) == 1:
            opening = (
                f"a container that may be a server cannot be read. Correct it, or choose with {choice.flag}"
            )
        elif distinct:
            opening = f"it starts {len(distinct)} different servers. Choose one with {choice.flag}"
        else:
            opening = f"it starts no server that is called '{choice.name}'. Give {choice.flag} one of these"
        lines = [f"  {_place(server)}: {self._model_of(server) or '?'}" for server in listed[:_MOST_LISTED]]
        more = [f"  and {len(listed) - len(lines)} more"] if len(listed) > len(lines) else []
        raise InputError(
            "\n".join(
                [
                    f"{opening}, by its name, its line or its model:",
                    *lines,
                    *more,
                    *(f"Could not read {fault}" for fault in self._faults[:3]),
                ]
            )
        )

    def _names_of(self, server: _Server) -> list[str]:
        line = server.found.command.line
        return [
            server.name,
            *re.split("/|(?=#)", server.name),
            str(line),
            f"line {line}",
            self._model_of(server),
        ]

    def _model_of(self, server: _Server) -> str:
        command_line = self._command_lines[server.found.program]
        try:
            flags = self._reading(server).stated_flags()
        except InputError:
            return ""
        named = [values for name, values in flags if command_line.full_name(name) in command_line.model_flags]
        model = "".join(named[-1][:1]) if named else ""
        container = server.found.container
        return without_marks(container.with_host_paths(model) if container else model)


def _is_compose(document: YamlValue) -> bool:
    """A chart's values may have `services` too. A key that is indented too little lies beside them."""
    services = document["services"]
    tables = [services, *services.table().values()] if services.is_table else []
    runs_something = any(table.table().keys() & _WHAT_A_SERVICE_RUNS for table in tables if table.is_table)
    return runs_something or document["include"].is_list


def _tables_in(text: str) -> list[YamlValue]:
    """The documents, if the text is YAML of tables. Otherwise it may be a script."""
    if text.startswith("#!"):
        return []
    try:
        documents = yaml_documents(text)
    except NotYaml:
        if _YAML_LINE.search(text):
            raise
        return []
    tables = [document for document in documents if document.is_table]
    # A command with `: ` in it is valid YAML too, but has no name for a key.
    has_names = any(re.fullmatch(r"[\w.+-]+", key) for table in tables for key in table.table())
    return tables if has_names else []


def _numbered(servers: list[_Server]) -> list[_Server]:
    """Servers that have the same place, as those of one container's script do, get #1, #2 and so on."""
    totals = Counter(map(_place, servers))
    so_far: Counter[str] = Counter()
    numbered = []
    for server in servers:
        place = _place(server)
        so_far[place] += 1
        numbered.append(
            server._replace(name=f"{server.name}#{so_far[place]}") if totals[place] > 1 else server
        )
    return numbered


def _place(server: _Server) -> str:
    line = f"line {server.found.command.line}"
    return f"{server.name} ({line})" if server.name and server.name != line else line


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _identity(server: _Server) -> str:
    found = server.found
    container = found.container
    # Each pod has a token of its own mounted.
    volumes = container and [container.paths_inside(word) for word in found.command.words]
    outside = container and (container.image, container.mounts, container.files, container.hub_models)
    return repr((found.program, found.launcher, found.command._replace(line=0), outside, volumes))


def _build(server: _Server) -> tuple[str, str | None]:
    """What tells the engine's version, and the interpreter's path if it is one on the host."""
    found = server.found
    releases = list(dict.fromkeys(server.search.releases))
    if found.container:
        image = [f"the image {without_marks(found.container.image)}"] if found.container.image else []
        return " with ".join([*image, *releases]), None
    # The launcher ends with `PROGRAM serve`, or with `python -m MODULE`.
    programs = [word for word in found.launcher[-4:] if re.fullmatch(r"[^=]+/bin/[^/]+", word)]
    programs = [
        word for word in programs if word in found.launcher[-2:] or "python" in word.rpartition("/")[2]
    ]
    folder = (
        str(PurePosixPath(programs[-1]).parents[1]) if programs else found.command.variables.get(VIRTUAL_ENV)
    )
    environment = folder or found.command.variables.get(CONDA_ENV)
    build = [f"the environment {without_marks(environment)}"] if environment else []
    is_certain = folder and folder.startswith("/") and not first_unknown(folder) and not releases
    return " with ".join([*build, *releases]), f"{folder}/bin/python" if is_certain else None
