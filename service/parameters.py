"""Parameters that several routes share."""

from typing import Annotated

from fastapi import Header, Query

Wait = Annotated[
    float,
    Query(ge=0, le=60, description="Seconds to hold the answer back until the work is done."),
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on one page.")]
Cursor = Annotated[str | None, Query(description="The `next_cursor` of the page before.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sending the same key and body again answers with the first submission.",
    ),
]
