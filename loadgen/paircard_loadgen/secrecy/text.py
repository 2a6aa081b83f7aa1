"""Where the secrets in a text are: the half of `secrecy` that knows their names and forms.

It imports only the standard library, because a server's guard runs it as a file to clean the log.
Every search takes linear time: it begins only at the start of a word, and never backtracks over one.
"""

import re
from collections.abc import Callable, Iterable, Iterator

HIDDEN = "<secret>"
# The start and the end of a secret in its text.
Span = tuple[int, int]

# These two match the end of a name that is written in lower case with underscores.
_SECRET_NAME = re.compile(
    r"(token|key|secrets?|passw(or)?ds?|passphrase|credentials?|authorization|auth|cookie|_pass|_pwd|_pw"
    r"|(api|access|secret)_?keys|(api|access|auth)_?tokens|(^|_)creds|^pass)$"
)
# A model's tokens, the keys of tables and caches, and a compiler's passes are no secrets.
_HARMLESS_NAME = re.compile(
    r"(^|_)("
    r"(bos|eos|eot|eod|eom|eoi|boi|pad|padding|unk|sep|cls|mask|image|img|video|audio|vision|speech|patch"
    r"|media|start|begin|end|stop|think|thinking|reasoning|tool|call|special|placeholder|prefix|suffix|middle"
    r"|newline|blank|first|last|next|per|draft|bonus|max|min|num|prompt|input|output|text)_?token"
    r"|(cache|routing|sort|partition|shard|hash|group|primary|foreign|lookup|index|object|public|idempotency"
    r"|prompt|input|output|text|content|message|label|column|field|config|metric|num|and|mon|tur|hot)_?key"
    r"|(pre|post|custom|fusion|forward|backward|first|second|single|multi|one|two)_pass"
    r")$"
)
_NO_SECRET = re.compile(
    r"[\W_]*|[01]|(?i:true|false|none|null|yes|no|on|off|auto|empty|value|key|token|secret|your[\w-]*)"
    r"|(\w+[_-])?[xX]{3,}|[\w-]{0,7}(\.\.\.|\*\*\*+)"  # A placeholder.
    r"|\$\{\w+\}|\$[A-Z_][A-Z0-9_]*|\$\(.*"  # The shell gives it.
    r"|<[^<>]*>|\[/?[A-Z_]+\]"  # A model's special token, or a secret that is hidden already.
    r"|(~|\.\.?)?/[\w./-]*\.[a-z]{2,5}"  # The path of a file that holds it.
)
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]*[.,:;)`]*")

_NAME = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)(?:
        \\*+["']\s*+[:=]\s*+                   # "name": value
        | [ \t]*+=(?!=)(?:[ \t]++(?![\w.-]++=))?  # name=value
        | (?P<prose>:[ \t]++)                  # name: value
        | (?P<after_flag>\\*+["'],\s*+|[ \t]++)  # --name value, also as two items of a list
    )""",
    re.VERBOSE,
)
_QUOTED = r"""(?P<quote>\\{0,7}+["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n]))*+)(?P=quote)?"""
_BARE = r"""(?P<bare>(?:(?i:bearer|basic|token)[ ]++)?(?:[^\s"'`\\,;&]|[,;&](?![\s"']|[\w.-]++=|$))++)"""
_VALUE = re.compile(rf"{_QUOTED}|(?P<bracket>[\[{{])(?=[\s\[{{\]}}\\\"'])|{_BARE}")
_WITHIN_BRACKETS = re.compile(rf"{_QUOTED}(?P<is_name>\s*+:)?|(?P<bracket>[\[\]{{}}])")
_USER_INFO = re.compile(
    r"""://(?P<user>[^\s/:@"\[]*+)
    (?::(?!\d++[/,?'])(?P<password>(?:(?!://)[^\s"@])*+(?:@[^\s"@/?,]*+(?=@))*+))?@""",
    re.VERBOSE,
)
_FORMS = re.compile(
    r"""(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}+|gh[pousr]_[A-Za-z0-9]{30,}+|A[KS]IA[A-Z0-9]{16}\b)
    | (?<![\w/.-])(?:(?:sk-|github_pat_|glpat-|xox[abp]-|nvapi-|gsk_|AIza)[\w-]{16,}+|eyJ[\w.=-]{16,}+)
    | \b(?:Bearer|Basic)[ ](?![A-Za-z][a-z-]*+(?![\w+/=]))(?P<credential>[\w.~+/=-]{8,}+)
    | [?&](?i:sig|code|(?:[a-z-]*-)?signature)=(?P<signature>[^\s"'\\&\#]++)
    | -----BEGIN[A-Z ]{0,20}PRIVATE[ ]KEY-----(?:[A-Za-z0-9+/=\s]|\\n)*+(?:-----END[A-Z ]{1,32}-----)?""",
    re.VERBOSE,
)


def names_a_secret(name: str) -> bool:
    """Whether a variable, a flag or a field of this name is likely to hold one."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name[-64:]).lower()
    return bool(_SECRET_NAME.search(words)) and not _HARMLESS_NAME.search(words)


def secret_part(name: str, value: str) -> Span | None:
    """The secret in a value under a secret's name, if it can be one: all but a scheme such as `Bearer`."""
    scheme = _SCHEME.match(value)
    start = scheme.end() if scheme else 0
    is_token_id = name.lower().endswith("_token") and value.isdecimal() and len(value) <= 6
    if is_token_id or _NO_SECRET.fullmatch(value, start):
        return None
    return start, len(value)


def replace_secrets(
    text: str, replace: Callable[[str], str] = lambda _: HIDDEN, known: Iterable[str] = ()
) -> str:
    """`known` secrets are replaced wherever they stand, and others where their name or form shows them."""
    pieces = []
    position = 0
    for start, end in secret_spans(text, known):
        pieces += [text[position:start], replace(text[start:end])]
        position = end
    return "".join([*pieces, text[position:]])


def secret_spans(text: str, known: Iterable[str] = ()) -> list[Span]:
    """The spans of a text's secrets, in order. Those that overlap are joined."""
    spans = [*_by_name(text), *_in_user_info(text), *_by_form(text)]
    for secret in known:
        if secret in text:
            spans += (match.span() for match in re.finditer(re.escape(secret), text))
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _by_name(text: str) -> Iterator[Span]:
    position = 0
    for named in _NAME.finditer(text):
        name = named["name"]
        if named.start() < position or (named["after_flag"] and name[0] != "-") or not names_a_secret(name):
            continue
        value = _VALUE.match(text, named.end())
        if not value:
            continue
        if value["bracket"]:
            spans, position = _strings_in_brackets(text, value.start())
        else:
            spans, position = _single_value(named, value)
        for start, end in spans:
            if part := secret_part(name, text[start:end]):
                yield start + part[0], start + part[1]


def _single_value(named: re.Match[str], value: re.Match[str]) -> tuple[list[Span], int]:
    """Gives the value's span, unless it is no value of that name, and where the search for names goes on."""
    word = value["bare"] or value["quoted"]
    if named["after_flag"] and word.startswith("-"):
        return [], named.end()
    if not value["bare"]:
        return [value.span("quoted")], value.end()
    if (named["prose"] or named["after_flag"]) and _reads_as_prose(named["name"], value):
        return [], named.end()
    if re.fullmatch(r"(\w+ +)?\$\{\w+\}[)\]}]*", word):
        return [], value.end()
    return [(value.start(), value.start() + len(word.rstrip(")]}")))], value.end()


def _reads_as_prose(name: str, value: re.Match[str]) -> bool:
    """Whether the two are words of a sentence, as in "first token: 200ms" or "--api-key is not needed"."""
    is_word = bool(_PLAIN_WORD.fullmatch(value[0]))
    if name.lower() in ("key", "token", "pass"):
        return is_word or len(value[0]) < 8
    following = value.string[value.end() : value.end() + 24]
    return is_word and bool(re.match(r",? [A-Za-z]+(?![\w=])", following))


def _strings_in_brackets(text: str, start: int) -> tuple[list[Span], int]:
    """The quoted values of the list or table that begins at `start`, and its end."""
    spans = []
    depth = 0
    for piece in _WITHIN_BRACKETS.finditer(text, start):
        if piece["bracket"]:
            depth += 1 if piece["bracket"] in "[{" else -1
        elif not piece["is_name"]:
            spans.append(piece.span("quoted"))
        if depth == 0:
            return spans, piece.end()
    return spans, len(text)


def _in_user_info(text: str) -> Iterator[Span]:
    for match in _USER_INFO.finditer(text):
        # Some services take a token in the user's place.
        if len(match["user"]) >= 16 and re.search(r"\d", match["user"]) and secret_part("", match["user"]):
            yield match.span("user")
        if match["password"] and secret_part("", match["password"]):
            yield match.span("password")


def _by_form(text: str) -> Iterator[Span]:
    for match in _FORMS.finditer(text):
        group = match.lastgroup or 0
        if secret_part("", match[group]):
            yield match.span(group)
