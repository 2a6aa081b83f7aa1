"""The commands that a systemd unit starts. Its quoting and its variables are not the shell's."""

import re
from collections.abc import Iterator

from paircard_servers.startup.reading import DeploymentReader, StartCommand, unknown, usable_value

_QUOTED = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_WORD = re.compile(rf"(?:{_QUOTED}|\\.|\S)++")
_ESCAPES = {"n": "\n", "t": "\t", "s": " ", "\\": "\\", '"': '"', "'": "'"}
# A line of an EnvironmentFile. A quoted value, or one whose line ends in a backslash, goes on in the next.
_FILE_LINE = re.compile(
    r"""^[ \t]*+(?P<name>\w++)[ \t]*+=[ \t]*+
    (?:"(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>[^']*+)' | (?P<bare>(?:\\.|[^\n])*+))""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def is_unit(text: str) -> bool:
    """A whole unit, or the lines of one. A script that writes a unit is read as that unit."""
    return bool(re.search(r"(?m)^[ \t]*+ExecStart[ \t]*+=", text))


def unit_commands(text: str, reader: DeploymentReader) -> Iterator[StartCommand]:
    settings: dict[str, list[tuple[int, str]]] = {}
    for line, key, value in _settings(text):
        if value:
            settings.setdefault(key, []).append((line, value))
        else:  # This is how a drop-in takes back what the unit says.
            settings[key] = []

    def words_of(key: str) -> list[str]:
        return [word for _, value in settings.get(key, []) for word in _words(_with_specifiers(value))]

    variables = {name: unknown(f"${name}") for name in words_of("PassEnvironment")}
    for name, _, value in (word.partition("=") for word in words_of("Environment") if "=" in word):
        variables[name] = usable_value(name, value)
    # The files outrank Environment=, wherever they are named.
    for _, path in settings.get("EnvironmentFile", []):
        variables |= _file_variables(reader.read_variables(_with_specifiers(path.removeprefix("-"))))
    for name in words_of("UnsetEnvironment"):
        variables.pop(name, None)
    folders = [_with_specifiers(value.removeprefix("-")) for _, value in settings.get("WorkingDirectory", [])]
    for line, command in settings.get("ExecStart", []):
        reader.count(len(variables))
        yield StartCommand(line, _command_words(command, variables, reader), variables, "".join(folders[-1:]))


def _settings(text: str) -> Iterator[tuple[int, str, str]]:
    """Each one's line, key and value. A comment may stand between the lines of one setting."""
    parts: list[str] = []
    first_line = 0
    for number, line in enumerate([*map(str.strip, text.split("\n")), ""], 1):
        if line.startswith(("#", ";")):
            continue
        first_line = first_line if parts else number
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            key, _, value = " ".join(parts).partition("=")
            yield first_line, key.strip(), value.strip()
            parts = []


def _with_specifiers(value: str) -> str:
    """One such as %i or %h depends on how the unit is started."""
    return re.sub(r"%[%A-Za-z]", lambda found: "%" if found[0] == "%%" else unknown(found[0]), value)


def _words(value: str) -> list[str]:
    def unescaped(text: str) -> str:
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), text)

    def unquoted(found: re.Match[str]) -> str:
        return unescaped(found[0] if found[0][0] == "\\" else found[0][1:-1])

    return [re.sub(rf"{_QUOTED}|\\.", unquoted, word) for word in _WORD.findall(value)]


def _file_variables(text: str) -> dict[str, str]:
    variables = {}
    for found in _FILE_LINE.finditer(text):
        if found["single"] is not None:
            value = found["single"]
        elif found["double"] is not None:
            value = re.sub(r'\\(["\\$`])|\\\n', r"\1", found["double"])
        else:
            value = re.sub(r"\\(.)|\\\n", r"\1", found["bare"]).strip()
        variables[found["name"]] = usable_value(found["name"], value)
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

    def value(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        filled = variables.get(found[1], unknown(f"${found[1]}"))
        reader.count(len(filled))
        return filled

    words = []
    for word in written:
        if whole := re.fullmatch(r"\$(\w+)", word):
            words += _words(value(whole))
        else:
            words.append(re.sub(r"\$\$|\$\{(\w++)\}", value, word))
    return words
