"""Models that users pickled with the last release load, and predict as they did.

`released_models.pickle` was written by that release (49aeaaf), so never write it again. For each
model it has the fitted classifier, the function of any step before it, and what the two gave for
`patients(5, seed=1)`. scikit-learn's Pipeline and statsmodels' fit are left out, since their own
pickles change from version to version.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
import statsmodels.formula.api as smf

from tests.library.tables import numbers, patients, study

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def released(name):
    return pickle.loads(Path(__file__).with_name("released_models.pickle").read_bytes())[name]


def assert_predicts_as_it_did(stored, rows):
    classifier = stored["classifier"]
    np.testing.assert_allclose(classifier.decision_function(rows), stored["scores"], rtol=1e-9)
    assert classifier.predict(rows).tolist() == stored["predicted"]


@pytest.mark.parametrize("name", ["two classes", "multinomial", "one against the rest", "kernel"])
def test_a_robust_classifier(name):
    assert_predicts_as_it_did(released(name), numbers(5, seed=1)[0])


def test_a_hardened_spec_still_encodes_its_text():
    stored = released("hardened spec")
    assert_predicts_as_it_did(stored, stored["step"](patients(5, seed=1)[0]))


def test_a_hardened_formula_still_takes_the_raw_frame():
    stored = released("hardened formula")
    design = stored["step"]
    design.formula_results = smf.logit("ill ~ age + site", study()).fit(disp=0)
    assert_predicts_as_it_did(stored, design(patients(5, seed=1)[0]))
