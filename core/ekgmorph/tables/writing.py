"""Tables for people to read, in which users' text stays text."""

from collections.abc import Sequence


def as_spreadsheet_text(text: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    starts_formula = text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{text}" if starts_formula else text


def as_cell(number: float) -> str:
    return f"{number:.6g}" if number == number else ""


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Padded, so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]
    lines.insert(1, "|" + "|".join("-" * (width + 2) for width in widths) + "|")
    return "\n".join(lines)
