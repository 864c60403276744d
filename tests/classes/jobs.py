"""Jobs on small tables of three classes, in this process."""

from dataclasses import replace

import numpy as np
from pydantic import TypeAdapter

from breakdown.api_schemas.kinds import JobRequest
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.data.identity import dataset_id
from breakdown.data.table import table_from_arrays
from breakdown.jobs.running import LocalContext, answer
from breakdown.results.certificates import CertificateFile
from breakdown.verification import Evidence

FLIPS = {"contamination": {"type": "label_flip"}}
LOGISTIC = {"loss": "logistic", "regularization": 0.1}


def clouds(sizes=(20, 16, 18), spread=0.7):
    """The classes b and c lie close together, and a far from both."""
    labels = np.repeat(["a", "b", "c"], sizes)
    middles = np.repeat([[-6, 0, 0], [3, -1.2, 0], [3, 1.2, 1]], sizes, axis=0)
    return middles + spread * np.random.default_rng(0).normal(size=middles.shape), labels


def evidence_of(kind, model=LOGISTIC, rows_and_labels=None, **fields):
    table = table_from_arrays(*(rows_and_labels or clouds()))
    table.dataset.id = dataset_id(table, table.encoding)
    context = LocalContext(table := replace(table, given_encoding=table.encoding))
    body = {"kind": kind, "dataset_id": table.dataset.id, "effort": "quick"} | fields
    request = TypeAdapter(JobRequest).validate_python(body | ({"model": model} if model else {}))
    result, files = answer(request, context), context.attachments
    certificate = "certificate" in files and CertificateFile.model_validate_json(
        files["certificate"]
    )
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    return Evidence(request.resolved(table.dataset), result, certificate, table, scores=scores)
