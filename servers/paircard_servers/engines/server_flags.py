"""One server's flags and variables, sorted into the parts of a plan and cleared of secrets."""

import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from paircard_loadgen import InputError, names_a_secret, secrets_in, without_secrets
from paircard_servers.engines.arguments import ATTACH
from paircard_servers.engines.command_line import CommandLine, Deployment, SecretNames, StatedFlag
from paircard_servers.startup.container import Container
from paircard_servers.startup.finding import OWN_ARGUMENTS, FoundServer
from paircard_servers.startup.reading import UNKNOWN, DeploymentReader, first_unknown, without_marks
from paircard_servers.startup.settings_file import settings_in
from paircard_servers.startup.shell import CONDA_ENV, VIRTUAL_ENV
from paircard_servers.variables import REFERENCE

# While the rule for secrets is asked about a flag, this stands for each of its unknown variables.
_STAND_IN = "Unknown0123456789"


class ServerReading:
    """Makes a deployment of one server's command. Relative paths begin in `base`."""

    def __init__(
        self, command_line: CommandLine, server: FoundServer, reader: DeploymentReader, base: Path
    ) -> None:
        self._command_line = command_line
        self._command = server.command
        self._container = server.container
        self._reader = reader
        self._base = base
        self._left_out: dict[str, str] = {}

    def stated_flags(self) -> list[StatedFlag]:
        """Each flag of the command with its values. The words before the first flag are the model."""
        model = StatedFlag(self._command_line.model_flags[0], [])
        flags = [model]
        for word in self._command.words:
            if re.match(r"--?[A-Za-z][^\s=]*(=|$)", word):
                name, equals, value = word.partition("=")
                flags.append(StatedFlag(self._known("A flag's name", name), [value] if equals else []))
            elif joined := re.match(r"\s*+(--[A-Za-z][\w.-]*+)(\s|$)", word):
                raise InputError(
                    f"{joined[1]} has white space within its word, so the server would not know it. "
                    "Give a flag and its value as two items, or join them with `=`."
                )
            elif word in OWN_ARGUMENTS:
                self._reader.notes.append(
                    "The script passes on its own arguments. Add any that you give it to engine.args."
                )
            else:
                flags[-1].values.append(word)
        return flags if model.values else flags[1:]

    def deployment(self, stated: list[StatedFlag], secret_names: SecretNames) -> Deployment:
        flags = self._last_mentions([*self._config_flags(stated), *stated])
        words = [word for name, values in flags for word in (name, *values)]
        spread_by = self._container and self._container.spread_by
        if cause := spread_by or self._command_line.flag_of_several_machines(words):
            raise InputError(f"{cause} makes this one part of a larger service, and {ATTACH}.")
        deployment = self._sorted_into_plan(flags, secret_names)
        env = self._kept_variables()
        if self._reader.defaulted_variables:
            names = ", ".join(sorted(self._reader.defaulted_variables))
            self._reader.notes.append(
                f"Took the default for {names}. If your service sets another, correct it."
            )
        notes = list(dict.fromkeys(self._reader.notes))
        deployment = deployment._replace(env=env, notes=notes, left_out=self._left_out)
        return self._command_line.completed(deployment, self._base)

    def _config_flags(self, flags: list[StatedFlag]) -> Iterator[StatedFlag]:
        """The flags in the files of settings that the command names."""
        for flag, values in flags:
            if self._command_line.full_name(flag) != self._command_line.config_flag:
                continue
            path = self._only_value(flag, values)
            if self._container:
                try:
                    text = self._container.reader_inside(self._reader).read(path, self._command.folder)
                except InputError as error:
                    raise InputError(
                        f"{flag}: {str(error).rstrip('.')}. Or put its flags in the command."
                    ) from None
            else:
                text = self._reader.read(path, self._command.folder)
            self._reader.count_work(8 * len(text))  # YAML is slow to read.
            try:
                settings = settings_in(text)
                if settings is None:
                    raise InputError("it holds no YAML settings. Correct that file.")
                yield from self._command_line.settings_flags(settings, self._reader.notes)
            except InputError as error:
                raise InputError(f"{flag} {path}: {error}") from None

    def _shared_name(self, flag: str) -> str:
        _, dot, key = flag.partition(".")
        name = self._command_line.full_name(flag)
        is_model = name in self._command_line.model_flags
        return self._command_line.model_flags[0] if is_model else name + dot + key.replace("_", "-")

    def _last_mentions(self, flags: list[StatedFlag]) -> list[StatedFlag]:
        """As in the engines, the last mention of a flag counts. One that ends in + adds to a list."""
        last_mentions: dict[str | int, StatedFlag] = {}
        for position, flag in enumerate(flags):
            key = (
                position if flag.name.endswith("+") else re.sub("^--no-", "--", self._shared_name(flag.name))
            )
            if key in last_mentions:
                self._refuse_hidden_flags(flag.name, last_mentions.pop(key).values)
            last_mentions[key] = flag
        last_mentions.pop(self._command_line.config_flag, None)
        return list(last_mentions.values())

    def _refuse_hidden_flags(self, flag: str, dropped_values: list[str]) -> None:
        """A variable that follows a flag's value may hold further flags, so it is not dropped with it."""
        takes_a_value = self._command_line.full_name(flag) not in self._command_line.refused_switches
        further_words = dropped_values[1:] if takes_a_value else dropped_values
        for word in further_words:
            if not names_a_secret(first_unknown(word) or ""):
                self._known(f"What follows {flag}", word)

    def _sorted_into_plan(self, flags: list[StatedFlag], secret_names: SecretNames) -> Deployment:
        """Each flag goes to the target, to the speculation or to the engine's arguments, or is left out."""
        command_line = self._command_line
        model = revision = None
        kept: dict[str, list[str]] = {}
        speculation_flags = []
        for flag, values in flags:
            name = command_line.full_name(flag)
            if names_a_secret(flag) and not names_a_secret(name) and "." not in flag:
                flag = name  # It is cut short, as --max-num-batched-token is.
            refusal = next((reason for names, reason in command_line.refused.items() if name in names), None)
            if name in command_line.model_flags:
                model = self._only_value(flag, self._on_the_host(flag, values))
                if self._container and (stored := self._container.hub_models.get(values[0].rstrip("/"))):
                    revision = revision or stored[1] or None
            elif name == command_line.revision_flag:
                revision = self._only_value(flag, values)
            elif refusal and not command_line.sets_speculation(name):
                self._refuse_hidden_flags(flag, values)
                self._reader.notes.append(f"Left out {flag}: {refusal.partition('. ')[0]}.")
            else:
                values = self._with_secrets_as_variables(flag, self._on_the_host(flag, values), secret_names)
                if command_line.sets_speculation(name):
                    speculation_flags.append(StatedFlag(flag, values))
                else:
                    kept.setdefault(self._shared_name(flag), []).extend([flag, *values])
        if not model:
            raise InputError(
                f"it names no model right after `{command_line.command}`, "
                f"or with {command_line.model_flags[0]}. Put the model there."
            )
        speculation = command_line.speculation(speculation_flags)
        return Deployment(
            model, revision, kept, env={}, speculation=speculation, notes=[], first_try=command_line.first_try
        )

    def _on_the_host(self, flag: str, values: list[str]) -> list[str]:
        """The values with each path as it is reached from the plan's folder, where that can be told."""
        if self._container:
            self._note_paths_inside(self._container, flag, values)
            return [self._outside_container(self._container, value) for value in values]
        if self._command.folder:
            return [_in_folder(value, self._base / self._command.folder) for value in values]
        return values

    def _outside_container(self, container: Container, value: str) -> str:
        """A relative path begins in the container's working folder, which may be one of the host's."""
        outside = container.with_host_paths(value)
        if outside != value:
            return _in_folder(outside, self._base)
        folder = container.with_host_paths(self._command.folder)
        return value if folder == self._command.folder else _in_folder(value, self._base / folder)

    def _note_paths_inside(self, container: Container, flag: str, values: list[str]) -> None:
        for value in values:
            self._reader.count_work(value.count("/") * (len(container.mounts) + len(container.volumes)))
            for path, holder in container.paths_inside(value).items():
                is_route = holder == "the container" and not re.search(
                    r"model|lora|config|\.\w+$", flag + path
                )
                if is_route or first_unknown(path):
                    continue
                self._left_out[f"what {path} holds"] = holder + container.files.get(path, "")
                self._reader.notes.append(
                    f"{flag} names {path}, which lies in {without_marks(holder)}. If it has another path "
                    "where paircard runs, or an id on the hub, write that in the plan."
                )

    def _with_secrets_as_variables(self, flag: str, values: list[str], names: SecretNames) -> list[str]:
        """The values with `${NAME}` in the place of each secret. Any other unknown value is refused."""
        stand_ins = [UNKNOWN.sub(lambda match: _STAND_IN + match[1].lstrip("$"), value) for value in values]
        secret_variables = set(re.findall(rf"{_STAND_IN}(\w+)", " ".join(secrets_in([flag, *stand_ins]))))

        def reference_if_secret(placeholder: re.Match[str]) -> str:
            name = placeholder[1].lstrip("$")
            # A variable that is a whole word may hold further flags, whatever its name is.
            is_whole_word = placeholder[0] == placeholder.string
            is_secret = name in secret_variables or (names_a_secret(name) and not is_whole_word)
            return f"${{{name}}}" if is_secret and name.isidentifier() else placeholder[0]

        values = [self._known(flag, UNKNOWN.sub(reference_if_secret, value)) for value in values]
        new_reference = functools.partial(_reference_to, names, self._shared_name(flag))
        cleaned: list[str] = without_secrets([flag, *values], new_reference)[1:]
        if variables := dict.fromkeys(name for value in cleaned for name in REFERENCE.findall(value)):
            self._reader.notes.append(
                f"{flag} holds a secret, and plans are saved. Export it as {' and '.join(variables)}."
            )
        return cleaned

    def _kept_variables(self) -> dict[str, str]:
        """The variables that go into engine.env. Each of the others gets a note."""
        kept = {}
        for name, value in self._command.variables.items():
            if name in (VIRTUAL_ENV, CONDA_ENV):
                continue
            value = self._container.with_host_paths(value) if self._container else value
            if (names_a_secret(name) and secrets_in({name: value})) or secrets_in(without_marks(value)):
                reason = ": it looks like a secret, and plans are saved"
            elif missing := first_unknown(value):
                origin = self._reader.origins.get(missing)
                subject = "it" if missing == f"${name}" else f"it needs {missing}, which"
                reason = f": {subject} {origin}" if origin else ": it has no single value here"
            elif self._command_line.kept_variables.fullmatch(name) and not REFERENCE.search(value):
                kept[name] = value
                continue
            else:
                reason = ""
            self._left_out[without_marks(name)] = value + self._reader.origins.get(f"${name}", "")
            self._reader.notes.append(
                f"Left out {without_marks(name)}{reason}. Export it if the server needs it."
            )
        self._left_out |= dict.fromkeys(self._reader.unread_sources, "")
        return kept

    def _only_value(self, flag: str, values: list[str]) -> str:
        return only_value(StatedFlag(flag, [self._known(flag, value) for value in values]))

    def _known(self, subject: str, value: str) -> str:
        """The value, if no part of it is unknown. `subject` begins the error's sentence."""
        missing = first_unknown(value)
        if not missing:
            return value
        if missing == "{{...}}":
            cause = (
                "is a template's. Give what the file renders to, such as the output of `helm template`, or"
            )
            raise InputError(f"{subject} needs {missing}, which {cause} write the value in its place.")
        cause = self._reader.origins.get(missing) or (
            "has no single value here: it is set elsewhere, computed, or set in a branch that may not run"
        )
        sources = "; ".join(dict.fromkeys(self._reader.unread_sources))
        hint = f" It may be set by {sources}." if sources and not cause.startswith("comes from") else ""
        remedy = ", or add the ConfigMap as a further document" if "ConfigMap" in cause + hint else ""
        raise InputError(
            f"{subject} needs {missing}, which {cause}.{hint} Write the value in its place{remedy}."
        )


def only_value(flag: StatedFlag) -> str:
    if len(flag.values) != 1:
        raise InputError(
            f"{flag.name} has {len(flag.values)} values and takes one. Check the quotes around it."
        )
    return flag.values[0]


def _reference_to(names: SecretNames, flag: str, secret: str) -> str:
    name = names.setdefault((flag, secret), f"ENGINE_SECRET_{len(names) + 1}")
    return f"${{{name}}}"


def _in_folder(value: str, folder: Path) -> str:
    """A relative path begins in the deployment's working folder, which the plan's will not be."""
    is_path = re.search(r"[/.]\w", value) and "\0" not in value and os.path.exists(folder / value)
    return str((folder / value).absolute()) if is_path else value
