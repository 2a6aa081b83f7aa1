"""Amounts with their nouns, in the singular or the plural."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def a_second(rate: str) -> str:
    """Such as "1 request a second" and "at least 20 requests a second"."""
    is_one = rate.removeprefix("at least ").removeprefix("under ") == "1"
    return f"{rate} request{'' if is_one else 's'} a second"
