"""How many bad rows can your model take?

    result = breakdown.audit(pipeline, X, y, contamination="label_flip", tolerate=0.02)

`guarantee` bounds what so many bad rows can do, and `harden` finds a model that takes more.
docs/gate-a-pipeline.md is the place to start. Each name is loaded on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from breakdown.api_schemas.problems import ServiceError as ServiceError
    from breakdown.client import Client as Client
    from breakdown.estimators.classifier import RobustClassifier as RobustClassifier
    from breakdown.estimators.inputs import InputError as InputError
    from breakdown.estimators.vote import VoteClassifier as VoteClassifier
    from breakdown.library.calls import audit as audit
    from breakdown.library.calls import guarantee as guarantee
    from breakdown.library.calls import harden as harden
    from breakdown.library.calls import influence as influence
    from breakdown.library.calls import loss_design as loss_design
    from breakdown.library.calls import overlap as overlap
    from breakdown.library.calls import pab as pab
    from breakdown.library.result import Result as Result
    from breakdown.library.verifying import verify as verify
    from breakdown.service.private import private_service as private_service
    from breakdown.verification import Rejected as Rejected

_FUNCTIONS = ("audit", "guarantee", "harden", "influence", "loss_design", "overlap", "pab")
_HOMES = {
    **dict.fromkeys(_FUNCTIONS, "library.calls"),
    "Client": "client",
    "private_service": "service.private",
    "InputError": "estimators.inputs",
    "verify": "library.verifying",
    "Rejected": "verification",
    "Result": "library.result",
    "RobustClassifier": "estimators.classifier",
    "VoteClassifier": "estimators.vote",
    "ServiceError": "api_schemas.problems",
}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__]
