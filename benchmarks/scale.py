"""paircard alone at scale, against a server of known timing: many open streams, and many requests.

python benchmarks/scale.py [--streams 10000] [--requests 100000 1000000]
"""

import argparse

from watch import Case, own_core, watch

from paircard_servers import Pace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=10_000)
    parser.add_argument("--requests", type=int, nargs="*", default=[100_000, 1_000_000])
    options = parser.parse_args()
    cases = [Case(options.streams, requests=options.streams, pace=Pace(ttft_ms=500, gap_ms=1000, tokens=10))]
    cases += [Case(streams=64, requests=requests, pace=Pace(tokens=2)) for requests in options.requests]
    print("| Requests | Most open | Loading, s | In all, s | MB while loading | TTFT error, ms |")
    print("|" + " --- |" * 6)
    with own_core() as server:
        for case in cases:
            observed = watch(server, "paircard", None, case)
            print(
                f"| {case.requests:,} | {observed.truth.most_open_streams:,} | {observed.loading_s:.1f} "
                f"| {observed.seconds:.1f} | {observed.loading_mb:.0f} | {observed.ttft_error_ms:+.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
