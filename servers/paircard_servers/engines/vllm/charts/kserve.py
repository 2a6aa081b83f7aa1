"""KServe's InferenceService and LLMInferenceService, as its controller and its own runtimes read them."""

import functools
import re
import shlex
from collections.abc import Iterator, Sequence

from paircard_loadgen import InputError
from paircard_servers.engines.vllm.charts import TRACING_LEFT_OUT
from paircard_servers.startup.container import Container, DeclaredService
from paircard_servers.startup.documents import YamlValue
from paircard_servers.startup.kubernetes import Cluster, PodSetup, last_given, name_of
from paircard_servers.startup.reading import DeploymentReader

_MODELS = "/mnt/models"
_RUNTIME_KINDS = ("ServingRuntime", "ClusterServingRuntime")
_CONFIG = "LLMInferenceServiceConfig"
# The flags of the Hugging Face runtime that vLLM has under another name.
_RENAMED = {"model-id": "--model", "model-revision": "--revision", "max-length": "--max-model-len"}
# Those that only KServe's own HTTP server or its other backend reads.
_OF_KSERVE = re.compile(
    r"model-(name|dir)|(http|grpc)-.*|workers|max-(threads|asyncio-workers)|enable-(grpc|docs-url|latency-logging)"
    r"|configure-logging|log-config-file|access-log-format|event-loop|timeout-keep-alive|protocol|.*predictor-.*"
    r"|backend|task|disable-(lower-case|special-tokens|log-requests)|tensor-input-names"
    r"|return-(token-type-ids|offsets-mapping|probabilities|raw-logits)"
)
_LORA_LIMITS = {
    "maxRank": "--max-lora-rank",
    "maxAdapters": "--max-loras",
    "maxCpuAdapters": "--max-cpu-loras",
}


def kserve_services(document: YamlValue, cluster: Cluster) -> Iterator[DeclaredService] | None:
    kind = document["kind"].text()
    if kind == "InferenceService":
        return _predictors(document, cluster)
    if kind == "LLMInferenceService":
        return _llm_workloads(document, cluster)
    # These are read as parts of the services that use them.
    is_part = kind == _CONFIG or (kind in _RUNTIME_KINDS and cluster.has("InferenceService"))
    return iter([]) if is_part else None


def huggingface_command(words: Sequence[str], notes: list[str]) -> list[str]:
    """The command of vLLM that stands for these arguments of KServe's Hugging Face runtime."""
    groups: list[list[str]] = [[""]]
    for word in words:
        if flag := re.fullmatch(r"(?s)--([\w-]+)(?:=(.*))?", word):
            groups.append([flag[1].replace("_", "-"), *([] if flag[2] is None else [flag[2]])])
        else:
            groups[-1].append(word)
    stated = {name: values for name, *values in groups}
    if stated.get("backend") == ["huggingface"]:
        raise InputError("--backend=huggingface serves without vLLM, and paircard cannot launch that.")
    command = ["vllm", "serve", *stated.get("model-dir", [_MODELS]), *stated[""]]
    for name, *values in groups[1:]:
        if not _OF_KSERVE.fullmatch(name):
            command += [_RENAMED.get(name, f"--{name}"), *values]
    notes.append(
        "KServe runs vLLM behind an HTTP server of its own. The plan has vLLM's, and only its flags."
    )
    return command


def _predictors(service: YamlValue, cluster: Cluster) -> Iterator[DeclaredService]:
    predictor = service["spec"]["predictor"]
    model = predictor["model"] or predictor["huggingface"]
    for spec in (*filter(None, [model]), *predictor["containers"].members()):
        container = functools.partial(_predictor, spec, spec is model, service, cluster)
        yield DeclaredService(name_of(service), spec.line, container, part=spec["name"].text())


def _predictor(
    spec: YamlValue, has_runtime: bool, service: YamlValue, cluster: Cluster, reader: DeploymentReader
) -> Container:
    predictor = service["spec"]["predictor"]
    name = spec["runtime"].text()
    runtimes = (cluster.find(kind, name, service) for kind in _RUNTIME_KINDS)
    runtime = next(filter(None, runtimes), None) if name else _runtime_for(spec, cluster)
    setup = PodSetup(cluster, reader, service)
    if has_runtime and runtime and runtime["spec"]["containers"]:
        containers = runtime["spec"]["containers"].members()
        main = next((each for each in containers if each["name"].text() == "kserve-container"), containers[0])
        container = setup.container([main, spec], [runtime["spec"], predictor])
        if spec["args"]:  # The service's arguments follow those of its runtime.
            container.words = setup.expanded([*main["args"].words(), *spec["args"].words()])
    else:
        container = setup.container([spec], [predictor])
        if has_runtime and container.entrypoint is None:
            _add_usual_runtime(container, spec, reader)
    uri = spec["storageUri"].word() or container.variables.pop("STORAGE_URI", "")
    if uri:
        container.store(_MODELS, uri)
    elif spec["storage"]:
        container.volumes[_MODELS] = (
            f"{spec['storage']['path'].text()} of the storage {spec['storage']['key'].text()}"
        )
    if predictor["workerSpec"].is_given:
        container.spread_by = f"workerSpec on line {predictor['workerSpec'].line}"
    return container


def _runtime_for(spec: YamlValue, cluster: Cluster) -> YamlValue | None:
    """The runtime in the file that offers itself for the model's format."""
    wanted = spec["modelFormat"]["name"].text()
    for runtime in cluster.objects:
        if runtime["kind"].text() in _RUNTIME_KINDS:
            for offer in runtime["spec"]["supportedModelFormats"].members():
                if offer["name"].text() == wanted and offer["autoSelect"].switch(default=False):
                    return runtime
    return None


def _add_usual_runtime(container: Container, spec: YamlValue, reader: DeploymentReader) -> None:
    """Stands in for a runtime that is not in the file with the one that KServe installs."""
    name = spec["runtime"].text()
    kind = f"{spec['modelFormat']['name'].text() or 'huggingface'} {name}".lower()
    if "vllm" in kind and "huggingfaceserver" not in kind:
        container.entrypoint = ["vllm", "serve", _MODELS]
    elif "huggingface" in kind:
        container.entrypoint = huggingface_command(container.words, reader.notes)
        container.words = []
    else:
        return
    version = spec["runtimeVersion"].word()
    container.image = container.image or f"of the runtime {name or kind.strip()} {version}".rstrip()
    if name and name not in ("kserve-huggingfaceserver", "kserve-vllmserver"):
        reader.notes.append(
            f"The ServingRuntime {name} is not in the file, so the plan lacks its flags and variables. "
            "Add it as a further document."
        )


def _llm_workloads(service: YamlValue, cluster: Cluster) -> Iterator[DeclaredService]:
    """The service is laid over the configurations that it names."""
    names = [reference["name"].text() for reference in service["spec"]["baseRefs"].members()]
    bases = {name: cluster.find(_CONFIG, name, service) for name in names}
    specs = [*(base["spec"] for base in bases.values() if base), service["spec"]]
    missing = [name for name, base in bases.items() if not base]
    roles = {"": specs}
    if last_given(specs, "prefill"):
        roles = {"decode": specs, "prefill": [spec["prefill"] for spec in specs]}
    for role, workloads in roles.items():
        container = functools.partial(_llm_container, workloads, specs, missing, service, cluster)
        yield DeclaredService(name_of(service), workloads[-1].line, container, part=role)


def _llm_container(
    workloads: list[YamlValue],
    specs: list[YamlValue],
    missing: list[str],
    service: YamlValue,
    cluster: Cluster,
    reader: DeploymentReader,
) -> Container:
    absent = f"The {_CONFIG} {' and '.join(missing)} is not in the file" if missing else ""
    models = [spec["model"] for spec in specs]
    uri = last_given(models, "uri")
    if not uri:
        raise uri.error(f"is missing. {absent}. Add that." if absent else "is missing. Add it.")
    if absent:
        reader.notes.append(f"{absent}, so the plan lacks what it sets. Add it as a further document.")
    pods = [workload["template"] for workload in workloads]
    mains = [each for pod in pods for each in pod["containers"].members() if each["name"].text() == "main"]
    container = PodSetup(cluster, reader, service).container(mains, pods) if mains else Container()
    container.store(_MODELS, uri.word())
    if container.entrypoint is None:
        # KServe's own template has a shell evaluate these, so quotes and spaces in them count.
        given = [container.variables.pop("VLLM_ADDITIONAL_ARGS", ""), *container.words]
        flags = [*_size_flags(workloads), *_lora_flags(last_given(models, "lora"), container)]
        script = " ".join(["vllm serve", _MODELS, *flags, *given]).replace("\n", " ")
        container.entrypoint, container.words = ["bash", "-c"], [script]
    if last_given(workloads, "kvCacheOffloading"):
        reader.notes.append("Left out kvCacheOffloading. Add its --kv-transfer-config to engine.args.")
    if any(spec["tracing"].is_given for spec in specs):
        reader.notes.append(TRACING_LEFT_OUT)
    if worker := next((each["worker"] for each in workloads if each["worker"].is_given), None):
        container.spread_by = f"worker on line {worker.line}"
    return container


def _size_flags(workloads: list[YamlValue]) -> Iterator[str]:
    """Without workers, the template passes on only the tensor size."""
    size = last_given([workload["parallelism"] for workload in workloads], "tensor").count(0)
    if size:
        yield f"--tensor-parallel-size {size}"


def _lora_flags(lora: YamlValue, container: Container) -> Iterator[str]:
    adapters = lora["adapters"].members()
    if not adapters:
        return
    yield "--enable-lora"
    yield from (f"{flag} {lora[key].count(0)}" for key, flag in _LORA_LIMITS.items() if lora[key])
    yield "--lora-modules"
    for adapter in adapters:
        folder = f"/mnt/lora/{adapter['name'].word()}"
        container.store(folder, adapter["uri"].word())
        yield shlex.quote(f"{adapter['name'].word()}={folder}")
