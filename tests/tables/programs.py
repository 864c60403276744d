"""Files as Excel, SPSS, Stata and SAS save them, and zip archives."""

import ctypes
import io
import struct
import tempfile
import zipfile
from pathlib import Path

import pyreadstat
import xlwt
from pyreadstat import _readstat_writer


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def xls(sheets, cells=(), hidden=()):
    """`cells` are further ones in each sheet, as the arguments of `write`."""
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        sheet.visibility = int(name in hidden)
        for line, row in enumerate(rows):
            for column, value in enumerate(row):
                sheet.write(line, column, value)
        for cell in cells:
            sheet.write(*cell)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _saved(write, frame, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(frame, path := Path(folder) / "table", **options)
        return path.read_bytes()


def stata(frame, **options):
    return _saved(pyreadstat.write_dta, frame, **options)


def spss(frame, weight_index=0, **options):
    """`weight_index` counts the file's variable records from 1. Zero means no WEIGHT BY."""
    content = _saved(pyreadstat.write_sav, frame, **options)
    return content[:76] + struct.pack("<i", weight_index) + content[80:]


def sas(header, rows):
    """pyreadstat holds ReadStat's writer of sas7bdat, and has no Python function for it."""
    library, file = ctypes.CDLL(_readstat_writer.__file__), io.BytesIO()
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.readstat_writer_init.restype = library.readstat_add_variable.restype = pointer

    @ctypes.CFUNCTYPE(ctypes.c_ssize_t, pointer, size, pointer)
    def write(start, length, _):
        return file.write(ctypes.string_at(start, length))

    writer, text, double = pointer(library.readstat_writer_init()), 0, 5
    library.readstat_set_data_writer(writer, write)
    kinds = [(text, size(32)) if isinstance(cell, str) else (double, size(8)) for cell in rows[0]]
    variables = [
        pointer(library.readstat_add_variable(writer, name.encode(), *kind))
        for name, kind in zip(header, kinds, strict=True)
    ]
    assert not library.readstat_begin_writing_sas7bdat(writer, None, ctypes.c_long(len(rows)))
    for row in rows:
        assert not library.readstat_begin_row(writer)
        for variable, cell in zip(variables, row, strict=True):
            if isinstance(cell, str):
                library.readstat_insert_string_value(writer, variable, cell.encode())
            else:
                library.readstat_insert_double_value(writer, variable, ctypes.c_double(cell))
        assert not library.readstat_end_row(writer)
    assert not library.readstat_end_writing(writer)
    library.readstat_writer_free(writer)
    return file.getvalue()
