"""Prose of a set length. Each word and mark is one token in common tokenizers, so none is needed here."""

import hashlib
import itertools
from collections.abc import Iterator

_WHO = "man woman boy girl doctor teacher farmer driver king queen soldier writer friend child dog horse"
_KIND = "old young tall small quiet strange happy tired kind poor rich wise bright dark heavy simple"
_DID = "found lost sold bought made broke moved opened carried painted watched wanted left took kept saw"
_WHAT = "box book boat door key letter map ring table window clock chair coat stone bell picture"
_HOW = "near behind under inside outside beside above below beyond across along around past by at from"
_WHERE = "river bridge market church school garden station forest house wall road field tower lake hill farm"
_SLOTS = [words.split() for words in (_KIND, _WHO, _DID, _KIND, _WHAT, _HOW, _WHERE)]
_ASK = " Now go on with this story in great detail."
_ASK_TOKENS = 10
# One whole sentence, so that prompts differ, and the request to go on.
SHORTEST = 11 + _ASK_TOKENS


def _tokens(key: str) -> Iterator[str]:
    for number in itertools.count():
        digest = hashlib.sha256(f"{key}/{number}".encode()).digest()
        kind, who, did, other, what, how, where = (
            f" {slot[byte % len(slot)]}" for slot, byte in zip(_SLOTS, digest, strict=False)
        )
        yield from (" The", kind, who, did, " the", other, what, how, " the", where, ".")


def prose(key: str, tokens: int) -> str:
    return "".join(itertools.islice(_tokens(key), tokens)).lstrip()


def sized_prompt(key: str, tokens: int) -> str:
    return prose(key, max(tokens, SHORTEST) - _ASK_TOKENS) + _ASK
