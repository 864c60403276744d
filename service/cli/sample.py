"""`breakdown sample`"""

import argparse
import csv
import sys


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    text = "print a bundled table as CSV, to try the other commands on"
    parser = subparsers.add_parser("sample", help=text, description=text)
    text = "569 breast tumours, whose `diagnosis` is malignant (M) or benign (B)."
    parser.add_argument("name", type=str.lower, choices=["wdbc"], help=text)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from breakdown.service.tables.samples import WDBC_CREDIT, wdbc

    names, rows = wdbc()
    print(WDBC_CREDIT, file=sys.stderr)
    csv.writer(sys.stdout, lineterminator="\n").writerows([names, *rows])
    return 0
