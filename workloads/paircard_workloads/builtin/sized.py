"""Prose of a set length. Each word and mark is one token in common tokenizers, so none is needed here."""

import hashlib

_WHO = "man woman boy girl doctor teacher farmer driver king queen soldier writer friend child dog horse"
_KIND = "old young tall small quiet strange happy tired kind poor rich wise bright dark heavy simple"
_DID = "found lost sold bought made broke moved opened carried painted watched wanted left took kept saw"
_WHAT = "box book boat door key letter map ring table window clock chair coat stone bell picture"
_HOW = "near behind under inside outside beside above below beyond across along around past by at from"
_WHERE = "river bridge market church school garden station forest house wall road field tower lake hill farm"
_SLOTS = [words.split() for words in (_KIND, _WHO, _DID, _KIND, _WHAT, _HOW, _WHERE)]
# For each slot, the word that a byte stands for.
_BY_BYTE = [[words[byte % len(words)] for byte in range(256)] for words in _SLOTS]
# Ten words and a full stop.
SENTENCE_TOKENS = 11
_ASK = " Now go on with this story in great detail."
_ASK_TOKENS = 10
# One whole sentence, so that prompts differ, and the request to go on.
SHORTEST = SENTENCE_TOKENS + _ASK_TOKENS


def prose(key: str, tokens: int) -> str:
    kind, who, did, other, what, how, where = _BY_BYTE
    digests = (
        hashlib.sha256(f"{key}/{number}".encode()).digest() for number in range(tokens // SENTENCE_TOKENS + 1)
    )
    *whole, last = (
        f"The {kind[d[0]]} {who[d[1]]} {did[d[2]]} the {other[d[3]]} {what[d[4]]} "
        f"{how[d[5]]} the {where[d[6]]}."
        for d in digests
    )
    return " ".join([*whole, *last[:-1].split()[: tokens % SENTENCE_TOKENS]])


def sized_prompt(key: str, tokens: int) -> str:
    return prose(key, max(tokens, SHORTEST) - _ASK_TOKENS) + _ASK
