"""`init --from`: a plan from the way someone already serves."""

import json
import tomllib

import pytest
from click.testing import CliRunner
from deployments import init_from, output_of, plan_of
from helpers import write

from paircard.cli import main

HEAD = '{"method": "eagle3", "model": "org/head", "num_speculative_tokens": 3}'
LINE = f"vllm serve org/model -tp 2 --max-model-len=8192 --port 8000 --speculative-config '{HEAD}'"
SCRIPT = """#!/usr/bin/env bash
# Don't start this twice: vllm serve other/model
set -euo pipefail
MODEL="org/model"; HEAD=org/head
SIZES="-tp ${TP:-2} --max-model-len 8192"
echo vllm serve starts
exec /opt/venv/bin/vllm serve "$MODEL" $SIZES \\
  --port "$PORT" `# the proxy's` \\
  -sc "{\\"method\\": \\"eagle3\\", \\"model\\": \\"${HEAD}\\", \\"num_speculative_tokens\\": 3}" \\
  "$@" > "$(date +%F).log" 2>&1 &
"""
YAML = """# vllm serve --config this.yaml
model: org/model
port: 8000
speculative_config: {method: eagle3, model: org/head, num_speculative_tokens: 3, revision: null}
"""
DOCKER = "sudo docker run -d --rm --gpus all --name vllm -p 8000:8000 --ipc=host vllm/vllm-openai:latest"


@pytest.mark.parametrize(
    "source",
    [
        LINE,
        f"$ nohup {LINE} | tee log",
        LINE.replace("vllm serve", "python3 -m vllm.entrypoints.openai.api_server --model"),
        LINE.replace("vllm serve", f"{DOCKER} --model"),
        LINE.replace("vllm serve", DOCKER),
        f"{DOCKER} {LINE}",
        "bash -lc 'vllm serve org/model -tp 2 --max-model-len 8192 --config base.yaml'",
        LINE.split(" --spec")[0] + " -sc.method eagle3 -sc.model=org/head -sc.num_speculative_tokens 3",
        LINE.split(" --spec")[0] + " --spec-method eagle3 --spec-model org/head --spec-tokens 3",
        LINE.replace(": 3}", ': "3"}'),
        f"```bash\n{LINE}\n```\n",
        SCRIPT,
        SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"),
        SCRIPT.encode("utf-16"),
    ],
)
def test_each_way_of_writing_one_deployment_gives_one_plan(tmp_path, source):
    write(tmp_path / "base.yaml", YAML)
    result, plan = init_from(tmp_path, source)
    assert plan["target"] == {"model": "org/model"}
    assert plan["engine"] == {"args": ["-tp", "2", "--max-model-len", "8192"]}
    assert plan["baseline"] == {"speculation": json.loads(HEAD)}
    left_out = [line for line in result.stdout.splitlines() if line.startswith("Left out")]
    assert left_out == ["Left out --port: servers get a free port on loopback."]


def test_yaml_keeps_its_switches_lists_and_tables(tmp_path):
    more = (
        "enforce-eager: true\nenable-prefix-caching: false\nlora-modules: [a=b, c=d]\nhf-overrides: {a: 1}\n"
    )
    plan = plan_of(tmp_path, YAML + more + "revision: main\n")
    assert plan["target"] == {"model": "org/model", "revision": "main"}
    assert plan["engine"]["args"] == [
        *("--enforce-eager", "--no-enable-prefix-caching", "--lora-modules", "a=b", "c=d"),
        *("--hf-overrides", '{"a": 1}'),
    ]


def test_a_container_gives_its_variables_and_the_hosts_folders(tmp_path):
    options = "run -e VLLM_USE_X=1 --env=TZ=UTC -v /data/models:/models:ro"
    result, plan = init_from(
        tmp_path, DOCKER.replace("run", options) + " /models/big --chat-template=/models2/t"
    )
    assert plan["target"]["model"] == "/data/models/big"
    assert plan["speculation"]["method"] == "ngram"
    assert plan["engine"] == {"args": ["--chat-template", "/models2/t"], "env": {"VLLM_USE_X": "1"}}
    assert "Left out TZ" in result.stdout
    assert "tries n-gram" in result.stdout


def test_no_secret_is_saved_or_shown_and_nothing_is_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "export HF_TOKEN=marker VLLM_PROXY=http://me:marker@proxy; NOW=$(touch ran)\n"
        "VLLM_API_KEY=marker vllm serve org/model --api-key marker --hf-token=$HF_TOKEN "
        "--max-num-batched-tokens 8 "
        """--model-loader-extra-config '{"secret_access_key": "marker"}' --otlp-traces-endpoint http://a:marker@b"""
    )
    result, plan = init_from(tmp_path, script)
    assert plan["engine"] == {
        "args": [
            *("--max-num-batched-tokens", "8"),
            *("--model-loader-extra-config", '{"secret_access_key": "${ENGINE_SECRET_1}"}'),
            *("--otlp-traces-endpoint", "http://a:${ENGINE_SECRET_2}@b"),
        ]
    }
    assert "marker" not in result.output
    assert result.stdout.count("Left out") == 5
    assert "Export it as ENGINE_SECRET_2." in result.stdout
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("", "it is empty"),
        (f"{LINE}\n\nvllm serve m", "  line 1: org/model\n  line 3: m"),
        ("vllm serve $MODEL", "needs $MODEL"),
        ("vllm serve m -tp $(nproc)", "-tp needs $(...)"),
        ("if a; then TP=1; else TP=2; fi\nvllm serve m -tp $TP", "needs $TP"),
        ('ARGS=(-tp 2)\nvllm serve m --enforce-eager "${ARGS[@]}"', "needs ${ARGS[@]}"),
        ("vllm serve m --port 1 $MORE", "$MORE"),
        ("vllm serve --port 1", "names no model"),
        ('vllm serve m -sc {"method": "mtp"}', "Check the quotes"),
        ("vllm serve m\n-sc '{", "line 2"),
        ("vllm serve m \\\n -tp 2\n --enforce-eager", "line 3"),
        ("vllm serve m -sc.method draft_model", "speculation.model is missing"),
        ("vllm serve --config gone.yaml", "gone.yaml"),
        ("model: m\n  port: 1", "line 2 is not valid YAML"),
        (b"vllm serve caf\xe9", "UTF-8"),
        ('if [ "$DEBUG" ]; then\n MORE=--enforce-eager\nfi\nvllm serve m $MORE', "needs $MORE"),
        ('MORE=\n[ "$DEBUG" ] && MORE=--enforce-eager\nvllm serve m $MORE', "needs $MORE"),
        ("test -f a ||\n TP=4\nvllm serve m -tp ${TP:-2}", "needs $TP"),
        ("case $1 in\n big) TP=8 ;;\nesac\nvllm serve m -tp $TP", "needs $TP"),
        ("case $1 in\n a) TP=8 ;;\n b) vllm serve m -tp $TP ;;\nesac", "needs $TP"),
        ("debug() { TP=1; }\nTP2=2\nvllm serve m -tp $TP", "needs $TP"),
        ("function debug {\n TP=1\n}\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\nfor TP in 2 4; do vllm serve m -tp $TP; done", "needs $TP"),
        ("TP=1\nwhile a; do vllm serve m -tp $TP; TP=2; done", "needs $TP"),
        ("big() { TP=8; }\nTP=2\nbig\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\na || TP=2 && vllm serve m -tp $TP", "needs $TP"),
        ("TP=1\na && TP=2 B=3\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\ncat <<END || TP=2\nEND\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\n((TP *= 2))\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\nprintf -v TP 2\nvllm serve m -tp $TP", "needs $TP"),
        ("TP=1\nread -r TP < size\nvllm serve m -tp $TP", "needs $TP"),
        ('sh -c "vllm serve m -tp $(nproc)"', "-tp needs $(...)"),
        ("vllm serve m --cudagraph-capture-sizes {1,2}", "needs a pattern"),
        ("vllm serve /hub/snapshots/*", "needs a pattern"),
        ("vllm serve m -tp <your size> --enforce-eager", "-tp needs a <placeholder>"),
        ("a\nb\nif c; then\nvllm serve m", "line 3 cannot be read"),
        ("a\nsh -c 'vllm serve \"m'", "in the script that line 2 gives to a shell"),
        ("cat > serve.sh <<END\nvllm serve m\nEND", "here-document"),
        ("vllm serve m --disable-log-stats $MORE", "$MORE"),
        ("vllm serve m --enforce-eager $AUTH", "$AUTH"),
        ("vllm serve m -sc.num_speculative_tokens 3", "no method and no model"),
        ("""vllm serve m -sc '{"method": "mtp", "a": [null]}'""", "a null"),
        ("[Service]\nExecStart=/bin/vllm serve %i", "needs %i"),
        ("[Service]\nEnvironmentFile=-gone\nExecStart=/bin/vllm serve m $OPTIONS", "needs $OPTIONS"),
        ("vllm serve m --nnodes 2 -tp 16", "attach"),
        ("vllm serve m -n=2", "attach"),
        ("vllm serve m --headless", "attach"),
        ("vllm serve m -dp 4 --data_parallel_size_local 2", "attach"),
        ("model: m\nnnodes: 2", "attach"),
        ("model: m\nimage: {repository: vllm/vllm-openai}", "a table under `image`"),
        ("image: {repository: vllm/vllm-openai}", "helm template"),
    ],
)
def test_what_is_unclear_is_named_and_nothing_is_written(tmp_path, monkeypatch, source, words):
    monkeypatch.setenv("MODEL", "from/the-shell")
    result, plan = init_from(tmp_path, source)
    assert result.exit_code == 2
    assert words in result.stderr
    assert plan is None


def test_paths_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/a b")
    plan = plan_of(tmp_path, 'vllm serve "$HOME/model" --chat-template ~/chat.jinja')
    assert plan["target"]["model"] == "/home/a b/model"
    assert plan["engine"]["args"] == ["--chat-template", "/home/a b/chat.jinja"]


def test_a_subshell_does_not_change_the_working_folder(tmp_path):
    write(tmp_path / "flags.yaml", "model: m")
    plan = plan_of(tmp_path, "(cd build && make)\nvllm serve --config flags.yaml")
    assert plan["target"] == {"model": "m"}


def test_standard_input(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path / "plan.toml"), "--from", "-"], input=LINE)
    assert tomllib.loads((tmp_path / "plan.toml").read_text())["target"] == {"model": "org/model"}


DOUBLING_ALIASES = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40))
DOUBLING_MERGES = "".join(f"k{n + 1}: &k{n + 1} {{<<: [*k{n}, *k{n}]}}\n" for n in range(40))
TOO_MUCH = {
    "aliases": (f"model: m\nk0: &k0 x\n{DOUBLING_ALIASES}", "aliases written out"),
    "merges": (f"model: m\nk0: &k0 {{a: 1}}\n{DOUBLING_MERGES}", "aliases written out"),
    "circle": ("model: m\nhf-overrides: &own [*own]", "refers to itself"),
    "deep YAML": ("model: m\nhf-overrides: " + "[" * 100 + "]" * 100, "nested more than 64"),
    "deep JSON": (f"vllm serve m --hf-overrides '{'[' * 5000}'", "nested more than 64"),
    "deep speculation": (f"vllm serve m -sc '{'[' * 5000}'", "nested more than 64"),
    "deep flag": (f"vllm serve m -sc.method mtp -sc{'.a' * 5000} 1", "nested more than 64"),
    "deep branches": ("if a; then\n" * 100 + "b\n" + "fi\n" * 100, "nested more than 64"),
    "deep substitutions": ("echo " + "${A:-" * 5000 + "}" * 5000, "nested more than 64"),
    "open branches": ("if a; then\n" * 100, "nothing closes"),
    "loops in loops": ("while a; do\n" * 40 + f"b {'c' * 5000}\n" + "done\n" * 40, "grows past"),
    "long pipeline": ("a|" * 1000, "250 pipes"),
    "stray brackets": (")" * 10_000, "too tangled"),
    "doubling variable": ("A=x\n" + "A=$A$A\n" * 60, "grows past"),
    "open quote": ('echo "' + "$(a)" * 200, "nothing closes"),
    "large file": ("#" * 200_000, "128 KiB"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_deployment_past_a_limit_is_refused(tmp_path, kind):
    source, words = TOO_MUCH[kind]
    result, _ = init_from(tmp_path, source)
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    "source",
    [
        "if a; then TP=2; vllm serve m -tp $TP; fi",
        "cd /gone && TP=2 && vllm serve m -tp $TP",
        "a && b\nTP=1\nTP=2\nvllm serve m -tp $TP",
        "TP=2\nif a; then TP=2; fi\nvllm serve m -tp ${TP:?}",
        'MORE=-tp\nMORE+=" 2"\nvllm serve m $MORE',
        ': "${TP:=2}"\nvllm serve m -tp ${TP:-4}',
        "vllm serve m -tp ${TP:-${GPUS:-2}}",
        "A=1 TP=2\nvllm serve m -tp $TP",
        "TP=2\n(TP=4)\nTP=8 a\nvllm serve m -tp $TP",
        "{ TP=2; }\nvllm serve m -tp $TP",
        "show() { local TP=8; }\nTP=2\nshow\nvllm serve m -tp $TP",
        "TP=4\nunset TP\nvllm serve m -tp ${TP-2}",
        "vllm serve m ${SIZES:--tp 2}",
        "cat <<END\nDon't run vllm serve other\nEND\nvllm serve m -tp 2",
        "OTHER=(\n  --enforce-eager  # (slow)\n)\nvllm serve m -tp 2",
        "a && vllm serve m > log 2>&1 -tp 2",
        'SIZE="${SIZES[$A,$B]:-}"\nvllm serve m -tp 2',
        "exec 3<>lock\nvllm serve m -tp 2",
        "vllm serve m --port <port> \\\n -tp 2",
        "vllm serve m \\  \n -t\\\np\N{NO-BREAK SPACE}2 \\",
        'COMMAND="vllm serve \'m\' -tp 2"\neval "$COMMAND"',
        "a && " * 100 + "vllm serve m -tp 2",
        "vllm serve m -tp 2 --served-model-name vllm serve",
        f"{DOCKER} m -tp 2 --served-model-name vllm",
        f"{DOCKER} --served-model-name team/vllm --model m -tp 2",
        f"{DOCKER} --served-model-name vllm serve --model m -tp 2",
        "vllm serve m -tp 2 --served-model-name docker run x",
        "grep -c 'vllm serve other' log\nvllm serve m -tp 2",
        "wc -c 'vllm serve other'\nvllm serve m -tp 2",
        "sudo -u vllm docker run --entrypoint vllm any/image serve m -tp 2",
        "docker run -e TP=2 --entrypoint /bin/sh any/image -c 'vllm serve m -tp $TP'",
        "python -m vllm.entrypoints.cli.main serve m -tp 2",
    ],
)
def test_what_is_certain_is_taken(tmp_path, source):
    plan = plan_of(tmp_path, source)
    assert plan["target"] == {"model": "m"}
    assert plan["engine"] == {"args": ["-tp", "2"]}


@pytest.mark.parametrize(
    "source",
    [
        "/usr/bin/env VLLM_A=1 vllm serve m",
        "nohup env -i VLLM_A=1 vllm serve m",
        "declare -x VLLM_A=1\nvllm serve m",
        'export "VLLM_A=1"\nvllm serve m',
        "set -a\n. ./variables\nset +a\nvllm serve m",
        "export VLLM_A=1 VLLM_B=1\nunset VLLM_B\nvllm serve m",
        "docker run --env-file variables vllm/vllm-openai m",
        "docker run -eVLLM_A=1 vllm/vllm-openai m",
        "[Service]\nEnvironment=VLLM_A=1\nExecStart=-/opt/bin/vllm serve m",
        "[Service]\nEnvironmentFile=-variables\nEnvironment=VLLM_A=0\nExecStart=vllm serve m",
        "[Service]\nEnvironment=VLLM_B=1\nEnvironment=\nExecStart=@/bin/env name VLLM_A=1 vllm serve m",
        "[Service]\nEnvironment=VLLM_A=1\nExecStart=/bin/bash -c 'source bin/activate && exec vllm serve m'",
    ],
)
def test_each_way_of_setting_a_variable_reaches_the_plan(tmp_path, source):
    write(tmp_path / "variables", "# For the engine\nVLLM_A=1\n")
    assert plan_of(tmp_path, source)["engine"]["env"] == {"VLLM_A": "1"}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("if a; then export VLLM_A=1; fi\nvllm serve m", "Left out VLLM_A: it has no single value"),
        ("export VLLM_A\nvllm serve m", "Left out VLLM_A"),
        ("docker run -e VLLM_A vllm/vllm-openai m", "Left out VLLM_A"),
        ("go() { vllm serve m; }\nexport VLLM_A=1\ngo", "Left out VLLM_A"),
        ("TP=1\ngo() { vllm serve m -tp $TP; }\nTP=2\ngo", "$TP is set again"),
        ("TP=1\ngo() { vllm serve m -tp $TP; }\nTP=2 go", "$TP is set again"),
        ("export VLLM_A=1\ngo() { vllm serve m; }\nVLLM_A=2\ngo", "$VLLM_A is set again"),
        ("source gone.sh\nvllm serve m", "Could not read gone.sh"),
        ("source serve\n", "nested more than 64"),
        ("export $(cat .env)\nvllm serve m", "names it computes"),
        ("[Service]\nEnvironmentFile=-gone\nExecStart=vllm serve m", "Could not read gone"),
        ("vllm serve m -tp ${TP:-2}", "default for $TP"),
        ("model: m\nenable_prefix_caching: false", "vLLM ignores it too"),
        ('vllm serve m "$@"', "its own arguments"),
        ("vllm serve org/unknown", "Could not read the config.json of org/unknown"),
    ],
)
def test_a_doubt_gets_a_note(tmp_path, source, words):
    assert words in output_of(tmp_path, source)


UNIT = """[Unit]
Description=The team's vllm serve unit

[Service]
Environment="VLLM_A=a b" 'SIZES=-tp 2' \\
  VLLM_SHARE=50%%
EnvironmentFile=variables
ExecStartPre=/bin/vllm serve --help
ExecStart=/bin/vllm serve old
; A drop-in follows.
ExecStart=
ExecStart=+/opt/bin/vllm serve ${MODEL} $SIZES \\
# --enforce-eager \\
  --hf-overrides '{"a": "$$b"}' --chat-template "{{ \\"x\\" }}"
"""


def test_a_systemd_unit_is_read_by_its_own_rules(tmp_path):
    write(tmp_path / "variables", 'MODEL = "org/model"\nVLLM_B=it\'s plain\n')
    plan = plan_of(tmp_path, UNIT)
    assert plan["target"] == {"model": "org/model"}
    assert plan["engine"]["args"] == [
        *("-tp", "2", "--hf-overrides", '{"a": "$b"}', "--chat-template", '{{ "x" }}'),
    ]
    assert plan["engine"]["env"] == {"VLLM_A": "a b", "VLLM_SHARE": "50%", "VLLM_B": "it's plain"}


def test_paths_begin_in_the_working_folder_of_the_deployment(tmp_path):
    (tmp_path / "service/models/big").mkdir(parents=True)
    write(tmp_path / "service/flags.yaml", "model: models/big")
    unit = f"[Service]\nWorkingDirectory={tmp_path}/service\nExecStart=vllm serve --config flags.yaml"
    assert plan_of(tmp_path, unit)["target"] == {"model": f"{tmp_path}/service/models/big"}


@pytest.mark.parametrize(
    ("flags", "args"),
    [
        ("""--hf-overrides '{"video_token": "<v>"}'""", ["--hf-overrides", '{"video_token": "<v>"}']),
        ("""--a ${A:-'{"b": 1}'}""", ["--a", '{"b": 1}']),
        (r"""--a "é \$b\n"'$c'\ d "" """, ["--a", r"é $b\n$c d", ""]),
        ("--generation-config auto", ["--generation-config", "auto"]),
        ("--override-generation-config.top_k 5", ["--override-generation-config.top_k", "5"]),
        ("-tp 1 --tensor-parallel-size 2 -tp 4", ["-tp", "4"]),
        ("-cc.custom_ops+ a -cc.custom_ops+ b", ["-cc.custom_ops+", "a", "-cc.custom_ops+", "b"]),
        ("--max-num-batched-token 16000", ["--max-num-batched-tokens", "16000"]),
        ("--api-k marker --nnodes 1", ["--nnodes", "1"]),
        ("--a 'http://b/?x=1&token=marker&y=2'", ["--a", "http://b/?x=1&token=${ENGINE_SECRET_1}&y=2"]),
        ("--a.b.password marker", ["--a.b.password", "${ENGINE_SECRET_1}"]),
        ('--a "redis://:$WORD@b"', ["--a", "redis://:${WORD}@b"]),
        ('--a "b/$MY_TOKEN"', ["--a", "b/${MY_TOKEN}"]),
        ("--a.password ${MY_TOKEN:-marker}", ["--a.password", "${MY_TOKEN}"]),
    ],
)
def test_flags_stay_as_they_are_but_for_their_secrets(tmp_path, flags, args):
    assert plan_of(tmp_path, f"vllm serve m {flags}")["engine"]["args"] == args


def checkpoint_with_config(folder, **config):
    folder.mkdir()
    write(folder / "config.json", json.dumps(config))


def test_a_speculators_checkpoint_drafts_for_its_verifier(tmp_path):
    settings = {"verifier": {"name_or_path": "org/big"}, "proposal_methods": [{"speculative_tokens": 5}]}
    checkpoint_with_config(tmp_path / "head", speculators_model_type="dflash2", speculators_config=settings)
    plan = plan_of(tmp_path, "vllm serve head -sc.attention_backend FLASH_ATTN")
    assert plan["target"] == {"model": "org/big"}
    assert plan["baseline"]["speculation"] == {
        "method": "dflash",
        "model": "head",
        "num_speculative_tokens": 5,
        "attention_backend": "FLASH_ATTN",
    }


@pytest.mark.parametrize(
    ("name", "config", "method"),
    [
        ("head", {"architectures": ["DFlashDraftModel"]}, "dflash"),
        ("eagle3-like", {"architectures": ["Qwen3DSparkModel"]}, "dspark"),
        ("head", {"model_type": "deepseek_mtp"}, "mtp"),
        ("EAGLE-small", {}, "eagle"),
        ("small_eagle3", {}, "eagle3"),
        ("beagle", {"architectures": ["LlamaForCausalLM"]}, "draft_model"),
        ("org/small-DFlash", None, "dflash"),
    ],
)
def test_a_head_with_no_method_gets_the_one_that_vllm_finds(tmp_path, name, config, method):
    if config is not None:
        checkpoint_with_config(tmp_path / name, **config)
    plan = plan_of(tmp_path, f"vllm serve m --spec-model {name} --spec-tokens 3")
    assert plan["speculation"]["method"] == method


def test_adapters_stay_in_the_plan_and_are_listed(tmp_path):
    result, plan = init_from(tmp_path, "vllm serve m --enable-lora --lora-modules sql=/a chat=/b")
    assert plan["engine"]["args"] == ["--enable-lora", "--lora-modules", "sql=/a", "chat=/b"]
    assert 'adapters sql, chat. Give each [[workload]] model = "ADAPTER"' in result.stdout
