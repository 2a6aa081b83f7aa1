"""Prose of a set length. Each word and mark is one token in common tokenizers, so none is needed here."""

import hashlib


def _by_byte(words: str) -> list[str]:
    """The word that each byte of a hash picks. It is a table since text is made while a load plays."""
    choices = words.split()
    return [choices[byte % len(choices)] for byte in range(256)]


_SUBJECTS = _by_byte(
    "man woman boy girl doctor teacher farmer driver king queen soldier writer friend child dog horse"
)
_ADJECTIVES = _by_byte(
    "old young tall small quiet strange happy tired kind poor rich wise bright dark heavy simple"
)
_VERBS = _by_byte(
    "found lost sold bought made broke moved opened carried painted watched wanted left took kept saw"
)
_OBJECTS = _by_byte("box book boat door key letter map ring table window clock chair coat stone bell picture")
_PREPOSITIONS = _by_byte(
    "near behind under inside outside beside above below beyond across along around past by at from"
)
_PLACES = _by_byte(
    "river bridge market church school garden station forest house wall road field tower lake hill farm"
)
# A sentence has ten words and a full stop.
SENTENCE_TOKENS = 11
_INSTRUCTION = " Now go on with this story in great detail."
_INSTRUCTION_TOKENS = 10
# The shortest prompt has one whole sentence, so that prompts differ, and the instruction.
MIN_PROMPT_TOKENS = SENTENCE_TOKENS + _INSTRUCTION_TOKENS


def prose(key: str, tokens: int) -> str:
    """The same key gives the same text. The last sentence is cut off where the tokens end."""
    whole_sentences, further_words = divmod(tokens, SENTENCE_TOKENS)
    digests = (hashlib.sha256(f"{key}/{number}".encode()).digest() for number in range(whole_sentences + 1))
    *sentences, last = (
        f"The {_ADJECTIVES[digest[0]]} {_SUBJECTS[digest[1]]} {_VERBS[digest[2]]} "
        f"the {_ADJECTIVES[digest[3]]} {_OBJECTS[digest[4]]} "
        f"{_PREPOSITIONS[digest[5]]} the {_PLACES[digest[6]]}."
        for digest in digests
    )
    return " ".join([*sentences, *last.removesuffix(".").split()[:further_words]])


def sized_prompt(key: str, tokens: int) -> str:
    return prose(key, max(tokens, MIN_PROMPT_TOKENS) - _INSTRUCTION_TOKENS) + _INSTRUCTION
