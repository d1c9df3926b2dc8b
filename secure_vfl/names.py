"""When two names that people typed are the same name."""

import unicodedata


def fold(name: str) -> str:
    """Names match whatever their letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
