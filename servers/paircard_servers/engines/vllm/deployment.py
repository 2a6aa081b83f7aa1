"""How a user already serves, as far as it may stand in a plan."""

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError, names_a_secret, secrets_in, without_secrets
from paircard_servers.engines.interface import Deployment
from paircard_servers.engines.vllm.flags import (
    ATTACH,
    REFUSED,
    SPECULATION_FLAGS,
    flag_of_several_machines,
    full_name,
    lora_adapters,
)
from paircard_servers.engines.vllm.implied_speculation import NGRAM_AS_MODEL, with_implied_speculation
from paircard_servers.engines.vllm.serve_command import serve_command
from paircard_servers.engines.vllm.yaml_settings import Flag, yaml_flags
from paircard_servers.startup.reading import (
    UNKNOWN,
    DeploymentReader,
    StartCommand,
    first_unknown,
    unknown,
    without_marks,
)
from paircard_servers.variables import REFERENCE

_KEPT_VARIABLE = re.compile(
    r"(VLLM|NCCL|PYTORCH|TORCH|OMP)_(?!HOST_IP$|PORT$|CONFIGURE_LOGGING$|LOGGING_)\w+"
)
_SPECULATIVE_CONFIG = ("--speculative-config", "-sc")
# The flags that are left out and take no value. A variable after one of them holds other flags.
_REFUSED_SWITCHES = ("--disable-log-stats",)
# While the rule for secrets is asked about a flag, this stands for each of its unknown variables.
_STAND_IN = "Unknown0123456789"


def read_deployment(text: str, read_file: Callable[[str], str], base: Path) -> Deployment:
    """`read_file` gives the text of a file that the deployment names. Relative paths begin in `base`."""
    reader = DeploymentReader(read_file)
    flags = yaml_flags(text, reader.notes)
    if flags is None:
        command = serve_command(text, reader)
        flags = _flags_in_words(command.words, reader.notes)
    else:
        command = StartCommand(line=1, words=[], variables={})
    flags = _last_mentions([*_config_flags(flags, command, reader), *flags])
    if flag := flag_of_several_machines([word for name, values in flags for word in (name, *values)]):
        raise InputError(f"{flag} makes this one part of a larger service, and {ATTACH}.")
    working_folder = base / command.folder if command.folder else None
    deployment = _sorted_into_plan(flags, working_folder, reader.notes)
    env = _kept_variables(command.variables, reader.notes)
    if reader.defaulted_variables:
        names = ", ".join(sorted(reader.defaulted_variables))
        reader.notes.append(
            f"Took the script's default for {names}. If your service sets another, correct it."
        )
    deployment = deployment._replace(env=env, notes=list(dict.fromkeys(reader.notes)))
    deployment = with_implied_speculation(deployment, base)
    if deployment.speculation.get("model") in NGRAM_AS_MODEL:
        del deployment.speculation["model"]
    if adapters := lora_adapters(deployment.args):
        deployment.notes.append(
            f'It serves the LoRA adapters {", ".join(adapters)}. Give each [[workload]] model = "ADAPTER" '
            f'with one of them, or model = "{deployment.model}" for the base model.'
        )
    return deployment


def _flags_in_words(words: list[str], notes: list[str]) -> list[Flag]:
    """Each flag with its values. The words before the first flag are the values of --model."""
    model = Flag("--model", [])
    flags = [model]
    for word in words:
        if re.match(r"--?[A-Za-z][^\s=]*(=|$)", word):
            name, equals, value = word.partition("=")
            flags.append(Flag(_require_known("A flag's name", name), [value] if equals else []))
        elif word in (unknown("$@"), unknown("$*")):
            notes.append("The script passes on its own arguments. Add any that you give it to engine.args.")
        else:
            flags[-1].values.append(word)
    return flags if model.values else flags[1:]


def _config_flags(flags: list[Flag], command: StartCommand, reader: DeploymentReader) -> Iterator[Flag]:
    """The flags in the files that --config names."""
    for flag, values in flags:
        if full_name(flag) == "--config":
            path = _only_value(flag, values)
            text = reader.read(path, command.folder)
            reader.count_work(8 * len(text))  # YAML is slow to read.
            try:
                settings = yaml_flags(text, reader.notes)
            except InputError as error:
                raise InputError(f"{flag} {path}: {error}") from None
            if settings is None:
                raise InputError(f"{flag} {path} holds no YAML settings. Correct that file.")
            yield from settings


def _last_mentions(flags: list[Flag]) -> list[Flag]:
    """As in vLLM, the last mention of a flag counts. One that ends in + adds to a list."""
    last_mentions: dict[str | int, Flag] = {}
    for position, flag in enumerate(flags):
        key = position if flag.name.endswith("+") else flag.name.replace("_", "-")
        if key in last_mentions:
            _refuse_hidden_flags(flag.name, last_mentions.pop(key).values)
        last_mentions[key] = flag
    return [flag for flag in last_mentions.values() if full_name(flag.name) != "--config"]


def _refuse_hidden_flags(flag: str, dropped_values: list[str]) -> None:
    """A variable that follows a flag's value may hold further flags, so it is not dropped with the flag."""
    takes_a_value = full_name(flag) not in _REFUSED_SWITCHES
    further_words = dropped_values[1:] if takes_a_value else dropped_values
    for word in further_words:
        if not names_a_secret(first_unknown(word) or ""):
            _require_known(f"What follows {flag}", word)


def _sorted_into_plan(flags: list[Flag], working_folder: Path | None, notes: list[str]) -> Deployment:
    """Each flag goes to the target, to the speculation or to the engine's arguments, or is left out."""
    target: dict[str, str] = {}
    args: list[str] = []
    speculation_flags: list[tuple[str, str]] = []
    secret_names = (f"ENGINE_SECRET_{number}" for number in itertools.count(1))
    for flag, values in flags:
        name = full_name(flag)
        refusal = next((reason for names, reason in REFUSED.items() if name in names), None)
        if working_folder:
            values = [_in_folder(value, working_folder) for value in values]
        if name in ("--model", "--revision"):
            target[name] = _only_value(flag, values)
        elif name in (*_SPECULATIVE_CONFIG, *SPECULATION_FLAGS):
            values = _with_secrets_as_variables(flag, values, secret_names, notes)
            speculation_flags.append((flag, _only_value(flag, values)))
        elif refusal:
            _refuse_hidden_flags(flag, values)
            notes.append(f"Left out {flag}: {refusal.partition('. ')[0]}.")
        else:
            args += [flag, *_with_secrets_as_variables(flag, values, secret_names, notes)]
    if "--model" not in target:
        raise InputError(
            "it names no model right after `vllm serve`, or under `model:`. Put the model there."
        )
    return Deployment(
        model=target["--model"],
        revision=target.get("--revision"),
        args=args,
        env={},
        speculation=_speculation(speculation_flags),
        notes=[],
    )


def _in_folder(value: str, folder: Path) -> str:
    """A relative path begins in the deployment's working folder, which the plan's will not be."""
    is_path = re.search(r"[/.]\w", value) and os.path.exists(folder / value)
    return str((folder / value).absolute()) if is_path else value


def _with_secrets_as_variables(
    flag: str, values: list[str], new_names: Iterator[str], notes: list[str]
) -> list[str]:
    """The values with `${NAME}` in the place of each secret. Any other unknown value is refused."""
    with_stand_ins = [UNKNOWN.sub(lambda match: _STAND_IN + match[1].lstrip("$"), value) for value in values]
    secret_variables = set(re.findall(rf"{_STAND_IN}(\w+)", " ".join(secrets_in([flag, *with_stand_ins]))))

    def reference_if_secret(placeholder: re.Match[str]) -> str:
        name = placeholder[1].lstrip("$")
        # A variable that is a whole word may hold further flags, whatever its name is.
        is_whole_word = placeholder[0] == placeholder.string
        is_secret = name in secret_variables or (names_a_secret(name) and not is_whole_word)
        return f"${{{name}}}" if is_secret and name.isidentifier() else placeholder[0]

    values = [_require_known(flag, UNKNOWN.sub(reference_if_secret, value)) for value in values]
    cleaned: list[str] = without_secrets([flag, *values], lambda _: f"${{{next(new_names)}}}")[1:]
    names = dict.fromkeys(name for value in cleaned for name in REFERENCE.findall(value))
    if names:
        notes.append(f"{flag} holds a secret, and plans are saved. Export it as {' and '.join(names)}.")
    return cleaned


def _kept_variables(variables: dict[str, str], notes: list[str]) -> dict[str, str]:
    """The variables that go into engine.env. Each of the others gets a note."""
    kept = {}
    for name, value in variables.items():
        if (names_a_secret(name) and secrets_in({name: value})) or secrets_in(without_marks(value)):
            reason = ": it looks like a secret, and plans are saved"
        elif first_unknown(value):
            reason = ": it has no single value here"
        elif _KEPT_VARIABLE.fullmatch(name):
            kept[name] = value
            continue
        else:
            reason = ""
        notes.append(f"Left out {without_marks(name)}{reason}. Export it if the server needs it.")
    return kept


def _only_value(flag: str, values: list[str]) -> str:
    known = [_require_known(flag, value) for value in values]
    if len(known) != 1:
        raise InputError(f"{flag} has {len(known)} values and takes one. Check the quotes around it.")
    return known[0]


def _require_known(subject: str, value: str) -> str:
    """The value, if no part of it is unknown. `subject` begins the error's sentence."""
    if missing := first_unknown(value):
        raise InputError(
            f"{subject} needs {missing}, which has no single value here: it is set elsewhere, computed, "
            "or set in a branch that may not run. Write the value in its place."
        )
    return value


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _speculation(flags: list[tuple[str, str]]) -> dict[str, Any]:
    """As in vLLM, dotted flags together replace the JSON, and the separate flags add to it."""
    from_json: dict[str, Any] = {}
    from_dotted_flags: dict[str, Any] = {}
    from_separate_flags: dict[str, Any] = {}
    for flag, text in flags:
        value = _json_or_text(text)
        if key := SPECULATION_FLAGS.get(full_name(flag)):
            from_separate_flags[key] = value
        elif "." in flag:
            _set_nested(from_dotted_flags, flag.split(".")[1:], value)
        elif isinstance(value, dict):
            from_json = value
        else:
            raise InputError(f"{flag} is not a JSON object. Check the quotes around it.")
    table = (from_dotted_flags or from_json) | from_separate_flags
    draft_tokens = table.get("num_speculative_tokens")
    if isinstance(draft_tokens, str):  # vLLM takes the number in quotes too.
        table["num_speculative_tokens"] = _json_or_text(draft_tokens)
    return {key.replace("-", "_"): value for key, value in table.items() if value is not None}


def _set_nested(table: dict[str, Any], keys: list[str], value: Any) -> None:
    for key in keys[:-1]:
        if not isinstance(table.get(key), dict):
            table[key] = {}
        table = table[key]
    table[keys[-1]] = value
