"""Which of a sheet's rows count, and which of its columns are the ID or may be features."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from secure_vfl.errors import require
from secure_vfl.tables.cells import Flags, Text
from secure_vfl.tables.columns.column import Kind
from secure_vfl.tables.columns.reader import ColumnReader
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet, name_key, places_of, position, suggestion
from secure_vfl.tables.spelling.ids import ROUNDED, cut_off, first_repeat, key_of
from secure_vfl.tables.spelling.numbers import NO_LABEL

_TOTALS = frozenset({"total", "totals", "total:", "grand total", "subtotal", "sum"})
_LAST_TOTALS = frozenset(  # Elsewhere than in the last row, these may be someone's ID.
    {"all", "overall", "average", "mean", "gesamt", "gesamtergebnis", "summe", "totale", "totaal"}
    | {"total general", "total général", "razem", "итого", "合计", "总计", "合計", "総計"}
)
_NO_ID = frozenset({"", "nan", "null"})
# As pandas, Dask, polars and R save a frame's row labels.
_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|unnamed: 0(\.\d+)*|\.\.\.1")
_ROW_NUMBERS = re.compile(r"index|level_0|row_nr|row[._]?names")


def _among(cells: Text, words: frozenset[str]) -> Flags:
    initials = [case(word[:1]) for word in words for case in (str.lower, str.upper)]
    found = np.isin(cells.astype("U1").view(np.uint32), np.array(initials, "U1").view(np.uint32))
    found[found] = [text.lower() in words for text in cells[found].tolist()]
    return found


def without_totals(sheet: Sheet, index: int) -> Sheet:
    texts = sheet.columns[index].untyped
    if texts is None or not len(texts):
        return sheet
    totals = _among(texts, _TOTALS)
    totals[-1] |= texts[-1].lower() in _LAST_TOTALS and not (texts[:-1] == texts[-1]).any()
    return sheet.without(totals, "of totals")


def place_of(sheet: Sheet, name: str, option: str) -> int:
    if (index := sheet.find(name)) is None:
        cause = f"it has no {option} column {name!r}{suggestion(name, sheet.names)}"
        raise sheet.error(cause, f"add it there, or check ⟨{option}⟩")
    return index


def identified(sheet: Sheet, key: Sequence[str]) -> tuple[Sheet, list[int]]:
    """Keeps the rows that have an ID, and gives the ID columns' places."""
    places = [place_of(sheet, name, "id") for name in key]
    for index in places:
        sheet = without_totals(sheet, index)
    if len(key) == 1 and len(ids := sheet.texts(places[0])) > 10 and ids[-1][:1].isalpha():
        word = not any(map(str.isdecimal, ids[-1])) and np.strings.isdecimal(ids[:-1]).all()
        sheet = sheet.without(word & (sheet.lines == sheet.lines[-1]), "with a word for an ID")
    absent = np.all([_among(sheet.texts(index), _NO_ID) for index in places], axis=0)
    if not len((sheet := sheet.without(absent, "without an ID")).lines):
        raise sheet.error(f"the ID column {key[0]!r} is empty", "name another with ⟨id⟩")
    for index in places:
        if (cut := cut_off(sheet.texts(index))).any():
            cause = "a spreadsheet has rounded this ID, and its last digits are lost"
            raise sheet.cell_error(
                index, cut, cause, "export the IDs again from their source, as text"
            )
    return sheet, places


def ids_of(sheet: Sheet, places: list[int]) -> Text:
    return key_of([sheet.texts(index) for index in places])


def check_unique(sheet: Sheet, places: list[int], labelled: bool) -> None:
    if not (repeat := first_repeat(ids := ids_of(sheet, places))):
        return
    names = " and ".join(repr(sheet.names[index]) for index in places)
    remedy = "keep one row for each ID, or repeat ⟨id⟩ for a key of several columns"
    remedy += ", or allow them with ⟨repeated_ids⟩" * labelled
    if ROUNDED.fullmatch(ids[repeat[0]]):
        remedy = (
            "a spreadsheet has rounded the IDs, so export them again from their source, as text"
        )
    where = f"{sheet.place(repeat[0])} and {sheet.place(repeat[1])}"
    raise sheet.error(f"duplicate ID in column {names}, at {where}", remedy)


def key_names(sheet: Sheet, reading: Reading, places: list[int]) -> tuple[str, ...]:
    """As the user wrote them, unless that was by position."""
    pairs = zip(reading.key, places, strict=True)
    return tuple(name if position(name) is None else sheet.names[k] or name for name, k in pairs)


def own_names(sheet: Sheet) -> dict[int, str]:
    """By place, for each column that has a name. The second `x` is `x (2)`."""
    names, used = {}, set()
    for index, name in enumerate(sheet.names):
        own, copy = name, 1
        while name_key(own) in used:
            own = f"{name} ({(copy := copy + 1)})"
        if name:
            used.add(name_key(own))
            names[index] = own
    return names


def is_index(sheet: Sheet, index: int) -> bool:
    """Whether a data frame's row labels were saved in this column."""
    name = name_key(sheet.names[index])
    if _INDEX.fullmatch(name):
        return True
    if not (index in sheet.row_labels or _ROW_NUMBERS.fullmatch(name)):
        return False
    texts = (cells := sheet.loaded(index)).texts
    # A frame may also be indexed by a real feature, whose values repeat or are fractions.
    labels = index in sheet.row_labels and not cells.exact_below
    return (labels or bool(np.strings.isdecimal(texts).all())) and not first_repeat(texts)


def listed(sheet: Sheet, names: Sequence[str]) -> set[int]:
    return {index for name in names for index in places_of(name, sheet.names)[:1]}


def features_of(
    sheet: Sheet, reading: Reading, taken: set[int | None]
) -> tuple[dict[str, int], dict[int, str]]:
    """The place of each column that may be a feature, and why each other one is left out."""
    names, places, reasons = own_names(sheet), {}, {}
    dropped = listed(sheet, reading.drop)
    wanted = listed(sheet, [*reading.categorical, *(reading.date or ())])
    for index in (k for k in range(len(sheet.names)) if k not in taken):
        if index in dropped:
            reasons[index] = ""
        elif index not in names:
            used = index in sheet.on_disk or not sheet.columns[index].empty().all()
            reasons[index] = "which has no name" * bool(used)
        elif index not in wanted and is_index(sheet, index):
            reasons[index] = "which is a data frame's saved index"
        else:
            places[names[index]] = index
    return places, reasons


def without_empty_labels(sheet: Sheet, index: int) -> Sheet:
    cells = sheet.columns[index]
    empty = cells.empty()
    if (texts := cells.untyped) is not None:
        empty |= (texts != "") & _among(texts, NO_LABEL)
    return without_labels(sheet, index, empty, "without a label")


def without_labels(sheet: Sheet, index: int, empty: Flags, why: str) -> Sheet:
    if empty.all():
        raise sheet.error(f"the label {sheet.names[index]!r} is empty", "name another with ⟨label⟩")
    return sheet.without(empty, why)


def training_reader(
    sheet: Sheet, reading: Reading, unread: Iterable[int]
) -> tuple[ColumnReader, dict[int, Kind]]:
    """With the kinds that were asked for. Codes and `unread` columns settle no convention."""
    codes, dates = listed(sheet, reading.categorical), listed(sheet, reading.date or ())
    require(not codes & dates, "⟨categorical⟩ and ⟨date⟩ name one column", "leave out one")
    reader = ColumnReader(sheet, reading, frozenset({*unread, *codes}))
    return reader, {k: "date" if k in dates else "category" for k in codes | dates}
