"""The values of vLLM's production stack, as its template deployment-vllm-multi.yaml reads them."""

import functools
import json
from collections.abc import Iterator

from paircard_servers.startup.container import Container, DeclaredService
from paircard_servers.startup.documents import YamlValue
from paircard_servers.startup.kubernetes import Cluster, PodSetup
from paircard_servers.startup.reading import DeploymentReader, unless_secret

_FLAGS = {
    "maxModelLen": "--max-model-len",
    "dtype": "--dtype",
    "tensorParallelSize": "--tensor-parallel-size",
    "maxNumSeqs": "--max-num-seqs",
    "gpuMemoryUtilization": "--gpu-memory-utilization",
    "maxLoras": "--max-loras",
    "runner": "--runner",
    "convert": "--convert",
}
_OTHER_KEYS = (
    "enableChunkedPrefill",
    "enablePrefixCaching",
    "extraArgs",
    "v0",
    "v1",
    "prometheusMultiprocDir",
)


def stack_services(values: YamlValue, cluster: Cluster) -> Iterator[DeclaredService]:
    engines = values["servingEngineSpec"]
    models = [model for model in engines["modelSpec"].members() if model["enabled"].switch(default=True)]
    if not models or not engines["enableEngine"].switch(default=True):
        raise engines.error("enables no model under modelSpec. Give the values that do.")
    for model in models:
        yield DeclaredService(
            model["name"].text(), model.line, functools.partial(_container, model, engines, cluster)
        )


def _container(model: YamlValue, engines: YamlValue, cluster: Cluster, reader: DeploymentReader) -> Container:
    if not model["modelURL"]:
        raise model.error("has no modelURL. Add it, or give what `helm template` prints for all your values.")
    setup = PodSetup(cluster, reader)
    for name, value in engines["configs"].table().items():
        setup.variables[name] = unless_secret(name, value.word())
    if secret := model["envFromSecret"]["name"].text():
        reader.lacks(f"the Secret {secret}, which paircard never reads")
    if model["hf_token"]:
        setup.variables["HF_TOKEN"] = unless_secret("HF_TOKEN", "a secret")
    if model["vllmConfig"]["v0"].text() == "1":
        setup.variables["VLLM_USE_V1"] = "0"
    setup.add_variables(engines["env"])
    setup.add_variables(model["env"])
    container = Container(
        image=":".join(filter(None, [model["repository"].word(), model["tag"].word()])),
        entrypoint=["vllm", "serve"],
        words=setup.expanded([model["modelURL"].word(), *_arguments(model, reader.notes)]),
        variables=setup.variables,
    )
    if model["pvcStorage"]:
        container.volumes["/data"] = f"the storage of {model['name'].text()}"
    if model["chatTemplate"]:
        container.volumes["/templates"] = "a ConfigMap of the chart"
        container.files[f"/templates/{model['chatTemplate'].word()}"] = model["chatTemplateConfigMap"].text()
    setup.mount(container, model["extraVolumeMounts"], [model["extraVolumes"]])
    if model["raySpec"] and model["raySpec"]["enabled"].switch(default=True):
        container.spread_by = f"raySpec on line {model['raySpec'].line}"
    return container


def _arguments(model: YamlValue, notes: list[str]) -> Iterator[str]:
    if model["enableLoRA"].switch(default=False):
        yield "--enable-lora"
    if model["enableTool"].switch(default=False):
        yield "--enable-auto-tool-choice"
    if model["toolCallParser"]:
        yield from ("--tool-call-parser", model["toolCallParser"].word())
    if model["vllmConfig"]:
        yield from _config_arguments(model["vllmConfig"], notes)
    if model["modelRevision"]:
        yield from ("--revision", model["modelRevision"].word())
    cache = model["lmcacheConfig"]
    if cache["enabled"].switch(default=False):
        connector = {"kv_connector": "LMCacheConnectorV1", "kv_role": cache["kvRole"].text() or "kv_both"}
        yield from ("--kv-transfer-config", json.dumps(connector))
        notes.append("Left out the LMCACHE_ variables that the chart makes of lmcacheConfig. Export them.")
    if model["chatTemplate"]:
        yield from ("--chat-template", f"/templates/{model['chatTemplate'].word()}")


def _config_arguments(config: YamlValue, notes: list[str]) -> Iterator[str]:
    if config["enableChunkedPrefill"]:
        is_on = config["enableChunkedPrefill"].switch(default=False)
        yield "--enable-chunked-prefill" if is_on else "--no-enable-chunked-prefill"
    is_cached = config["enablePrefixCaching"].switch(default=False)
    yield "--enable-prefix-caching" if is_cached else "--no-enable-prefix-caching"
    extra = config["extraArgs"].words()
    if not config["enablePrefixCaching"] and not any(
        "prefix-caching" in word.replace("_", "-") for word in extra
    ):
        notes.append("The chart turns prefix caching off unless vllmConfig sets enablePrefixCaching.")
    for key, value in config.table().items():
        if key in _FLAGS:
            if not value:
                raise value.error("is empty. Give it a value, or remove it.")
            yield from (_FLAGS[key], value.word())
        elif key not in (*_FLAGS, *_OTHER_KEYS):
            notes.append(f"Left out vllmConfig.{key}: the chart makes no flag of it either.")
    yield from extra
