"""`python -m benchmarks [name …]` prints the table of docs/performance.md."""

import argparse
import importlib
import sys

from threadpoolctl import threadpool_limits

NAMES = [
    "pab_loop",
    "capped_hinge",
    "single_fits",
    "classes",
    "exact_separation",
    "sharding",
    "stores",
    "trivial_job",
    "responsiveness",
    "upload_growth",
    "job_growth",
    "wide_tables",
    "guarantee_speed",
    "first_run",
    "faults",
]


def main() -> int:
    if sys.argv[1:2] == ["recorded"]:
        return importlib.import_module("benchmarks.recorded").main(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    print("| work | peer | target | measured | met |\n|---|---|---|---|---|")
    all_met = True
    for name in names:
        module = importlib.import_module(f"benchmarks.{name}")
        # One core for each side, as in a worker.
        with threadpool_limits(1):
            for row in module.measure():
                cells = [
                    row.work,
                    row.peer,
                    row.target,
                    row.measured,
                    "yes" if row.met else "**no**",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)
                all_met &= row.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
