"""A file's bytes to text that a YAML parser will take."""

import codecs
from pathlib import Path

from yaml.reader import Reader

from fairtime.model.errors import InputError, Problem

MAX_FILE_BYTES = 2**20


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

    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    text = data.decode(encoding, errors="replace")  # As kubectl does, so a legacy accent in a comment does no harm.
    if "\0" in text:
        raise refusal("it is binary, not text", "give a YAML file, saved as UTF-8")
    if found := Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(f"YAML does not allow the character {found.group()!r}", "remove it", line)
    return text
