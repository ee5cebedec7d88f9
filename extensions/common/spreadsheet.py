"""The one rule for text that goes into a CSV file."""

import re

FORMULA = re.compile(r"(?![+-][\d.]+\Z)(\s*[=+\-@]|[\t\r])")  # a plain number such as -1.5 is safe


def escape_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. A quote in front makes it plain text."""
    return f"'{text}" if FORMULA.match(text) else text
