"""Scoring: a server reads an answer in one prefill, and tells how each token compares with its own choice."""

from typing import NamedTuple

from paircard_servers.facts import Config


class Scorer(NamedTuple):
    """What is known of the server that is to score. None is unknown."""

    version: str | None
    config: Config | None
    # The model runner that its log named.
    runner: str | None
    vocabulary_size: int | None


class ScoredToken(NamedTuple):
    # How far its log-probability lies below that of the best token at its position, in nats. Never negative.
    gap: float
    text: str
    best_text: str
