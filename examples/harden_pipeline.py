"""From a Pipeline that fails a gate to a deployed model that passes it.

Run it anywhere: it writes model.joblib and two reports to the current folder.
"""

import joblib
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import breakdown

X, y = load_breast_cancer(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = Pipeline([("scale", StandardScaler()), ("classify", LogisticRegression(C=100))]).fit(X, y)

# Whichever 1% of the training labels are wrong, the model must not turn by 45°.
gate = {
    "contamination": "label_flip",
    "tolerate": 0.01,
    "criterion": {"type": "angle", "degrees": 45},
    "effort": "quick",
}

before = breakdown.audit(model, X, y, **gate)
print(f"Before: {before.verdict}. {before.verdict_reason}")
print(before.to_frame().head())
before.save("before.html")

hardened = breakdown.harden(model, X, y, losses=["logistic"], rhos=[1], **gate)
print(hardened)
if hardened.estimator is None:
    raise SystemExit("No model passes.")
joblib.dump(hardened.estimator, "model.joblib")

# The file that goes to production is the one that is gated.
deployed = joblib.load("model.joblib")
after = breakdown.audit(deployed, X, y, **gate)
print(f"After: {after.verdict}. {after.verdict_reason}")
print(f"Test accuracy: {model.score(X_test, y_test):.1%} -> {deployed.score(X_test, y_test):.1%}")
print(breakdown.guarantee(deployed, X, y, rows=4, X_test=X_test, y_test=y_test, effort="quick"))
after.save("after.html")
if after.verdict != "pass":
    raise SystemExit("The gate is not passed.")
