"""Unpacking gzip and zip files, at a cost that the limits bound."""

import gzip
import io
import re
import zipfile
import zlib
from typing import IO

from breakdown.api_schemas.problems import ServiceError, refusal
from breakdown.service.tables.limits import MIB, TableLimits
from breakdown.wording import named, quoted

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_GZIP = b"\x1f\x8b"
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_NO_FILE = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$|desktop\.ini$)|/$")
"""Folders, and what macOS and Windows add to them."""


def unpacked(file: IO[bytes], limits: TableLimits) -> bytes:
    """The table's own file. If that is a zip archive, it is a workbook or npz within the limits."""
    content = _gunzipped(file, limits)
    if (name := _only_member(content, limits)) is None:
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        content = _gunzipped(io.BytesIO(archive.read(name)), limits)
    if _only_member(content, limits) is not None:
        detail = f"The zip archive holds another, {quoted(name)}. Send that one."
        raise refusal("unreadable_file", "file", detail)
    return content


def is_npz(content: bytes) -> bool:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def unreadable_archive(error: Exception) -> ServiceError:
    detail = (
        f"The zip archive, workbook or npz cannot be read ({quoted(str(error))}). Save it again "
        "with no password, or send the table as CSV."
    )
    return ServiceError(422, "unreadable_file", detail)


def _only_member(content: bytes, limits: TableLimits) -> str | None:
    """The file that a zip archive wraps. None for what is itself a table's file."""
    if not content.startswith(ZIP):
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
            names = [name for name in archive.namelist() if not _NO_FILE.search(name)]
            is_table = bool(names) and (not _WORKBOOK_PARTS.isdisjoint(names) or is_npz(content))
            if not is_table and len(names) != 1:
                found = f"{len(names):,} files: {named(names)}" if names else "no file"
                detail = f"The zip archive holds {found}. Send the table's file alone."
                raise refusal("several_files" if names else "empty_table", "file", detail)
            for member in archive.infolist():
                _check_length(archive, member)
    except ZIP_ERRORS as error:
        raise unreadable_archive(error) from None
    return None if is_table else names[0]


def _check_length(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """A member that is longer than it declares fails its checksum here, a piece at a time."""
    if member.flag_bits & 1:
        raise ValueError("it has a password")
    # zipfile inflates a piece of bzip2 or LZMA whole, whatever size it declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("its compression is not the usual Deflate")
    with archive.open(member) as stream:
        while stream.read(MIB):
            pass


def _gunzipped(file: IO[bytes], limits: TableLimits) -> bytes:
    file.seek(0)
    is_gzip = file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    if not is_gzip:
        return file.read()
    try:
        # Measured before it is kept, so that an oversized file takes no memory.
        with gzip.open(file) as stream:
            while stream.read(MIB):
                limits.check_unpacked(stream.tell())
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        detail = f"The gzip file is damaged or cut short ({error}). Compress it again."
        raise ServiceError(422, "unreadable_file", detail) from None
