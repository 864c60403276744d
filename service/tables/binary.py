"""Naming a binary format that is not read."""

import codecs
import re

_SIGNATURES = {
    "a PDF document": rb"%PDF-",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format 3",
    "an Arrow or Feather file": rb"ARROW1|FEA1",
    "a single NumPy array, not an npz archive": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an R data file": rb"RD[XAB][23]\n|X\n\0\0\0",
    "a SAS transport file": rb"HEADER RECORD\*{7}",
    "a MATLAB file": rb"MATLAB \d",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\0-\x08\x0a-\x1f]",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "a bzip2 archive": rb"BZh\d1AY",
    "an xz archive": rb"\xfd7zXZ",
    "a Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "a 7-Zip or RAR archive": rb"7z\xbc\xaf|Rar!\x1a",
    "a tar archive": rb".{257}ustar[\0 ]",
}
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1f]")
_FIRST_BYTES = 4096
_MOST_STRAY_CONTROLS = 3


def binary_format(content: bytes) -> str | None:
    """For a file that is no text in the encoding given. None if it may be text in another."""
    start = content[:_FIRST_BYTES]
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    controls = len({*_CONTROL.findall(start)})
    return "binary" if controls > _MOST_STRAY_CONTROLS and not marked else None
