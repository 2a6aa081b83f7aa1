"""The containers of Kubernetes objects, as in a manifest or in what `helm template` and `kubectl` print."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from paircard_servers.startup.container import Container, DeclaredService
from paircard_servers.startup.documents import YamlValue
from paircard_servers.startup.reading import SHELLS, DeploymentReader, program_name, unknown, unless_secret

_REFERENCE = re.compile(r"\$\$|\$\(([A-Za-z_][\w.-]*+)\)")
# Kubernetes passes these on as they are. In a manifest, they mostly wait for envsubst.
_SHELL_REFERENCE = re.compile(r"(?<!\0)\$(?:\{(\w++)[^{}\0]*+\}|([A-Z_][A-Z0-9_]++))")
_NEVER_READ = "which paircard never reads"
_NOT_HERE = "which is not in the file"


class Cluster:
    """The objects of one file."""

    def __init__(self, documents: Sequence[YamlValue]) -> None:
        self.objects = [each for document in documents for each in _objects_in(document)]
        self._by_name: dict[tuple[str, str], list[YamlValue]] = {}
        for each in self.objects:
            self._by_name.setdefault((each["kind"].text(), name_of(each)), []).append(each)

    def has(self, kind: str) -> bool:
        return any(own_kind == kind for own_kind, _ in self._by_name)

    def find(self, kind: str, name: str, user: YamlValue | None) -> YamlValue | None:
        """The object that `user` means by this name. It is in the same namespace, if both state one."""
        wanted = _namespace(user) if user else ""
        found = self._by_name.get((kind, name), [])
        return next(
            (each for each in reversed(found) if not wanted or _namespace(each) in ("", wanted)), None
        )

    def is_made_by_another(self, made: YamlValue) -> bool:
        """Whether its owner is in the file too, as a Deployment is beside its ReplicaSets and their pods."""
        owners = made["metadata"]["ownerReferences"].members()
        return any(self.find(owner["kind"].text(), owner["name"].text(), made) for owner in owners)


def name_of(kubernetes_object: YamlValue) -> str:
    name = kubernetes_object["metadata"]["name"]
    return "" if name.is_table else name.text()


def _namespace(kubernetes_object: YamlValue) -> str:
    namespace = kubernetes_object["metadata"]["namespace"]
    return "" if namespace.is_table else namespace.text()


def _objects_in(document: YamlValue) -> list[YamlValue]:
    """A List holds further objects."""
    if not document.is_table or not (document["kind"] or document["apiVersion"]):
        return []
    if document["items"].is_list:
        return [item for item in document["items"].members() if item.is_table]
    return [document]


def workload_services(workload: YamlValue, cluster: Cluster) -> Iterator[DeclaredService]:
    """One for each container of a Pod, or of any kind of object that holds the template of one."""
    if workload["kind"].text() == "CustomResourceDefinition":
        return
    for pod in workload["spec"].tables_with("containers"):
        # An init container that is always restarted runs beside the others.
        sidecars = [each for each in pod["initContainers"].members() if each["restartPolicy"]]
        for spec in (*pod["containers"].members(), *sidecars):
            build = functools.partial(_workload_container, spec, pod, workload, cluster)
            yield DeclaredService(name_of(workload), spec.line, build, part=spec["name"].text())


def _workload_container(
    spec: YamlValue, pod: YamlValue, workload: YamlValue, cluster: Cluster, reader: DeploymentReader
) -> Container:
    setup = PodSetup(cluster, reader, workload)
    container = setup.container([spec], [pod])
    if (size := workload["spec"]["leaderWorkerTemplate"]["size"]).count(1) > 1:
        container.spread_by = f"leaderWorkerTemplate.size on line {size.line}"
    for cluster_of_ray in workload["spec"].tables_with("workerGroupSpecs"):
        for group in cluster_of_ray["workerGroupSpecs"].members():
            if group["replicas"].count(1):
                container.spread_by = f"workerGroupSpecs on line {group.line}"
    for initializer in pod["initContainers"].members():
        if initializer["name"].text() == "storage-initializer":  # KServe's takes pairs of a URI and a path.
            arguments = initializer["args"].words()
            for uri, path in zip(arguments[::2], arguments[1::2], strict=False):
                container.store(path, uri)
    return container


class PodSetup:
    """Makes one container as the kubelet would, from what the file holds."""

    def __init__(self, cluster: Cluster, reader: DeploymentReader, owner: YamlValue | None = None) -> None:
        self._cluster = cluster
        self._reader = reader
        self._owner = owner
        self.variables: dict[str, str] = {}

    def container(
        self,
        specs: Sequence[YamlValue],
        pods: Sequence[YamlValue],
        added: Mapping[str, str] | None = None,
        last_env: YamlValue | None = None,
    ) -> Container:
        """Later `specs` are laid over earlier ones. `pods` list the volumes.

        A chart may add variables of its own, and after those a further `env` list of the user's.
        """
        for spec in specs:
            for source in spec["envFrom"].members():
                self._add_all_of(source)
        for spec in specs:
            self.add_variables(spec["env"])
        self.variables |= {name: unless_secret(name, value) for name, value in (added or {}).items()}
        if last_env:
            self.add_variables(last_env)
        command = last_given(specs, "command").words()
        words = self.expanded([*command, *last_given(specs, "args").words()])
        container = Container(
            image=last_given(specs, "image").word(),
            entrypoint=words[: len(command)] or None,
            words=words[len(command) :],
            variables=self.variables,
            folder=last_given(specs, "workingDir").word(),
        )
        for spec in specs:
            self.mount(container, spec["volumeMounts"], [pod["volumes"] for pod in pods])
        return container

    def add_variables(self, env: YamlValue) -> None:
        for entry in env.members():
            name = entry["name"].text()
            if not name:
                raise entry.error("has no name. Write `name: NAME` and `value: VALUE`.")
            if entry["valueFrom"]:
                value = self._value_from(name, entry["valueFrom"])
            else:
                value = self._without_shell_references(self._filled(entry["value"].word()))
            self.variables[name] = unless_secret(name, value)

    def expanded(self, words: Sequence[str]) -> list[str]:
        """The words of a command, with each $(NAME) filled in."""
        filled = [self._filled(word) for word in words]
        if any(program_name(word) in SHELLS for word in filled):
            return filled
        return [self._without_shell_references(word) for word in filled]

    def mount(self, container: Container, mounts: YamlValue, volume_lists: Sequence[YamlValue]) -> None:
        volumes = {volume["name"].text(): volume for listed in volume_lists for volume in listed.members()}
        for mount in mounts.members():
            path = str(PurePosixPath(mount["mountPath"].text()))
            part = mount["subPath"].word() or self._filled(mount["subPathExpr"].word())
            volume = volumes.get(mount["name"].text())
            if volume and volume["hostPath"]:
                container.mounts[path] = str(PurePosixPath(volume["hostPath"]["path"].word(), part))
            elif volume and volume["configMap"]:
                self._mount_config_map(container, path, part, volume["configMap"])
            else:
                claim = volume["persistentVolumeClaim"]["claimName"].text() if volume else ""
                name = f"the claim {claim}" if claim else f"the volume {mount['name'].text()}"
                container.volumes[path] = f"{part} of {name}" if part else name

    def _mount_config_map(self, container: Container, path: str, part: str, source: YamlValue) -> None:
        name = source["name"].text()
        data = self._config_map(name)
        container.volumes[path] = f"the ConfigMap {name}" + (f", {_NOT_HERE}" if data is None else "")
        keys = {item["path"].text(): item["key"].text() for item in source["items"].members()}
        for file, key in (keys or {key: key for key in data or {}}).items():
            if data and key in data and part in ("", file):
                container.files[path if part else f"{path}/{file}"] = data[key].text()

    def _config_map(self, name: str) -> dict[str, YamlValue] | None:
        found = self._cluster.find("ConfigMap", name, self._owner)
        return found["data"].table() if found else None

    def _add_all_of(self, source: YamlValue) -> None:
        name = source["configMapRef"]["name"].text()
        if not name:
            self._reader.lacks(f"the Secret {source['secretRef']['name'].text()}, {_NEVER_READ}")
        elif (data := self._config_map(name)) is None:
            self._reader.lacks(f"the ConfigMap {name}, {_NOT_HERE}")
        else:
            for key, value in data.items():
                self._reader.count_work(len(key))
                variable = source["prefix"].text() + key
                self.variables[variable] = unless_secret(
                    variable, self._without_shell_references(value.word())
                )

    def _value_from(self, variable: str, source: YamlValue) -> str:
        if reference := source["configMapKeyRef"]:
            name, key = reference["name"].text(), reference["key"].text()
            data = self._config_map(name)
            if data and key in data:
                return unless_secret(key, self._without_shell_references(data[key].word()))
            origin = f"the ConfigMap {name}, " + (_NOT_HERE if data is None else f"which has no key {key}")
        elif reference := source["secretKeyRef"]:
            origin = f"the Secret {reference['name'].text()}, {_NEVER_READ}"
        else:
            origin = "the running pod"
        self._reader.origins[f"${variable}"] = f"comes from {origin}"
        return unknown(f"${variable}")

    def _filled(self, text: str) -> str:
        def value_of(reference: re.Match[str]) -> str:
            name = reference[1]
            if name is None:
                return "$"
            # A name that is no variable is left to a shell, which runs it as a program.
            value = self.variables.get(name, unknown(f"${name}" if name.isupper() else reference[0]))
            self._reader.count_work(len(value))
            return value

        return _REFERENCE.sub(value_of, text)

    def _without_shell_references(self, text: str) -> str:
        def placeholder(reference: re.Match[str]) -> str:
            name = reference[1] or reference[2]
            self._reader.origins.setdefault(f"${name}", f"Kubernetes fills in only when written as $({name})")
            return unknown(f"${name}")

        return _SHELL_REFERENCE.sub(placeholder, text)


def last_given(tables: Sequence[YamlValue], key: str) -> YamlValue:
    """The value of the key in the last of the tables that has one."""
    return next((table[key] for table in reversed(tables) if table[key]), tables[-1][key])
