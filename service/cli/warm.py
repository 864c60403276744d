"""`breakdown warm`"""

import argparse

from breakdown.service.cli import ERROR
from breakdown.workers import logs
from breakdown.workers.execution.warm import use_one_thread, warm_tasks


def add_parser(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("warm", help="compile the kernels now, not on the first run")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    logs.configure("info", "text")
    use_one_thread()
    if warm_tasks():
        return ERROR
    print("The kernels are compiled.")
    return 0
