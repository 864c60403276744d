"""The `stability` job. Each replication is seeded by its number, so shards change nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from breakdown.api_schemas.base import Notice
from breakdown.api_schemas.kinds.stability import (
    ClassifierStability,
    ErrorSpread,
    MissedClass,
    PatternPoint,
    StabilityExperiment,
    StabilityRequest,
    StabilityResult,
)
from breakdown.arrays import Floats, Ints
from breakdown.jobs.context import Context, budget_for, shards_of
from breakdown.studies.stability import (
    SHAPES,
    SplitErrors,
    SvmSettings,
    compare_on_split,
    draw_shapes,
)
from breakdown.wording import plural

Classifier = Literal["svm", "qda"]

_CLASSIFIERS: tuple[Classifier, ...] = ("svm", "qda")
_PATTERNS = {"ball_ring": (0, 1, 2), "ball_triangle": (0, 1, 3), "ball_ring_triangle": (0, 1, 2, 3)}
_PRINTED_MEANS = {
    ("ball_ring", "svm"): (0.001, 0.012),
    ("ball_ring", "qda"): (0.267, 0.277),
    ("ball_triangle", "svm"): (0.001, 0.011),
    ("ball_triangle", "qda"): (0.275, 0.278),
    ("ball_ring_triangle", "svm"): (0.337, 0.360),
    ("ball_ring_triangle", "qda"): (0.196, 0.209),
}
"""Training and test errors in Table 1 of Christmann's paper, shown beside the measured ones."""
_DEGRADED = {
    "svm": (
        "svm_not_converged",
        "The SVM ran out of iterations in {count} of {total} fits, and its errors there are those "
        "of an unfinished fit. Lower `C` or raise `effort`.",
    ),
    "qda": (
        "singular_covariance",
        "In {count} of {total} fits a class had a singular covariance, from too few rows or a "
        "constant or collinear feature. QDA went on with a floor under the variances; leave such "
        "features out for a fair comparison.",
    ),
}
_MOST_DRAWN = 1000


def run_shard(request: StabilityRequest, index: int, context: Context) -> list[Any]:
    """For each replication, for each experiment, the outcome of each classifier."""
    assert request.gamma is not None and request.replications is not None
    budget = budget_for(request, context)
    svm = SvmSettings(request.C, request.gamma, budget.pick(200_000, 2_000_000, 50_000_000))
    numbers = np.array_split(np.arange(request.replications), shards_of(request, context))[index]
    done: list[Any] = []
    for number in numbers:
        if number > 0 and budget.expired():
            break
        budget.progress(len(done) / len(numbers), "fitting on random splits")
        tables = (_draw(request, name, number, context) for name in _experiments(request))
        outcomes = (compare_on_split(*table, _sizes(request)[0], svm) for table in tables)
        done.append([[asdict(outcome) for outcome in pair] for pair in outcomes])
    return done


def merge(request: StabilityRequest, shards: Sequence[Any], context: Context) -> StabilityResult:
    replications = [replication for shard in shards for replication in shard]
    n_train, n_test = _sizes(request)
    experiments, degraded = [], Counter[str]()
    for place, name in enumerate(_experiments(request)):
        if name == "dataset":
            labels = dict(enumerate(entry.value for entry in context.table.dataset.classes))
        else:
            labels = {shape: SHAPES[shape] for shape in _PATTERNS[name]}
        classifiers = []
        for which, classifier in enumerate(_CLASSIFIERS):
            outcomes = [SplitErrors(**replication[place][which]) for replication in replications]
            degraded[classifier] += sum(outcome.degraded for outcome in outcomes)
            classifiers.append(_summarized(name, classifier, outcomes, labels))
        experiments.append(
            StabilityExperiment(
                name=name,
                classes=list(labels.values()),
                n_train=n_train,
                n_test=n_test,
                classifiers=classifiers,
                sample=[] if name == "dataset" else _pattern(*_draw(request, name, 0, context)),
            )
        )
    total = len(replications) * len(experiments)
    return StabilityResult(
        summary=" ".join(_sentences(experiment) for experiment in experiments),
        warnings=[
            Notice(code=code, message=text.format(count=degraded[classifier], total=total))
            for classifier, (code, text) in _DEGRADED.items()
            if degraded[classifier]
        ],
        truncated=len(replications) != request.replications,
        replications=len(replications),
        experiments=experiments,
    )


def _experiments(request: StabilityRequest) -> list[str]:
    return list(_PATTERNS) if request.scenario == "table1" else [request.scenario or "dataset"]


def _sizes(request: StabilityRequest) -> tuple[int, int]:
    assert request.rows is not None
    n_test = max(1, round(request.rows * request.test_fraction))
    return request.rows - n_test, n_test


def _draw(
    request: StabilityRequest, name: str, number: int, context: Context
) -> tuple[Floats, Ints]:
    """Rows in a random order."""
    rng, n = np.random.default_rng([request.seed, number]), sum(_sizes(request))
    if name != "dataset":
        return draw_shapes(n, _PATTERNS[name], rng)
    table = context.table
    rows = rng.choice(table.dataset.n_rows, n, replace=False)
    return table.features[rows], table.class_index[rows].astype(np.int64)


def _pattern(points: Floats, labels: Ints) -> list[PatternPoint]:
    drawn = zip(points[:_MOST_DRAWN].round(4), labels[:_MOST_DRAWN], strict=True)
    return [PatternPoint(x=x, y=y, label=SHAPES[label]) for (x, y), label in drawn]


def _summarized(
    name: str, classifier: Classifier, outcomes: list[SplitErrors], labels: dict[int, str]
) -> ClassifierStability:
    missed = Counter(label for outcome in outcomes for label in outcome.never_predicted)
    printed = _PRINTED_MEANS.get((name, classifier), (None, None))
    return ClassifierStability(
        classifier=classifier,
        training_error=_spread([outcome.training_error for outcome in outcomes]),
        test_error=_spread([outcome.test_error for outcome in outcomes]),
        never_predicted=[
            MissedClass(label=labels[label], replications=count)
            for label, count in missed.most_common()
        ],
        paper_training_error=printed[0],
        paper_test_error=printed[1],
    )


def _spread(values: list[float]) -> ErrorSpread:
    sd = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
    return ErrorSpread(mean=float(np.mean(values)), sd=sd, values=values)


def _sentences(experiment: StabilityExperiment) -> str:
    svm, qda = (classifier.test_error for classifier in experiment.classifiers)
    splits = len(svm.values)
    wins = int(np.less(svm.values, qda.values).sum())
    where = "" if experiment.name == "dataset" else f" of {experiment.name}"
    text = (
        f"Over {splits} random {plural(splits, 'split')}{where}, the SVM's test error is "
        f"{svm.mean:.1%} (sd {svm.sd:.1%}) and QDA's is {qda.mean:.1%} (sd {qda.sd:.1%}); "
        f"the SVM is better in {wins}."
    )
    for subject, classifier in zip(("The SVM", "QDA"), experiment.classifiers, strict=True):
        for missed in classifier.never_predicted[:1]:
            text += f" {subject} never predicts {missed.label!r} in {missed.replications} of them."
    return text
