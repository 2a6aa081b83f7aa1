"""How a user already serves, as far as it may stand in a plan."""

import contextlib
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
from paircard_servers.engines.vllm.implied_speculation import with_implied_speculation
from paircard_servers.engines.vllm.serve_command import serve_command
from paircard_servers.engines.vllm.yaml_settings import Flag, yaml_flags
from paircard_servers.startup.reading import UNKNOWN, DeploymentReader, StartCommand, shown, unknown_in
from paircard_servers.variables import REFERENCE

_KEPT_VARIABLE = re.compile(
    r"(VLLM|NCCL|PYTORCH|TORCH|OMP)_(?!HOST_IP$|PORT$|CONFIGURE_LOGGING$|LOGGING_)\w+"
)
_SPECULATIVE_CONFIG = ("--speculative-config", "-sc")
# The flags that are left out and take no value. A variable after one of them holds other flags.
_REFUSED_SWITCHES = ("--disable-log-stats", "--use-v2-block-manager", "--speculative-disable-mqa-scorer")
# While the rule for secrets is asked about a flag, this stands for each of its unknown variables.
_STAND_IN = "Unknown0123456789"


def read_deployment(text: str, read_file: Callable[[str], str], base: Path) -> Deployment:
    reader = DeploymentReader(read_file)
    command = StartCommand(1, [], {})
    if (flags := yaml_flags(text, reader.notes)) is None:
        command = serve_command(text, reader)
        flags = _flags(command.words, reader.notes)
    flags = _last_mentions([*_config_flags(flags, command, reader), *flags])
    if flag := flag_of_several_machines([word for name, values in flags for word in (name, *values)]):
        raise InputError(f"{flag} makes this one part of a larger service, and {ATTACH}.")
    found = _sorted_into_plan(flags, base / command.folder if command.folder else None, reader.notes)
    env = _kept_variables(command.variables, reader.notes)
    if reader.defaults:
        names = ", ".join(sorted(reader.defaults))
        reader.notes.append(
            f"Took the script's default for {names}. If your service sets another, correct it."
        )
    found = with_implied_speculation(found._replace(env=env, notes=list(dict.fromkeys(reader.notes))), base)
    if found.speculation.get("model") in ("ngram", "[ngram]"):
        del found.speculation["model"]
    if adapters := lora_adapters(found.args):
        found.notes.append(
            f'It serves the LoRA adapters {", ".join(adapters)}. Give each [[workload]] model = "ADAPTER" '
            f'with one of them, or model = "{found.model}" for the base model.'
        )
    return found


def _flags(words: list[str], notes: list[str]) -> list[Flag]:
    flags: list[Flag] = [("--model", [])]
    for word in words:
        if re.match(r"--?[A-Za-z][^\s=]*(=|$)", word):
            flag, equals, value = word.partition("=")
            flags.append((_known("A flag's name", flag), [value] if equals else []))
        elif UNKNOWN.fullmatch(word) and shown(word) in ("$@", "$*"):
            notes.append("The script passes on its own arguments. Add any that you give it to engine.args.")
        else:
            flags[-1][1].append(word)
    return flags if flags[0][1] else flags[1:]


def _config_flags(flags: list[Flag], command: StartCommand, reader: DeploymentReader) -> Iterator[Flag]:
    for flag, values in flags:
        if full_name(flag) == "--config":
            path = _only_value(flag, values)
            text = reader.read(path, command.folder)
            reader.count(8 * len(text))  # YAML is slow to read.
            try:
                settings = yaml_flags(text, reader.notes)
            except InputError as error:
                raise InputError(f"{flag} {path}: {error}") from None
            if settings is None:
                raise InputError(f"{flag} {path} holds no YAML settings. Correct that file.")
            yield from settings


def _last_mentions(flags: list[Flag]) -> list[Flag]:
    """As in vLLM, the last mention of a flag counts. One that ends in + adds to a list."""
    last: dict[str | int, Flag] = {}
    for at, (flag, values) in enumerate(flags):
        key = at if flag.endswith("+") else flag.replace("_", "-")
        _, replaced = last.pop(key, (flag, []))
        _refuse_hidden_flags(flag, replaced)
        last[key] = flag, values
    return [(flag, values) for flag, values in last.values() if full_name(flag) != "--config"]


def _refuse_hidden_flags(flag: str, dropped: list[str]) -> None:
    """A variable that follows a flag's value may hold further flags."""
    for value in dropped if full_name(flag) in _REFUSED_SWITCHES else dropped[1:]:
        if not names_a_secret(unknown_in(value) or ""):
            _known(f"What follows {flag}", value)


def _sorted_into_plan(flags: list[Flag], folder: Path | None, notes: list[str]) -> Deployment:
    named, args, speculation_flags = dict[str, str](), list[str](), list[tuple[str, str]]()
    secret_names = (f"ENGINE_SECRET_{number}" for number in range(1, 1 << 20))
    for flag, values in flags:
        name = full_name(flag)
        refusal = next((reason for names, reason in REFUSED.items() if name in names), None)
        if folder:
            values = [_in_folder(value, folder) for value in values]
        if name in ("--model", "--revision"):
            named[name] = _only_value(flag, values)
        elif name in (*_SPECULATIVE_CONFIG, *SPECULATION_FLAGS):
            values = _from_the_shell(flag, values, secret_names, notes)
            speculation_flags.append((flag, _only_value(flag, values)))
        elif refusal:
            _refuse_hidden_flags(flag, values)
            notes.append(f"Left out {flag}: {refusal.partition('. ')[0]}.")
        else:
            args += [flag, *(_known(flag, one) for one in _from_the_shell(flag, values, secret_names, notes))]
    if "--model" not in named:
        raise InputError(
            "it names no model right after `vllm serve`, or under `model:`. Put the model there."
        )
    return Deployment(
        named["--model"], named.get("--revision"), args, {}, _speculation(speculation_flags), []
    )


def _in_folder(value: str, folder: Path) -> str:
    """A relative path begins in the deployment's working folder, which the plan's will not be."""
    is_path = re.search(r"[/.]\w", value) and os.path.exists(folder / value)
    return str((folder / value).absolute()) if is_path else value


def _from_the_shell(flag: str, values: list[str], new_names: Iterator[str], notes: list[str]) -> list[str]:
    """The values with `${NAME}` in the place of each secret."""
    trial = [UNKNOWN.sub(lambda found: f"{_STAND_IN}{found[1].lstrip('$')}", value) for value in values]
    secret_variables = set(re.findall(rf"{_STAND_IN}(\w+)", " ".join(secrets_in([flag, *trial]))))

    def reference(found: re.Match[str]) -> str:
        name = found[1].lstrip("$")
        # A variable that is a whole word may hold further flags, whatever its name is.
        is_secret = name in secret_variables or (names_a_secret(name) and found[0] != found.string)
        return f"${{{name}}}" if is_secret and name.isidentifier() else found[0]

    values = [_known(flag, UNKNOWN.sub(reference, value)) for value in values]
    cleaned: list[str] = without_secrets([flag, *values], lambda _: f"${{{next(new_names)}}}")[1:]
    if names := dict.fromkeys(name for value in cleaned for name in REFERENCE.findall(value)):
        notes.append(f"{flag} holds a secret, and plans are saved. Export it as {' and '.join(names)}.")
    return cleaned


def _kept_variables(variables: dict[str, str], notes: list[str]) -> dict[str, str]:
    kept = {}
    for name, value in variables.items():
        if (names_a_secret(name) and secrets_in({name: value})) or secrets_in(shown(value)):
            reason = ": it looks like a secret, and plans are saved"
        elif unknown_in(value):
            reason = ": it has no single value here"
        elif _KEPT_VARIABLE.fullmatch(name):
            kept[name] = value
            continue
        else:
            reason = ""
        notes.append(f"Left out {shown(name)}{reason}. Export it if the server needs it.")
    return kept


def _only_value(flag: str, values: list[str]) -> str:
    known = [_known(flag, value) for value in values]
    if len(known) != 1:
        raise InputError(f"{flag} has {len(known)} values and takes one. Check the quotes around it.")
    return known[0]


def _known(flag: str, value: str) -> str:
    if missing := unknown_in(value):
        raise InputError(
            f"{flag} needs {missing}, which has no single value here: it is set elsewhere, computed, "
            "or set in a branch that may not run. Write the value in its place."
        )
    return value


def _json(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text)
    return text


def _speculation(flags: list[tuple[str, str]]) -> dict[str, Any]:
    """As in vLLM, dotted flags together replace the JSON, and the separate flags add to it."""
    whole, dotted, separate = dict[str, Any](), dict[str, Any](), dict[str, Any]()
    for flag, text in flags:
        value = _json(text)
        if key := SPECULATION_FLAGS.get(full_name(flag)):
            separate[key] = value
        elif "." in flag:
            _, *outer, key = flag.split(".")
            table = dotted
            for name in outer:
                if not isinstance(table.get(name), dict):
                    table[name] = {}
                table = table[name]
            table[key] = value
        elif isinstance(value, dict):
            whole = value
        else:
            raise InputError(f"{flag} is not a JSON object. Check the quotes around it.")
    table = (dotted or whole) | separate
    if isinstance(tokens := table.get("num_speculative_tokens"), str):  # vLLM takes it in quotes too.
        table["num_speculative_tokens"] = _json(tokens)
    return {key.replace("-", "_"): value for key, value in table.items() if value is not None}
