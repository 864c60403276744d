"""Numbers a result's rows as the user does, where their model left some out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from breakdown.api_schemas.jobs import Job
from breakdown.api_schemas.kinds.guarantee import Scores
from breakdown.arrays import Ints
from breakdown.library.tables import Tables
from breakdown.results.influence_sentences import summary


def parts_of(value: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Every pydantic model within it, each once."""
    seen = set() if seen is None else seen
    if isinstance(value, BaseModel) and id(value) not in seen:
        seen.add(id(value))
        yield value
        for _, each in value:
            yield from parts_of(each, seen)
    elif isinstance(value, list) and value and isinstance(value[0], BaseModel):
        for each in value:
            yield from parts_of(each, seen)


def renumbered(job: Job, files: dict[str, bytes], tables: Tables, numbers: Ints) -> Tables:
    """Changes the job and its files, and gives the tables that go with them."""
    scores = Scores.model_validate_json(files["scores"]) if "scores" in files else None
    of_training_rows = scores if tables.test is None else None
    for part in (*parts_of(job.result), *parts_of(of_training_rows)):
        for name in {"row_index", "row_indices", "dropped_row_indices"} & {
            *type(part).model_fields
        }:
            setattr(part, name, numbers[getattr(part, name)].tolist())
    if of_training_rows is not None:
        files["scores"] = of_training_rows.model_dump_json().encode()
    training = tables.training
    if (
        job.request.kind == "influence"
        and job.result is not None
        and job.result.kind == "influence"
    ):
        job.result.summary = summary(job.request, job.result, training.dataset)
    return replace(tables, training=replace(training, row_indices=numbers[training.row_indices]))
