"""`init --from` on Kubernetes objects, Compose files and the values of charts."""

import io
import json
import re
from pathlib import Path

import pytest
import yaml
from deployments import init_from, plan_of, refusal_of
from helpers import cli, write

from paircard.preflight import plan_from

IMAGE = "vllm/vllm-openai:v0.36.0"
SIDECAR = {"name": "router", "image": "org/vllm-router:1", "args": ["--port", "80"]}
ARGS = ["org/model", "--max-num-seqs", "8"]
ENV = [{"name": "VLLM_A", "value": "1"}]
SETTINGS = {"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"SLOTS": "8", "VLLM_A": "1"}}


def named(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def workload(name="llm", volumes=(), **container):
    containers = [SIDECAR, {"name": "server", "image": IMAGE, "env": ENV, **container}]
    return named("Deployment", name, template={"spec": {"containers": containers, "volumes": list(volumes)}})


def dumped(*documents):
    return yaml.safe_dump_all(documents, sort_keys=False)


def owned(kind, name, owner, spec):
    made = named(kind, name, **spec)
    made["metadata"]["ownerReferences"] = [{"kind": owner[0], "name": owner[1]}]
    return made


def with_file(text, **container):
    """A workload that has the text as /etc/own/start.sh and as /etc/own/flags.yaml."""
    files = {
        "kind": "ConfigMap",
        "metadata": {"name": "files"},
        "data": {"start.sh": text, "flags.yaml": text},
    }
    volumes = [{"name": "own", "configMap": {"name": "files"}}]
    return dumped(
        files,
        workload(volumes=volumes, volumeMounts=[{"name": "own", "mountPath": "/etc/own/"}], **container),
    )


def compose(**service):
    server = {"image": IMAGE, "environment": {"VLLM_A": 1}, **service}
    return dumped({"services": {"ui": {"image": "org/ui", "command": "npm start"}, "llm": server}})


POD = workload(args=ARGS)["spec"]["template"]["spec"]
OLD_SET = owned("ReplicaSet", "llm-1", ("Deployment", "llm"), workload(args=["org/old"])["spec"])
FROM_SETTINGS = {"name": "N", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "SLOTS"}}}
STACK = {"name": "llm", "modelURL": "org/model", "env": ENV, "vllmConfig": {"maxNumSeqs": 8}}
RUNTIME = {"name": "kserve-container", "command": ["vllm", "serve"], "args": ["/mnt/models"], "env": ENV}
PREDICTOR = {"storageUri": "hf://org/model", "args": ARGS[1:], "modelFormat": {"name": "vLLM"}}
SAME_SERVER = {
    "the image's entrypoint": dumped(named("Service", "llm"), workload(args=ARGS)),
    "a command": dumped(workload(image="org/any", command=["vllm", "serve"], args=ARGS)),
    "an image known by its flags": dumped(workload(image="org/any", args=["--model", *ARGS])),
    "a companion with the engine's name": dumped(
        workload(args=ARGS), workload("b", image="vllm-project/extproc", args=["--secure=false"])
    ),
    "events for a router": dumped(workload(args=[*ARGS, "--kv-events-config", '{"topic": "kv@$(POD_IP)"}'])),
    "a pod": dumped(named("Pod", "llm", **POD)),
    "a cron job": dumped(named("CronJob", "llm", jobTemplate={"spec": {"template": {"spec": POD}}})),
    "the pods of one workload": dumped(
        {"kind": "List", "items": [named("Pod", name, **POD) for name in "ab"]}
    ),
    "a list with an old revision": json.dumps({"kind": "List", "items": [OLD_SET, workload(args=ARGS)]}),
    "a script": dumped(
        workload(
            command=["/bin/bash", "-ec", "--"], args=["N=8\nexec vllm serve org/model \\\n --max-num-seqs $N"]
        )
    ),
    "a script's arguments": dumped(workload(command=["sh", "-c", 'vllm serve "$@"', "--"], args=ARGS)),
    "a variable of a variable": dumped(
        workload(
            env=[*ENV, {"name": "A", "value": "org"}, {"name": "B", "value": "$(A)/model"}],
            args=["$(B)", *ARGS[1:]],
        )
    ),
    "a key of a ConfigMap": dumped(SETTINGS, workload(env=[*ENV, FROM_SETTINGS], args=[*ARGS[:2], "$(N)"])),
    "a whole ConfigMap": dumped(
        workload(env=[], envFrom=[{"configMapRef": {"name": "settings"}}], args=[*ARGS[:2], "$(SLOTS)"]),
        SETTINGS,
    ),
    "a mounted file of flags": with_file(
        "model: org/model\nmax-num-seqs: 8", args=["--config", "/etc/own/flags.yaml"]
    ),
    "a mounted script": with_file(
        'vllm serve org/model "$@"', command=["bash", "/etc/own/start.sh"], args=ARGS[1:]
    ),
    "Compose, a list": compose(command=ARGS),
    "Compose, a text": compose(command='"org/model" \\\n  --max-num-seqs ${N:-${M-8}}\n'),
    "Compose, an entrypoint": compose(image="org/any", entrypoint="vllm serve", command=ARGS),
    "Compose, a shell": compose(
        entrypoint=["sh", "-c"],
        command=["vllm serve org/model --max-num-seqs $$N"],
        environment=["N=8", "VLLM_A=1"],
    ),
    "Compose, anchors": f"x-base: &base\n  image: {IMAGE}\n  command: other\n  environment: [VLLM_A=1]\n"
    "services:\n  llm:\n    command: org/model --max-num-seqs 8\n    <<: *base\n",
    "a runtime of KServe": dumped(
        named("ServingRuntime", "own", containers=[RUNTIME]),
        named("InferenceService", "llm", predictor={"model": {**PREDICTOR, "runtime": "own"}}),
    ),
    "KServe's own runtime": dumped(
        named("InferenceService", "llm", predictor={"model": {**PREDICTOR, "env": ENV}})
    ),
    "KServe's LLM service": dumped(
        named("LLMInferenceServiceConfig", "base", template={"containers": [{"name": "main", "env": ENV}]}),
        named(
            "LLMInferenceService",
            "llm",
            baseRefs=[{"name": "base"}],
            model={"uri": "hf://org/model"},
            template={
                "containers": [
                    {"name": "main", "env": [{"name": "VLLM_ADDITIONAL_ARGS", "value": "--max-num-seqs '8'"}]}
                ]
            },
        ),
    ),
    "llm-d": dumped(
        {
            "modelArtifacts": {"name": "org/model", "uri": 'hf://"{{ .Values.modelArtifacts.name }}"'},
            "decode": {"containers": [{"modelCommand": "vllmServe", "args": ARGS[1:], "env": ENV}]},
            "prefill": {"create": False, "containers": [{"modelCommand": "vllmServe"}]},
        }
    ),
}


@pytest.mark.parametrize("layout", SAME_SERVER)
def test_each_layout_of_one_server_gives_one_plan(tmp_path, layout):
    plan = plan_of(tmp_path, SAME_SERVER[layout])
    assert plan["target"] == {"model": "org/model"}
    assert plan["engine"] == {"args": ["--max-num-seqs", "8"], "env": {"VLLM_A": "1"}}


def test_the_production_stack_gives_the_flags_that_its_chart_writes(tmp_path):
    config = {"maxNumSeqs": 8, "enableChunkedPrefill": False, "extraArgs": ["-q", "fp8"], "swapSpace": 4}
    models = [
        {**STACK, "vllmConfig": config, "modelRevision": "abc"},
        {**STACK, "modelURL": "b", "enabled": False},
    ]
    result, plan = init_from(tmp_path, dumped({"parent": {"servingEngineSpec": {"modelSpec": models}}}))
    assert plan["target"] == {"model": "org/model", "revision": "abc"}
    assert plan["engine"]["args"] == [
        *("--no-enable-chunked-prefill", "--no-enable-prefix-caching", "--max-num-seqs", "8", "-q", "fp8"),
    ]
    assert "Left out vllmConfig.swapSpace" in result.stdout


def test_the_flags_of_kserves_hugging_face_runtime_become_vllms(tmp_path):
    model = {
        "modelFormat": {"name": "huggingface"},
        "storageUri": "hf://org/model:abc",
        "args": ["--model_name=llm", "--max_length", "512", "--enable_grpc", "false", "--enforce_eager"],
    }
    plan = plan_of(tmp_path, dumped(named("InferenceService", "llm", predictor={"model": model})))
    assert plan["target"] == {"model": "org/model", "revision": "abc"}
    assert plan["engine"]["args"] == ["--max-model-len", "512", "--enforce-eager"]


def test_llm_d_gives_its_parallel_sizes(tmp_path):
    decode = {"parallelism": {"tensor": 2, "data": 1}, "containers": [{"modelCommand": "imageDefault"}]}
    plan = plan_of(
        tmp_path, dumped({"modelArtifacts": {"uri": "pvc+hf://claim/hub/org/model"}, "decode": decode})
    )
    assert plan["target"] == {"model": "org/model"}
    assert plan["engine"]["args"] == ["--tensor-parallel-size", "2"]


def llm_d(**values):
    decode = {"containers": [{"modelCommand": "vllmServe", "env": ENV}]}
    return dumped({"modelArtifacts": {"uri": "hf://org/model"}, "decode": decode, **values})


def llm_service(**spec):
    return named("LLMInferenceService", "llm", model={"uri": "hf://org/model"}, **spec)


@pytest.mark.parametrize(("chosen", "value"), [({}, "2"), ({"type": "amd"}, "3"), ({"type": "google"}, "1")])
def test_llm_d_lays_its_accelerators_variables_over_the_containers(tmp_path, chosen, value):
    env = {
        "nvidia": [{"name": "VLLM_A", "value": "2"}, {"name": "VLLM_STORE_TOKEN", "value": "hunter22"}],
        "amd": [{"name": "VLLM_A", "value": "3"}],
    }
    plan = plan_of(tmp_path, llm_d(accelerator={"env": env, **chosen}))
    assert plan["engine"]["env"] == {"VLLM_A": value}


def test_llm_ds_variables_for_the_accelerator_are_read_as_a_containers_are(tmp_path):
    env = {"nvidia": [{"name": "VLLM_B", "value": "$(VLLM_A)0"}]}
    assert plan_of(tmp_path, llm_d(accelerator={"env": env}))["engine"]["env"]["VLLM_B"] == "10"


def test_llm_ds_variable_with_no_name_is_refused(tmp_path):
    assert "has no name" in refusal_of(tmp_path, llm_d(accelerator={"env": {"nvidia": [{"value": "2"}]}}))


@pytest.mark.parametrize(
    ("services", "complaint"),
    [
        ({"enabled": True, "port": 80}, "found no server in this YAML"),
        ({"type": "ClusterIP", "router": {"port": 80}}, "found no server in this YAML"),
        ({"ports": [80, 443]}, "found no server in this YAML"),
        ({"llm": None, "image": IMAGE}, "Check its indentation"),
    ],
)
def test_only_a_compose_file_is_told_to_check_its_services(tmp_path, services, complaint):
    assert complaint in refusal_of(tmp_path, dumped({"services": services}))


@pytest.mark.parametrize(
    ("source", "left_out"),
    [
        (llm_d(tracing={"enabled": True}), ["tracing"]),
        (llm_d(tracing={"enabled": False}), []),
        (dumped(llm_service()), []),
        (dumped(llm_service(tracing={})), ["tracing"]),
        (dumped(llm_service(kvCacheOffloading={"cpu": "10Gi"})), ["kvCacheOffloading"]),
        (
            dumped(
                named("LLMInferenceServiceConfig", "base", tracing={"sampler": "always_on"}),
                llm_service(baseRefs=[{"name": "base"}]),
            ),
            ["tracing"],
        ),
    ],
)
def test_a_setting_whose_flags_the_plan_lacks_is_named(tmp_path, source, left_out):
    result, _ = init_from(tmp_path, source)
    assert result.exit_code == 0, result.stderr
    assert re.findall(r"Left out (\w+)", result.stdout) == left_out


def test_a_scalar_stays_as_it_was_written(tmp_path):
    source = f"services:\n  a:\n    image: {IMAGE}\n    command: [m, --revision, 0123, --a, 0.90, no, 1_0]"
    plan = plan_of(tmp_path, source)
    assert plan["target"] == {"model": "m", "revision": "0123"}
    assert plan["engine"]["args"] == ["--a", "0.90", "no", "1_0"]


def test_compose_reads_the_files_beside_it(tmp_path):
    write(
        tmp_path / ".env",
        "# Ours\nexport NAME=big # the model\nMODEL=\"/models/${NAME}\"\nEMPTY=\nRAW='$NAME'\n",
    )
    (tmp_path / "parts").mkdir()
    write(tmp_path / "parts/server.env", "VLLM_A=0\nVLLM_B=${NAME}\n")
    base = {"image": IMAGE, "env_file": "server.env", "volumes": ["./weights:/models:ro"]}
    write(tmp_path / "parts/base.yaml", dumped({"services": {"base": base}}))
    command = "$MODEL --a ${EMPTY:-1} ${NAME:+--b} '${EMPTY-2}' ${EMPTY:+--c} $RAW"
    plan = plan_of(tmp_path, compose(extends={"file": "parts/base.yaml", "service": "base"}, command=command))
    assert plan["target"] == {"model": f"{tmp_path}/parts/weights/big"}
    assert plan["engine"] == {
        "args": ["--a", "1", "--b", "", "$NAME"],
        "env": {"VLLM_A": "1", "VLLM_B": "big"},
    }


def test_compose_includes_other_files(tmp_path):
    write(tmp_path / "llm.yaml", compose(command=ARGS) + "include: [llm.yaml]")
    assert plan_of(tmp_path, "include: [llm.yaml]")["target"] == {"model": "org/model"}


@pytest.mark.parametrize("name", ["b", "b/server", "org/b", "46"])
def test_with_several_servers_it_asks_which(tmp_path, name):
    source = dumped(workload("a", args=["org/a"]), workload("b", args=["org/b"]))
    line = len(source.splitlines()) - 7
    assert f"\n  a/server (line 14): org/a\n  b/server (line {line}): org/b" in refusal_of(tmp_path, source)
    assert "no server that is called 'c'" in refusal_of(tmp_path, source, "--service", "c")
    assert plan_of(tmp_path, source, "--service", name.replace("46", str(line)))["target"] == {
        "model": "org/b"
    }


def test_the_servers_of_one_container_can_be_told_apart(tmp_path):
    script = "if a; then vllm serve m -tp 2; else vllm serve m -tp 4; fi"
    source = dumped(workload(command=["sh", "-c", script]))
    assert "llm/server#2 (line 14): m" in refusal_of(tmp_path, source, "--service", "llm")
    assert plan_of(tmp_path, source, "--service", "llm/server#2")["engine"]["args"] == ["-tp", "4"]


@pytest.mark.parametrize(
    "source",
    [
        compose(volumes=["./service/models:/models"], working_dir="/models", command="./big"),
        compose(volumes=["./service:/app"], command="sh -c 'cd /app && vllm serve models/big'"),
        f"cd service\ndocker run -v ./models:/models {IMAGE} /models/big",
    ],
)
def test_a_relative_path_is_followed_out_of_the_container(tmp_path, source):
    (tmp_path / "service/models/big").mkdir(parents=True)
    assert plan_of(tmp_path, source)["target"] == {"model": f"{tmp_path}/service/models/big"}


def test_no_secret_of_a_manifest_is_saved_or_shown(tmp_path):
    secret = {"kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"word": "marker"}}
    env = [
        {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "word"}}},
        {"name": "HF_TOKEN", "value": "marker"},
        {"name": "VLLM_A", "value": "$(HF_TOKEN)"},
        {"name": "VLLM_B", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "password"}}},
    ]
    settings = {**SETTINGS, "data": {"password": "marker"}}
    args = ["m", "--api-key", "marker", "--a", "redis://:$(WORD)@b"]
    result, plan = init_from(tmp_path, dumped(secret, settings, workload(env=env, args=args)))
    assert plan["engine"] == {"args": ["--a", "redis://:${WORD}@b"]}
    assert "marker" not in result.output


CLAIM = [{"name": "weights", "persistentVolumeClaim": {"claimName": "shared"}}]
MOUNTS = [{"name": "weights", "mountPath": "/weights"}]
STACK_WITH_LORA = {"servingEngineSpec": {"modelSpec": [{"modelURL": "org/model", "enableLoRA": True}]}}
ALL_SETTINGS = [{"configMapRef": {"name": "settings"}}]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (dumped(workload(args=ARGS, envFrom=ALL_SETTINGS)), "Could not read the ConfigMap settings"),
        (
            dumped(workload(args=ARGS, env=[{**FROM_SETTINGS, "name": "VLLM_N"}])),
            "VLLM_N: it comes from the ConfigMap",
        ),
        (
            dumped(workload(args=["/weights/big"], volumes=CLAIM, volumeMounts=MOUNTS)),
            "lies in the claim shared",
        ),
        (dumped(workload(command=["sh", "-c"], args=["vllm serve m", "-tp", "2"])), "does not pass them on"),
        (
            dumped(workload(args=ARGS), workload("b", image="b", args=["sh", "-c", "if"])),
            "Could not read b/server",
        ),
        (compose(command=ARGS, env_file=["gone.env"]), "Could not read gone.env"),
        (compose(command="m -tp ${TP:-2}"), "default for $TP"),
        (compose(command=ARGS), f"It runs in the image {IMAGE}"),
        (
            dumped(workload(args=[*ARGS, "--enable-lora"])),
            "names no adapter, so the plan measures only the base",
        ),
        (dumped(STACK_WITH_LORA), "add --lora-modules NAME=PATH"),
        (compose(entrypoint="sglang serve --model-path m --enable-lora"), "add --lora-paths NAME=PATH"),
    ],
)
def test_what_the_plan_lacks_is_named(tmp_path, source, words):
    result, plan = init_from(tmp_path, source)
    assert plan is not None
    assert words in result.stdout


@pytest.mark.parametrize(
    ("source", "name", "neighbour"),
    [
        (compose(command=ARGS), "compose.yaml", "compose.override.yaml"),
        (compose(command=ARGS), "docker-compose.yml", "docker-compose.override.yml"),
        (compose(command=ARGS), "compose.override.yaml", "compose.yaml"),
        (compose(command=ARGS), "compose.prod.yaml", "compose.yaml"),
        (dumped(workload(args=ARGS)), "patch.yaml", "kustomization.yaml"),
        (dumped(STACK_WITH_LORA), "values.yaml", "values-prod.yaml"),
        (dumped(STACK_WITH_LORA), "values.prod.yaml", "values.yaml"),
    ],
)
def test_a_file_that_may_be_merged_with_it_is_named(tmp_path, monkeypatch, source, name, neighbour):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / name, source)
    write(tmp_path / neighbour, "")
    left_out = re.findall(r"Left out ([\w.-]+ml)", cli("init", "plan.toml", "--from", name).stdout)
    assert left_out == [neighbour]

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(source.encode())))
    assert [note for note in plan_from(Path("-"))[1] if neighbour in note] == []


RAY = {"headGroupSpec": {"template": {"spec": POD}}, "workerGroupSpecs": [{"replicas": 1}]}
MERGES = "".join(f"x-{n + 1}: &k{n + 1} {{<<: [*k{n}, *k{n}]}}\n" for n in range(40))
REFUSED = {
    "-tp needs $N, which comes from the ConfigMap settings, which is not in the file": dumped(
        workload(env=[FROM_SETTINGS], args=["m", "-tp", "$(N)"])
    ),
    "It may be set by the ConfigMap settings": dumped(workload(envFrom=ALL_SETTINGS, args=["$(MODEL)"])),
    "Kubernetes fills in only when written as $(MODEL)": dumped(workload(args=["${MODEL}"])),
    "llm/server (line 14): --model needs {{...}}": dumped(workload(args=["{{ .Values.model }}"])),
    "--max-num-seqs has white space": dumped(workload(args=["m", "--port", "1", "--max-num-seqs 8"])),
    "line 19: spec.template.spec.containers[1].args is text, and must be a list": dumped(workload(args="m")),
    "/etc/flags.yaml lies in the container": dumped(workload(args=["--config", "/etc/flags.yaml"])),
    "/start.sh lies in the container": dumped(workload(command=["/start.sh"])),
    "llm/server (line 14: it leaves the command to its image)": dumped(workload()),
    "only: Service, Ingress": dumped(named("Service", "a"), named("Ingress", "a")),
    "leaderWorkerTemplate.size on line 7 makes this one part": dumped(
        named("LeaderWorkerSet", "a", leaderWorkerTemplate={"size": 2, "workerTemplate": {"spec": POD}})
    ),
    "workerGroupSpecs on line": dumped(named("RayCluster", "a", **RAY)),
    "raySpec on line": dumped(
        {"servingEngineSpec": {"modelSpec": [{**STACK, "raySpec": {"enabled": True}}]}}
    ),
    "has no modelURL": dumped({"servingEngineSpec": {"modelSpec": [{"name": "a"}]}}),
    "line 2 has a template's {{...}}": "apiVersion: v1\n{{- if .Values.on }}\nkind: Pod\n{{- end }}",
    "line 3 is not valid YAML: it has a tab": "services:\n  a:\n\timage: b",
    "line 3 is not valid YAML: it has a no-break space": "services:\n  a:\n    image:\xa0b\n    command: c",
    "may be a server cannot be read": dumped(workload(args=ARGS), workload("b", args={"a": 1})),
    "vllmConfig.dtype is empty": dumped(
        {"servingEngineSpec": {"modelSpec": [{**STACK, "vllmConfig": {"dtype": None}}]}}
    ),
    "needs $MODEL, which is not set in a .env file": compose(command="--model ${MODEL:?unset}"),
    "services.llm.command has a quote that nothing closes": compose(command="m --a '{"),
    "has a `#`, but no shell runs it": compose(command="m\n# --enforce-eager\n"),
    "leads back to itself": compose(extends="llm"),
    "too many values": f"x: &k {'a' * 100_000}\nkind: Pod\nspec: {{containers: [{{args: [{'*k,' * 400}]}}]}}",
    "leaves the command to its image": f"x-0: &k0 {{image: a}}\n{MERGES}services: {{a: *k40}}",
    "refers to itself": "services: &a {<<: *a}",
    "serve: ": "services: " + "[" * 100_000,
    "holds a NUL": 'services: {a: {image: "a\\0"}}',
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_place_and_the_cause(tmp_path, words):
    assert words in refusal_of(tmp_path, REFUSED[words])
