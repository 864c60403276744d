"""Wald's tests of an unpenalised logistic fit, against statsmodels."""

from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm

from breakdown.reports.kinds.fit import body
from tests.maths.jobs import asked, contaminated, context_of, run

MODEL = {"loss": "logistic", "regularization": 0}


def table():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, 3))
    signs = np.where(features @ [1, 0.4, 0] + rng.logistic(size=90) > 0.5, 1.0, -1.0)
    return features * [1, 1e-3, 200] + [3, 0, 1000], signs


def peer(features, signs, weights=None):
    design, family = sm.add_constant(features), sm.families.Binomial()
    found = sm.GLM(1.0 * (signs > 0), design, family, freq_weights=weights).fit(tol=1e-13)
    return np.array([found.bse, found.pvalues])


def ours(fit):
    errors = [fit.intercept_standard_error, *fit.standard_errors]
    return np.array([errors, [fit.intercept_p_value, *fit.p_values]], float)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("weight", [1, 3])
def test_they_match_statsmodels(standardize, weight):
    features, signs = table()
    model = MODEL | {"standardize": standardize, "class_weight": {"yes": weight}}
    fit = run("fit", context_of(features, signs), model=model).fit
    expected = peer(features, signs, np.where(signs > 0, weight, 1))
    np.testing.assert_allclose(ours(fit), expected, rtol=1e-4)


@pytest.mark.parametrize(("offset", "determined"), [(0, [0, 2, 3]), (1, [2, 3])])
def test_collinear_coefficients_have_none(offset, determined):
    features, signs = table()
    copied = np.column_stack([features, offset - 2 * features[:, 0]])
    expected = np.full((2, 5), np.nan)
    expected[:, determined] = peer(features, signs)[:, determined]
    fit = run("fit", context_of(copied, signs), model=MODEL).fit
    np.testing.assert_allclose(ours(fit), expected, rtol=1e-4)


def test_a_witness_has_those_of_its_own_rows():
    features, signs = table()
    threat = {"type": "label_flip"}
    context = context_of(features, signs)
    result = run("breakdown", context, model=MODEL, contamination=threat, effort="quick")
    expected = peer(*contaminated(features, signs, result.witness))
    np.testing.assert_allclose(ours(result.witness.fit), expected, rtol=1e-4)
    assert result.minus_fit.standard_errors is None


@pytest.mark.parametrize("change", [{"regularization": 1e-9}, {"rho": 0.9}, {"loss": "square"}])
def test_other_models_have_none(change):
    fit = run("fit", context_of(*table()), model=MODEL | change, effort="quick").fit
    assert fit.standard_errors is fit.p_values is None
    assert fit.intercept_standard_error is fit.intercept_p_value is None


def test_the_report_shows_them():
    features, signs = table()
    context = context_of(np.column_stack([features, features[:, 2]]), signs)
    request, result = asked("fit", context, model=MODEL), run("fit", context, model=MODEL)
    subject = SimpleNamespace(dataset=context.table.dataset)
    sections = body(request, result, subject).sections
    (grid,) = next(each for each in sections if each.title == "Coefficients").blocks
    shown = {row[0]: dict(zip(grid.header, row, strict=True)) for row in grid.rows}
    cells = [float(shown["x1"][name]) for name in ("standard error", "p-value")]
    np.testing.assert_allclose(cells, peer(features, signs)[:, 2], rtol=1e-3)
    assert shown["x3"]["p-value"] == "undetermined"
