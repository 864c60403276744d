"""Jobs in this process, and their witnesses applied."""

import numpy as np
from sklearn.datasets import load_breast_cancer

from benchmarks.rig import in_process
from benchmarks.rig.in_process import asked as asked
from benchmarks.rig.in_process import context_of as context_of
from benchmarks.rig.in_process import resolved as resolved
from benchmarks.rig.in_process import standardized as standardized


def fixed(model):
    """The papers' setting, in which the proofs are made: the clean rows' scaling stays."""
    stated = model if isinstance(model, dict) else model.model_dump(exclude_unset=True)
    return {"standardize": "fixed"} | stated


def run(kind, context=None, **fields):
    """With a fixed scaling, unless the test names another."""
    if "model" in fields and context is not None and context.given is not None:
        fields["model"] = fixed(fields["model"])
    return in_process.run(kind, context, **fields)


def wdbc():
    features, benign = load_breast_cancer(return_X_y=True)
    return features, np.where(benign, -1.0, 1.0)


def contaminated(features, signs, witness):
    features, signs = features.copy(), signs.copy()
    for replacement in witness.replacements:
        signs[replacement.row_indices] = 1 if replacement.label == "yes" else -1
        if replacement.features is not None:
            features[replacement.row_indices] = replacement.features
    return features, signs
