"""Values of flags, as people type them."""

import argparse

from breakdown.api_schemas.problems import ServiceError


def word(text: str) -> str:
    return text.strip().lower().replace("-", "_").replace(" ", "_")


def share(text: str) -> float:
    try:
        # Shifting the exponent keeps 29% at exactly the 0.29 that could have been typed.
        return float(text.replace("%", "e-2"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write {text!r} as 0.02 or 2% are written") from None


def invalid(detail: str) -> ServiceError:
    return ServiceError(422, "invalid_request", detail)
