"""The label party's file of predictions."""

from pathlib import Path

import numpy as np

from secure_vfl.arrays import Floats
from secure_vfl.models.objective import sigmoid
from secure_vfl.parties.model_part import ModelPart
from secure_vfl.parties.sheets import Text
from secure_vfl.parties.storage import csv_bytes, write_private


def save_predictions(path: Path, part: ModelPart, ids: Text, scores: Floats) -> None:
    """`scores` are log-odds for logistic, and the predicted label for ridge."""
    columns = {"prediction": scores}
    if part.target and part.target.classes:
        classes = np.array(part.target.classes)[(scores > 0).astype(int)]
        columns = {"probability": sigmoid(scores), "prediction": classes}
    rows = zip(ids.tolist(), *(column.tolist() for column in columns.values()), strict=True)
    write_private({path: csv_bytes([part.id_column, *columns], rows)})
