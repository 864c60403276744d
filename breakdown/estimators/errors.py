"""What the library raises: the service's problems, as the `ValueError` that Python users expect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from breakdown.api_schemas.problems import Fault, validation_problem
from breakdown.api_schemas.problems import ServiceError as ServiceError
from breakdown.errors import MethodError


class InputError(ServiceError, ValueError):
    """`problem.code` is stable; the message names the cause and the cure."""

    def __init__(self, code: str, detail: str, errors: Sequence[Fault] = ()) -> None:
        super().__init__(422, code, detail, errors)
        self.args = (code, detail, errors)


def unsupported(name: str, reason: str) -> InputError:
    return InputError("unsupported_estimator", f"{name} is not supported: {reason}")


@contextmanager
def as_input_errors(body: Any = None) -> Iterator[None]:
    """Given a `body`, it is the user's, and so are its validation errors."""
    try:
        yield
    except MethodError as error:
        raise InputError(error.code, error.detail) from None
    except ValidationError as error:
        if body is None:
            raise
        problem = validation_problem(error.errors(), body).problem
        raise InputError(problem.code, problem.detail, problem.errors) from None
    except ServiceError as error:
        if isinstance(error, InputError) or error.problem.status != 422:
            raise
        raise InputError(error.problem.code, error.problem.detail, error.problem.errors) from None
