"""The limits on tables. Each is a setting, and lies well above a million rows by fifty columns."""

from pydantic import BaseModel, Field

from breakdown.api_schemas.problems import ServiceError

MIB = 2**20
GIB = 2**30
_NO_DATA_CELLS = 200_000


class TableLimits(BaseModel):
    max_upload_bytes: int = Field(default=2 * GIB, gt=0, description="An uploaded file.")
    max_decompressed_bytes: int = Field(
        default=2 * GIB, gt=0, description="A gzip file or a workbook, once unpacked."
    )
    max_inline_bytes: int = Field(
        default=128 * MIB, gt=0, description="The JSON body of an inline table or of predictions."
    )
    max_cells: int = Field(
        default=100_000_000,
        gt=0,
        description="Data rows times columns, before and after encoding; of a sparse table, its "
        "stored entries and labels.",
    )
    max_columns: int = Field(default=50_000, gt=0, description="Before and after encoding.")
    max_sparse_columns: int = Field(default=2**20, gt=0, description="Of a sparse table.")
    max_category_levels: int = Field(
        default=1000, gt=1, description="The levels of one category, or the classes of the label."
    )
    max_parse_memory_bytes: int = Field(
        default=8 * GIB, gt=0, description="The memory of the process that reads one table."
    )
    max_parse_seconds: float = Field(default=900, gt=0, description="The time to read one table.")
    max_parallel_parses: int = Field(
        default=4, gt=0, description="The tables read at once; further uploads wait their turn."
    )

    def check_shape(self, rows: int, columns: int, stage: str = "The table has") -> None:
        if columns > self.max_columns:
            raise too_large(
                "too_many_columns", f"{stage} {columns:,} columns", "max_columns", self.max_columns
            )
        self.check_cells(rows * columns, stage)

    def check_sparse(self, rows: int, columns: int, entries: int) -> None:
        if columns > self.max_sparse_columns:
            cause = f"The sparse table has {columns:,} columns"
            raise too_large(
                "too_many_columns", cause, "max_sparse_columns", self.max_sparse_columns
            )
        self.check_cells(entries + rows, "In stored entries and labels, the table has")

    def check_cells(self, cells: int, stage: str = "The table has") -> None:
        if cells > self.max_cells:
            raise too_large(
                "too_many_cells", f"{stage} at least {cells:,} cells", "max_cells", self.max_cells
            )

    def check_unread_cells(self, cells: int) -> None:
        """Before the header is found: it, and titles and blank rows, are no data."""
        if cells > self.max_cells + _NO_DATA_CELLS + self.max_columns:
            self.check_cells(cells - _NO_DATA_CELLS - self.max_columns)

    def check_unpacked(self, size: int) -> None:
        if size > self.max_decompressed_bytes:
            raise too_large(
                "decompressed_too_large",
                f"The file unpacks to at least {size:,} bytes",
                "max_decompressed_bytes",
                self.max_decompressed_bytes,
            )


def too_large(code: str, cause: str, setting: str, limit: float) -> ServiceError:
    return ServiceError(
        413,
        code,
        f"{cause}, and the limit is {limit:,}. Send fewer rows or columns, or have the "
        f"service's BREAKDOWN_{setting.upper()} raised.",
    )
