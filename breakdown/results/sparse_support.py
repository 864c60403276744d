"""What can be asked about a sparse table."""

from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.fit import ModelRequest
from breakdown.api_schemas.models import BOUNDED_LOSSES, Model
from breakdown.api_schemas.problems import refusal

KINDS = ("fit", "breakdown", "guarantee")
_OR_DENSE = "To ask this, keep fewer columns, or give the table as a dense one."


def model_obstacle(model: Model) -> tuple[str, str] | None:
    """The field that sparse rows do not allow, and what they need instead."""
    held = not model.fit_intercept or model.intercept_scaling is not None
    needs = {
        "loss": model.loss in BOUNDED_LOSSES and "a convex loss, such as `logistic`",
        "rho": model.rho not in (None, 1) and "a loss with no cap `rho`",
        "kernel": model.kernel and model.kernel.type != "linear" and "the linear kernel",
        "l1_ratio": model.l1_ratio and "a ridge penalty alone, with `l1_ratio` 0",
        "regularization": 0 in (model.regularization, *(model.regularization_grid or ()))
        and "a `regularization` above 0",
        "standardize": held
        and model.standardize is not False
        and "`standardize` false unless the intercept is free, since centring would fill the rows",
    }
    return next(((field, need) for field, need in needs.items() if isinstance(need, str)), None)


def check_sparse(asked: JobRequest, dataset: Dataset) -> None:
    if dataset.stored_entries is None:
        return
    if asked.kind not in KINDS:
        detail = (
            f"This table is sparse, and a `{asked.kind}` job needs a dense one. Sparse tables take "
            f"`fit`, `breakdown` and `guarantee`. {_OR_DENSE}"
        )
        raise refusal("sparse_not_supported", "kind", detail)
    if dataset.positive is None:
        detail = (
            f"This sparse table has {len(dataset.classes)} classes, and jobs on one compare two. "
            "Set `positive` to the class to run against the rest."
        )
        raise refusal("positive_required", "dataset_id", detail)
    assert isinstance(asked, ModelRequest)
    if found := model_obstacle(asked.model):
        detail = f"This table is sparse, so its model needs {found[1]}. {_OR_DENSE}"
        raise refusal("sparse_not_supported", f"model.{found[0]}", detail)
