"""The `breakdown` command."""

import importlib
import sys

from breakdown.workers.startup import begin_loading


def main() -> int:
    begin_loading()
    try:
        command = importlib.import_module("breakdown.service.cli")
    except KeyboardInterrupt:
        return 130
    except BaseException:  # A panic in a compiled extension is no Exception.
        # Python would exit with 1, which a pipeline reads as a failed gate.
        sys.excepthook(*sys.exc_info())
        return 2
    return command.main()


if __name__ == "__main__":
    sys.exit(main())
