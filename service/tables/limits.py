"""The limits on tables. Each is a setting, and lies well above a million rows by fifty columns."""

from pydantic import BaseModel, Field

MIB = 2**20
GIB = 2**30


class TableLimits(BaseModel):
    max_upload_bytes: int = Field(default=2 * GIB, gt=0, description="An uploaded file.")
    max_decompressed_bytes: int = Field(
        default=2 * GIB, gt=0, description="A gzip file or a workbook, once unpacked."
    )
    max_inline_bytes: int = Field(
        default=128 * MIB, gt=0, description="The JSON body of an inline table or of predictions."
    )
    max_cells: int = Field(
        default=100_000_000, gt=0, description="Rows times columns, before and after encoding."
    )
    max_columns: int = Field(default=50_000, gt=0, description="Before and after encoding.")
    max_category_levels: int = Field(
        default=1000, gt=1, description="The levels of one category, or the classes of the label."
    )
    max_parse_memory_bytes: int = Field(
        default=8 * GIB, gt=0, description="The memory of the process that reads one table."
    )
    max_parse_seconds: float = Field(default=900, gt=0, description="The time to read one table.")
