"""`python -m benchmarks <name>` runs the `main` of that module."""

import argparse
import importlib
import sys

from threadpoolctl import threadpool_limits

NAMES = [
    "recorded",
    "brackets",
    "regressions",
    "guarantees",
    "small",
    "curves",
    "refits",
    "votes",
    "attacks",
    "arguments",
    "fits",
    "searches",
    "growth",
    "wide",
    "service",
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="see <name> --help")
    chosen = parser.parse_args()
    module = importlib.import_module(f"benchmarks.{chosen.name}")
    # One core for each side, as in a worker. Only a BLAS that is already loaded can be limited.
    with threadpool_limits(1):
        return module.main(chosen.rest)


if __name__ == "__main__":
    sys.exit(main())
