"""What running jobs needs of the operating system. This imports on any."""

import multiprocessing.context
import sys

from breakdown.api_schemas.problems import ServiceError


def require_fork(what: str) -> None:
    if sys.platform == "win32" or not hasattr(multiprocessing.context, "ForkContext"):
        detail = (
            f"{what} needs fork, which Windows lacks. Run it under WSL or Docker. The Python "
            "library works here, and so do commands that are given a service's --url."
        )
        raise ServiceError(501, "unsupported_platform", detail)
