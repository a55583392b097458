"""Rows of text in columns. No cell is ever cut to fit a terminal, since a number would lose digits."""

from collections.abc import Container, Sequence

from fairtime.model.wording import printable


def table(header: Sequence[str], rows: Sequence[Sequence[str]], figures: Container[int] = ()) -> list[str]:
    """The columns in `figures` are aligned to the right."""
    cells = [[*map(printable, row)] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join((cell.rjust if at in figures else cell.ljust)(widths[at]) for at, cell in enumerate(row)).rstrip()
        for row in cells
    ]
