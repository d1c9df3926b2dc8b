"""What a model remembers of its training file: how it was written, and what it held."""

from secure_vfl.errors import DataError
from secure_vfl.typed import Record


class Style(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Of one column of numbers or dates. The defaults mean that nothing is known."""

    decimal_mark: str = ""
    unit: str | None = None
    """It is "" for bare numbers."""
    grouped: bool = False
    """Whether thousands were marked."""
    whole: bool = False
    decades: tuple[int, int] | None = None
    """The powers of ten that its values lay between, apart from 0 and the sign."""
    separator: str = ""
    """Between the file's cells or, for dates, between the day and the month."""
    date_order: str = ""
    first_year: int = 0
    """Two-digit years are in the hundred years from this one."""
    codes: tuple[float, ...] = ()
    """The values that stand for "missing"."""
    fences: tuple[float, float] | None = None
    """Beyond these, so does any value that looks like a code."""


class Layout(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Of the file as a whole."""

    sheet: str = ""
    sheet_named: bool = False
    """Whether the user chose it."""
    repeated: tuple[str, ...] = ()
    """The names that several columns may have."""
    ticks: bool = False
    """Whether stored durations count the ticks of their own clock, and not days."""
    arrow_ticks: bool = False
    """The same, for Parquet files that pandas did not write."""
    missing: tuple[str, ...] = ()
    """As the option gave them."""
    encoding: str = ""
    width: int = 0
    label: int = 0
    """Of a file with no header, the number of columns, and the label's place from 1."""


class Profile(Record, frozen=True, kw_only=True, omit_defaults=True):
    """Enough of a column's training rows to tell when new ones are unlike them."""

    empty: float = 0.0
    edges: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    """Of the cells that are not empty, the share up to each edge."""
    rows: int = 0

    def __post_init__(self) -> None:
        if len(self.edges) != len(self.shares) or not 0 <= self.empty <= 1:
            raise DataError("a column's profile is not valid")
