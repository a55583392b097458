"""A file's bytes to text that a YAML parser will take."""

import logging
from pathlib import Path

from bs4 import UnicodeDammit
from yaml.reader import Reader

from fairtime.model.errors import InputError, Problem

MAX_FILE_BYTES = 2**20

logging.getLogger("bs4.dammit").disabled = True  # It warns of an empty file, which the readers report themselves.


def decode(data: bytes) -> str:
    """The text of a file that a user saved: by its byte-order mark, or in the first of these encodings that fits."""
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_text(path: Path) -> str:
    def refusal(cause: str, fix: str, line: int | None = None) -> InputError:
        return InputError([Problem(cause, fix, str(path), line)])

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(f"it cannot be read: {error.strerror}", "give the path of a readable budget file") from None
    if len(data) > MAX_FILE_BYTES:
        raise refusal(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB", "keep the BudgetTree in a file of its own")

    text = decode(data)
    if "\0" in text:
        raise refusal("it is binary, not text", "give a YAML file, saved as UTF-8")
    if found := Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(f"YAML does not allow the character {found.group()!r}", "remove it", line)
    return text
