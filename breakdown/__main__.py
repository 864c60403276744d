"""The `breakdown` command starts here, where no module of the user's can stand in for ours."""

import importlib
import sys

from breakdown.namesakes import take_all_names


def main() -> int:
    try:
        take_all_names()
        importlib.import_module("workers.startup").begin_loading()
        command = importlib.import_module("service.cli")
    except Exception:
        # Python would exit with 1, which a pipeline reads as a failed gate.
        sys.excepthook(*sys.exc_info())
        return 2
    return command.main()


if __name__ == "__main__":
    sys.exit(main())
