"""The `prediction_map` job."""

from typing import Literal, Self

from pydantic import Field

from breakdown.api_schemas.base import Notice, ResponseBody
from breakdown.api_schemas.contamination import AddedPoint, AddedPoints, checked_points
from breakdown.api_schemas.datasets import Dataset
from breakdown.api_schemas.kinds.base import DatasetOrScenarioRequest, JobResultBase, binary
from breakdown.api_schemas.models import GaussianKernel, Model
from breakdown.api_schemas.problems import refusal
from breakdown.api_schemas.refits import Method
from breakdown.api_schemas.scenarios import TOY_MODELS

SCENARIO_FEATURES = ["x1", "x2"]
_GAUSSIAN = GaussianKernel(type="gaussian")
_MODELS = {
    "student_t": [
        *(Model(loss="hinge", C=strength, kernel=_GAUSSIAN) for strength in (0.1, 1, 100)),
        *(Model(loss="hinge", C=strength) for strength in (0.1, 1, 100)),
    ],
    "toy": TOY_MODELS,
    None: [Model(loss="logistic"), Model(loss="sigmoid"), Model(loss="hinge", kernel=_GAUSSIAN)],
}
_POINTS = {
    "student_t": [
        AddedPoint(features=[8, -8], label="1"),
        AddedPoint(features=[-8, 8], label="-1"),
    ],
    "toy": [AddedPoint(features=[-240, 0], label="1")],
}


class PredictionMapRequest(DatasetOrScenarioRequest):
    """The areas that models of two features predict, with and without some added rows."""

    kind: Literal["prediction_map"]
    scenario: Literal["student_t", "toy"] | None = Field(
        default=None,
        description="`student_t`: 500 rows of a bivariate t₃ with logistic labels, and two "
        "outliers. `toy`: two normal clouds, and one far outlier. Their classes are -1 and 1.",
    )
    models: list[Model] | None = Field(
        default=None,
        min_length=1,
        max_length=12,
        description="Default: the scenario's, or logistic, sigmoid and a Gaussian-kernel hinge.",
    )
    features: list[str] | None = Field(
        default=None,
        min_length=2,
        max_length=2,
        description="The models see only these two. Default: the dataset's first two.",
    )
    added_points: AddedPoints | None = Field(
        default=None,
        max_length=1000,
        description="Added together. Default: the scenario's, or one row of each class far into "
        "the other's side.",
    )
    resolution: int = Field(default=61, ge=2, le=201, description="Grid points along each side.")

    def submission_warnings(self) -> list[Notice]:
        models = self.models or _MODELS[self.scenario]
        return [notice for model in models for notice in model.default_warnings()][:1]

    def resolved(self, dataset: Dataset | None) -> Self:
        points, names, classes = self.added_points, SCENARIO_FEATURES, ["-1", "1"]
        if self.scenario is None:
            dataset = binary(dataset)
            names, classes = dataset.feature_names, [entry.value for entry in dataset.classes]
        elif points is None:
            points = _POINTS[self.scenario]
        features = self.features or names[:2]
        if len(set(features) & set(names)) != 2:
            detail = f"`features` must name two different ones of {names[:50]}."
            raise refusal("unknown_feature", "features", detail)
        points = points and checked_points(points, features, classes)
        models = [
            self._of_two_features(model).resolved(dataset, f"models.{at}")
            for at, model in enumerate(self.models or _MODELS[self.scenario])
        ]
        filled = {"features": features, "added_points": points, "models": models}
        return self.model_copy(update=filled)

    def _of_two_features(self, model: Model) -> Model:
        filled: dict[str, object] = {}
        if model.kernel == _GAUSSIAN:
            filled["kernel"] = GaussianKernel(type="gaussian", gamma=1 / 2)
        if self.scenario is not None:
            filled["standardize"] = model.standardize or False
        return model.model_copy(update=filled)


class MapPoint(ResponseBody):
    x: float
    y: float
    positive: bool


class PredictionMap(ResponseBody):
    model: Model
    clean_scores: list[list[float]] = Field(
        description="One list for each of `y`, one score for each of `x`. Any threshold is "
        "subtracted, so above 0 is positive."
    )
    contaminated_scores: list[list[float]]
    changed_share: float = Field(description="Of the grid, whose predicted class changed.")
    changed_rows_share: float = Field(description="Of the clean rows, likewise.")
    angle_degrees: float = Field(description="Between the two fits.")


class PredictionMapResult(JobResultBase):
    kind: Literal["prediction_map"] = "prediction_map"
    method: Method = "refits"
    features: list[str]
    x: list[float] = Field(description="It spans the rows, and added points unless they are far.")
    y: list[float]
    sample: list[MapPoint] = Field(description="Up to 600 of the clean rows.")
    added: list[MapPoint]
    maps: list[PredictionMap]
