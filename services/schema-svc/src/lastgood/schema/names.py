"""When two column names are the same name."""

import string

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold(name: str) -> str:
    """DuckDB ignores the case of ASCII letters only: `Amount` is `amount`, but `É` isn't `é`."""
    return name.translate(_ASCII_LOWER)
