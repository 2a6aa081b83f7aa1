"""The values of llm-d's chart, llm-d-modelservice, as its templates read them."""

import functools
import re
from collections.abc import Iterator

from paircard_servers.engines.vllm.charts import TRACING_LEFT_OUT
from paircard_servers.startup.container import Container, DeclaredService
from paircard_servers.startup.documents import YamlValue, with_templates_unknown
from paircard_servers.startup.kubernetes import Cluster, PodSetup
from paircard_servers.startup.reading import DeploymentReader, unless_secret

_ROLES = ("decode", "prefill")
_MODEL_NAME = re.compile(r'"?\{\{-? *\.Values\.modelArtifacts\.name *-?\}\}"?')


def llm_d_services(values: YamlValue, cluster: Cluster) -> Iterator[DeclaredService]:
    for role in _created_roles(values):
        for spec in values[role]["containers"].members():
            container = functools.partial(_container, spec, values[role], values, cluster)
            yield DeclaredService(role, spec.line, container, part=spec["name"].text())


def _created_roles(values: YamlValue) -> list[str]:
    return [
        role for role in _ROLES if values[role]["containers"] and values[role]["create"].switch(default=True)
    ]


def _container(
    spec: YamlValue, role: YamlValue, values: YamlValue, cluster: Cluster, reader: DeploymentReader
) -> Container:
    parallelism = role["parallelism"]
    tensor = parallelism["tensor"].count(1) or 1
    data = parallelism["data"].count(1) or 1
    local = parallelism["dataLocal"].count(1) or 1
    kind = spec["modelCommand"].text() or "custom"
    # The chart sets these for a command of the user's own.
    sizes = {"TP_SIZE": tensor, "DP_SIZE": data, "DP_SIZE_LOCAL": local}
    is_used = any("_SIZE" in word for word in (*spec["command"].words(), *spec["args"].words()))
    added = {name: str(size) for name, size in sizes.items() if is_used}
    accelerator = values["accelerator"]
    accelerator_env = accelerator["env"][accelerator["type"].text() or "nvidia"]
    container = PodSetup(cluster, reader).container([spec], [role], added, accelerator_env)
    artifacts = values["modelArtifacts"]
    if artifacts["authSecretName"]:
        container.variables["HF_TOKEN"] = unless_secret("HF_TOKEN", "a secret")
    if kind not in ("vllmServe", "imageDefault", "custom"):
        raise spec["modelCommand"].error("is none of vllmServe, imageDefault and custom. Correct it.")
    model = _model(artifacts, container)
    if kind != "custom" and "inference-sim" not in container.image:
        if not model:
            raise artifacts["uri"].error("names no model by hf://, pvc:// or pvc+hf://. Correct it.")
        flags = {
            "--tensor-parallel-size": tensor,
            "--data-parallel-size": data,
            "--data-parallel-size-local": local,
        }
        stated = [word for flag, size in flags.items() if size > 1 for word in (flag, str(size))]
        container.entrypoint = ["vllm", "serve"]
        container.words = [model, *stated, *container.words]
        if values["tracing"]["enabled"].switch(default=False):
            reader.notes.append(TRACING_LEFT_OUT)
    if values["multinode"].switch(default=False) and parallelism["workers"].count(1) > 1:
        container.spread_by = f"parallelism.workers on line {parallelism['workers'].line}"
    return container


def _model(artifacts: YamlValue, container: Container) -> str:
    """The model as the chart names it to the server. Its volume is added to the container's."""
    uri = artifacts["uri"].text() or ("hf://{{ .Values.modelArtifacts.name }}" if artifacts["name"] else "")
    uri = with_templates_unknown(_MODEL_NAME.sub(lambda _: artifacts["name"].text(), uri))
    scheme, _, rest = uri.partition("://")
    if scheme == "pvc":
        claim, _, path = rest.partition("/")
        folder = artifacts["mountPath"].word().rstrip("/") or "/model-cache"
        container.volumes[folder] = f"the claim {claim}"
        return f"{folder}/{path}"
    return {"hf": rest, "pvc+hf": "/".join(rest.split("/")[-2:])}.get(scheme, "")
