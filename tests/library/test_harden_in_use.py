"""What a user of `harden` reads, waits for and keeps."""

import pickle

import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import breakdown
from breakdown.api_schemas.kinds.harden import HardenRequest
from breakdown.results.choice_sentences import harden_summary
from breakdown.results.phrases import percent
from breakdown.results.sentences import weighted_name
from tests.library.test_harden_cost import OWN, QUICK, SQUARE, TREE, X, Y, marked, metric, slanted
from tests.reports.pages import ParsedPage

ASKED = {"kind": "harden", "dataset_id": "ds_" + "0" * 32, "model": OWN, "tolerate_fraction": 0.01}


@pytest.mark.parametrize(
    ("fields", "any_passed_over"),
    [
        ({}, True),
        ({"contamination": {"type": "drop"}, "criterion": metric(at_least=0.8)}, True),
        ({"effort": "thorough"}, False),
        ({"losses": ["sigmoid"]}, False),
        ({"rhos": [0.5]}, False),
        ({"model": {"loss": "sigmoid"}}, False),
        ({"criterion": {"type": "angle"}}, False),
        ({"contamination": {"type": "arbitrary"}}, False),
    ],
)
def test_bounded_losses_are_tried_where_they_help_or_are_asked_for(fields, any_passed_over):
    request = HardenRequest(**ASKED | {"contamination": {"type": "label_flip"}} | fields)
    bounded = [("logistic", 0.0, None), ("logistic", 0.5, None), ("sigmoid", None, None)]
    assert [*filter(request.passes_over, request.families())] == bounded * any_passed_over


def test_the_default_search_under_flips_judges_every_convex_loss_and_no_bounded_one():
    result = breakdown.harden(OWN, X[:60], Y[:60], 0.01, transforms=[], vote_parts=[], **QUICK)
    judged = {(each.model.loss, each.model.rho) for each in result.candidates}
    assert judged == {("logistic", None), ("hinge", None), ("square", None)}


def test_where_no_model_will_do_the_summary_says_which_model_is_which():
    gate = {"tolerate": 0.04, "criterion": metric("agreement", at_least=0.95), **SQUARE}
    result = breakdown.harden(OWN, *slanted(), **gate)
    (dear,) = (each for each in result.candidates if each.model == result.beyond_cost.model)
    ours, yours = (percent(each.cv_balanced_accuracy) for each in (dear, marked(result, "own")))
    assert (
        f"At the higher cost, the model is {weighted_name(dear.model)}. Its cross-validated "
        f"balanced accuracy is {ours}, against your {yours}. For fewer bad rows, the model is "
    ) in result.summary
    (modest,) = (each for each in result.candidates if each.model == result.within_cost.model)
    assert modest.proved() == result.within_cost.rows
    report = ParsedPage(result.report()).text
    assert "No model that was tried will do within the cost." in report
    assert "Other penalties, class weights and losses were tried" in report


def test_a_choice_that_is_not_the_best_says_why():
    result = breakdown.harden(OWN, X, Y, 0.03, rhos=[1], **SQUARE)
    choice, request = marked(result, "chosen"), result.job.request
    said = "is chosen for its probabilities"
    choice.usable_probabilities = True
    for lead in (0.004, -0.004):
        rival = choice.model_copy(update={"chosen": False}, deep=True)
        rival.guarantee.balanced_accuracy.proved += lead
        both = result.job.result.model_copy(update={"candidates": [choice, rival]})
        assert (said in harden_summary(request, both)) == (lead > 0)


def test_a_vote_s_name_fits_its_sentences():
    gate = {"contamination": "label_flip", "tolerate": 0.01, "criterion": metric(at_least=0.7)}
    result = breakdown.harden(TREE, X, Y, vote_parts=[13], max_cost=None, **gate, **QUICK)
    assert result.summary.startswith("Train this model: a vote of 13 copies")
    summary = breakdown.audit(result.model, X, Y, draws=0, **gate, **QUICK).summary
    assert "take the accuracy of the vote of 13 DecisionTreeClassifier copies on the" in summary


def test_the_result_of_a_refitted_model_is_pickled_with_numbers_levels_and_texts(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0].copy(), "kind": [*"abcd"] * 50})
    frame = frame.assign(note=[f"note {at}" for at in range(200)])
    frame.loc[0, "size"] = None
    steps = ("passthrough", ["size"]), (OneHotEncoder(), ["kind"]), (CountVectorizer(), "note")
    tree = DecisionTreeClassifier(max_depth=1, random_state=0)
    vote = breakdown.VoteClassifier(
        make_pipeline(make_column_transformer(*steps, sparse_threshold=0), tree), 3
    )
    result = breakdown.guarantee(
        vote, frame[:24], Y[:24], rows=1, contamination="label_flip", draws=0, **QUICK
    )
    loaded = pickle.loads(pickle.dumps(result))
    assert loaded.rows_csv() == result.rows_csv()
    loaded.save_evidence(tmp_path)
    assert breakdown.verify(tmp_path, vote)
