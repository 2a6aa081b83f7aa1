"""The commands that a systemd unit starts. Its quoting and its variables are not the shell's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from paircard_servers.startup.reading import DeploymentReader, StartCommand, unknown, unless_secret

_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\\.|\S)++")
_ESCAPES = {"n": "\n", "t": "\t", "s": " ", "\\": "\\", '"': '"', "'": "'"}
# A line of an EnvironmentFile. A quoted value, or one whose line ends in a backslash, goes on in the next.
_FILE_LINE = re.compile(
    r"""^[ \t]*+(?P<name>\w++)[ \t]*+=[ \t]*+
    (?:"(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>[^']*+)' | (?P<bare>(?:\\.|[^\n])*+))""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


class _Setting(NamedTuple):
    line: int
    key: str
    value: str


def is_unit(text: str) -> bool:
    """Whether the text is a unit, or some lines of one. A script that writes a unit is read as that unit."""
    return bool(re.search(r"(?m)^[ \t]*+ExecStart[ \t]*+=", text))


def unit_commands(text: str, reader: DeploymentReader) -> Iterator[StartCommand]:
    """The command of each ExecStart= that counts."""
    settings: defaultdict[str, list[_Setting]] = defaultdict(list)
    for setting in _settings(text):
        if setting.value:
            settings[setting.key].append(setting)
        else:  # An empty value is how a drop-in takes back what the unit says.
            settings[setting.key].clear()
    variables = _environment(settings, reader)
    folder = _path(settings["WorkingDirectory"][-1]) if settings["WorkingDirectory"] else ""
    for start in settings["ExecStart"]:
        reader.count_work(len(variables))
        yield StartCommand(start.line, _command_words(start.value, variables, reader), variables, folder)


def _environment(settings: defaultdict[str, list[_Setting]], reader: DeploymentReader) -> dict[str, str]:
    def words_of(key: str) -> list[str]:
        return [word for setting in settings[key] for word in _words(_with_specifiers(setting.value))]

    variables = {name: unknown(f"${name}") for name in words_of("PassEnvironment")}
    for word in words_of("Environment"):
        name, equals, value = word.partition("=")
        if equals:
            variables[name] = unless_secret(name, value)
    # The files outrank Environment=, wherever they are named.
    for setting in settings["EnvironmentFile"]:
        variables |= _file_variables(reader.read_variables(_path(setting)))
    for name in words_of("UnsetEnvironment"):
        variables.pop(name, None)
    return variables


def _path(setting: _Setting) -> str:
    """A dash before the path only says that it may be missing."""
    return _with_specifiers(setting.value.removeprefix("-"))


def _settings(text: str) -> Iterator[_Setting]:
    """A setting may go on over several lines, and a comment may stand between them."""
    parts: list[str] = []
    first_line = 0
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        if line.startswith(("#", ";")):
            continue
        if not parts:
            first_line = number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            key, _, value = " ".join(parts).partition("=")
            yield _Setting(first_line, key.strip(), value.strip())
            parts = []


def _with_specifiers(value: str) -> str:
    """A specifier such as %i or %h depends on how the unit is started, so its value is unknown."""
    return re.sub(r"%[%A-Za-z]", lambda match: "%" if match[0] == "%%" else unknown(match[0]), value)


def _words(value: str) -> list[str]:
    """The words of a setting, without their quotes and escapes."""

    def unescaped(text: str) -> str:
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), text)

    def unquoted(match: re.Match[str]) -> str:
        return unescaped(match[0] if match[0][0] == "\\" else match[0][1:-1])

    return [re.sub(rf"{_QUOTED}|\\.", unquoted, word) for word in _WORD.findall(value)]


def _file_variables(text: str) -> dict[str, str]:
    """The variables that an EnvironmentFile sets."""
    variables = {}
    for match in _FILE_LINE.finditer(text):
        if match["single"] is not None:
            value = match["single"]
        elif match["double"] is not None:
            value = re.sub(r'\\(["\\$`])|\\\n', r"\1", match["double"])
        else:
            value = re.sub(r"\\(.)|\\\n", r"\1", match["bare"]).strip()
        variables[match["name"]] = unless_secret(match["name"], value)
    return variables


def _command_words(command: str, variables: dict[str, str], reader: DeploymentReader) -> list[str]:
    """`${NAME}` is filled in within a word. `$NAME` must be a whole word, and may become several."""
    program = command.lstrip("-@:+!|")
    prefixes = command[: len(command) - len(program)]
    written = _words(_with_specifiers(program))
    if "@" in prefixes:  # The second word is then the name under which the program runs.
        del written[1:2]
    if ":" in prefixes:
        return written

    def value_of(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        filled = variables.get(match[1], unknown(f"${match[1]}"))
        reader.count_work(len(filled))
        return filled

    words = []
    for word in written:
        if whole := re.fullmatch(r"\$(\w+)", word):
            words += _words(value_of(whole))
        else:
            words.append(re.sub(r"\$\$|\$\{(\w++)\}", value_of, word))
    return words
