"""A table's bytes, gzipped or not, to text."""

import codecs
import gzip
import zlib
from pathlib import Path

from fairtime.simulator.files.problems import refusal

MAX_TABLE_BYTES = 64 * 2**20
"""Once unpacked."""

_GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SAVE_AS_CSV = "save it as CSV in UTF-8"


def read_table_text(path: Path) -> str:
    """Every line of the result ends in a plain newline."""
    data = _unpacked(path)
    if data.startswith(_WORKBOOKS):
        raise refusal(path, "it is a workbook or a zip archive, not text", _SAVE_AS_CSV)
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:  # What a spreadsheet on Windows saves as plain "CSV".
        text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise refusal(path, "it is binary, or UTF-16 with no byte-order mark", _SAVE_AS_CSV)
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _unpacked(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file).read(MAX_TABLE_BYTES + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise refusal(path, "this gzip file is damaged or cut short", "compress or copy it again") from None
    except OSError as error:
        raise refusal(path, f"it cannot be read: {error.strerror}", "make it a readable file") from None
    if len(data) > MAX_TABLE_BYTES:
        raise refusal(path, f"it holds more than {MAX_TABLE_BYTES // 2**20} MiB", "drop some rows or unused columns")
    return data
