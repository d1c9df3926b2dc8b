"""One column, or one small file, as the product reads it."""

from pathlib import Path

import numpy as np
import pandas as pd

from secure_vfl.tables.cells import TEXT, Cells
from secure_vfl.tables.columns.reader import ColumnReader
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.from_sheets import training_table
from secure_vfl.tables.options import Reading
from secure_vfl.tables.sheets import Sheet


def column(cells, kind=None, style=None, beside=(), separator=",", name="v", **options):
    """Text cells are given as one string, with | between them."""
    texts = [own.split("|") for own in (cells, *beside) if isinstance(own, str)]
    columns = [Cells.of_text(np.array(own, TEXT)) for own in texts]
    columns[:0] = [] if isinstance(cells, str) else [Cells.of_objects(cells)]
    lines = np.arange(len(columns[0].texts)) + 2
    sheet = Sheet("file", [name, *"w" * len(beside)], columns, lines, "line", separator=separator)
    return ColumnReader(sheet, Reading(**options)).read(0, kind, style)


def days(*dates):
    return [(pd.Timestamp(x) - pd.Timestamp(0)) / pd.Timedelta(days=1) for x in dates]


def table(path, **options):
    reading = Reading(**{"id": "id", **options})
    return training_table(read_sheet(Path(path), reading), reading, "ridge")


def contents(own):
    """All that training sees of a table, in a form that can be compared."""
    values = {
        x: (y.kind, y.levels, np.nan_to_num(y.values, nan=-1e99).tolist())
        for x, y in own.columns.items()
    }
    return own.ids.tolist(), values, own.labels and own.labels.values.tolist()
