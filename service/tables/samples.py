"""The bundled table."""

from typing import Any

WDBC_CREDIT = (
    "Breast Cancer Wisconsin (Diagnostic), by W. H. Wolberg, W. N. Street and O. L. Mangasarian; "
    "UCI Machine Learning Repository, as bundled with scikit-learn."
)


def wdbc() -> tuple[list[str], list[list[Any]]]:
    """Its header and rows."""
    from sklearn.datasets import load_breast_cancer  # Too slow an import for every upload.

    sample = load_breast_cancer()
    names = [*(name.replace(" ", "_") for name in sample.feature_names), "diagnosis"]
    labels = [name[0].upper() for name in sample.target_names[sample.target]]
    rows = [[*row, label] for row, label in zip(sample.data.tolist(), labels, strict=True)]
    return names, rows
