"""Reading samples from the text of a server's /metrics."""

from collections.abc import Collection, Iterator

# Beyond this a float does not count by ones.
_LARGEST_COUNT = 2**53


def samples_of(text: str, names: Collection[str]) -> Iterator[tuple[str, dict[str, str], float]]:
    """The name, labels and value of each sample of these metrics in the text of /metrics."""
    from prometheus_client.parser import text_string_to_metric_families

    # Most lines are of other metrics, and parsing them would be slow.
    prefixes = tuple(names)
    wanted = "".join(f"{line}\n" for line in text.splitlines() if line.startswith(prefixes))
    for family in text_string_to_metric_families(wanted):
        for sample in family.samples:
            if sample.name in names:
                yield sample.name, sample.labels, sample.value


def is_plausible(value: float) -> bool:
    return 0 <= value < _LARGEST_COUNT
