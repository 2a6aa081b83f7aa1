"""paircard, its peers and the bare floor, in one run against a server of known timing.

python benchmarks/peers.py --vllm-rs BINARY --vllm PYTHON --aiperf SCRIPT --guidellm SCRIPT [--repeats 3]

`--release PYTHON` adds another version of paircard.
A peer that is not named is left out. Clients take turns within each repeat, so that drift hits all alike.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from math import nan
from statistics import median

from clients import CLIENTS
from watch import Case, Seen, own_core, watch

from paircard_servers import Pace, local_hardware

CASES = {
    "4 requests": Case(4, 4, Pace(10, 1, 8)),
    "1": Case(1, 20, Pace(20, 2, 15)),
    "64": Case(64, 192, Pace(50, 20, 64)),
    "64 dense": Case(64, 192, Pace(50, 5, 256)),
    "256": Case(256, 768, Pace(50, 20, 48)),
    "1,024": Case(1024, 3072, Pace(50, 50, 24)),
    "256 HTTPS": Case(256, 768, Pace(50, 20, 48), https=True),
}
_STREAMS = ("1", "64", "256", "1,024", "256 HTTPS")
Results = dict[tuple[str, str], list[Seen]]
Column = tuple[str, str, Callable[[Seen], float | None], str]


def _table(results: Results, names: list[str], columns: list[Column]) -> None:
    print(f"\n| Client | {' | '.join(title for title, *_ in columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name in names:
        cells = []
        for _, case, figure, pattern in columns:
            values = [value for seen in results[name, case] if (value := figure(seen)) is not None]
            shown = [format(pick(values), pattern) for pick in (median, min, max)] if values else []
            cells.append("{} ({} to {})".format(*shown) if shown else "")
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in list(CLIENTS)[3:]:
        parser.add_argument(f"--{name}", dest=name)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--without", nargs="+", choices=list(CLIENTS)[:3], default=[])
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    options = vars(parser.parse_args())
    names = [name for name in CLIENTS if options.get(name, True) and name not in options["without"]]
    results: Results = defaultdict(list)
    with own_core() as server:
        for repeat in range(options["repeats"]):
            for case in options["cases"]:
                for name in names[:: -1 if repeat % 2 else 1]:
                    if name == "floor" and CASES[case].https:
                        continue
                    try:
                        results[name, case].append(watch(server, name, options.get(name), CASES[case]))
                    except RuntimeError as error:
                        print(f"FAILED, case {case}: {error}")
                    else:
                        print(case, name, results[name, case][-1], file=sys.stderr, flush=True)
    hardware = local_hardware([])
    print(f"{hardware.cpu}, {hardware.cpu_cores} cores. Median (least to most) of {options['repeats']} runs.")
    costs: list[Column] = [
        ("CPU µs a chunk, steady", "64", lambda seen: seen.cpu_us_per_chunk, ".1f"),
        ("CPU µs a chunk, dense", "64 dense", lambda seen: seen.cpu_us_per_chunk, ".1f"),
        ("CPU µs a chunk, HTTPS", "256 HTTPS", lambda seen: seen.cpu_us_per_chunk, ".1f"),
        ("MB at 256 streams", "256", lambda seen: seen.loading_mb, ".0f"),
        ("4 requests, s", "4 requests", lambda seen: seen.seconds, ".2f"),
    ]
    _table(results, names, costs)
    for case in ("64", "64 dense"):
        pairs = zip(results["paircard", case], results["vllm-rs", case], strict=False)
        ratios = sorted(
            (ours.cpu_us_per_chunk or nan) / (theirs.cpu_us_per_chunk or nan) for ours, theirs in pairs
        )
        if ratios:
            spread = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
            print(f"\nCPU of paircard over that of vllm-rs within each repeat, at {case}: {spread}")
    _table(results, names, [(f"TTFT error at {n}", n, lambda s: s.ttft_error_ms, ".2f") for n in _STREAMS])
    _table(
        results, names, [(f"Latency error at {n}", n, lambda s: s.latency_error_ms, ".2f") for n in _STREAMS]
    )
    runs = [seen for listed in results.values() for seen in listed if seen.loading_s > 1]
    busiest = max((seen.truth.cpu_s / seen.loading_s for seen in runs), default=0)
    print(f"\nErrors are in ms. The server used at most {busiest:.0%} of its core.")


if __name__ == "__main__":
    main()
