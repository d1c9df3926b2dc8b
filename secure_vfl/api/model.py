"""`secure-vfl train` and `predict`, and a saved model, in Python."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from secure_vfl.api.inputs import Folder, named_parties, party_data, path_of, take_reading
from secure_vfl.api.options import settings_of
from secure_vfl.api.records import Records, warn_of
from secure_vfl.errors import require_choice
from secure_vfl.jobs import trial
from secure_vfl.jobs.party_files import PartyData
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.stores.model_part import ModelPart, in_own_units, load_parts
from secure_vfl.stores.record import Summary
from secure_vfl.tables.frames import column_at
from secure_vfl.tables.sheets import Sheet


def _typed(classes: tuple[str, ...]) -> dict[str, Any]:
    """A model part holds its classes as text. Flags and whole numbers get their type back."""
    if set(classes) == {"False", "True"}:
        return {text: text == "True" for text in classes}
    whole = all(re.fullmatch("0|-?[1-9][0-9]*", text) for text in classes)
    return {text: int(text) if whole else text for text in classes}


class Model(Records):
    """A record for each coefficient: its `party`, `column` and `value`, in the files' units.

    Of several classes, a record also has its `class`, and `intercept` maps each to its own.
    """

    def __init__(self, parts: dict[str, ModelPart], summary: Summary) -> None:
        part = next(own for own in parts.values() if own.target)
        names = (
            [*_typed(part.target.classes).values()] if part.target and part.further_classes else []
        )
        fits = [in_own_units(parts, place) for place in range(len(part.fits))]
        self.intercept: Any = {x: fits[k][1] for k, x in enumerate(names)} or fits[0][1]
        rows = (
            {
                **({"class": names[k]} if names else {}),
                "party": party,
                "column": column,
                "value": value,
            }
            for k, (values, _) in enumerate(fits)
            for party, own in values.items()
            for column, value in own.items()
        )
        super().__init__(rows, summary)
        self._parts = parts

    def predict(
        self,
        parties: Mapping[str, Any],
        *,
        id: str | None = None,
        decimal_mark: str = "",
        date_order: str = "",
        score_step: float | None = None,
        threshold: float | None = None,
    ) -> Records:
        """Scores the rows that every party has, by the encrypted protocol.

        `parties` maps each name to a path or a data frame. A record has the ID, the `prediction`
        and, for two classes, the `probability`. Of several, each has its `probability_NAME`.
        """
        given = {"id": id, "decimal_mark": decimal_mark, "date_order": date_order}
        reading = {name: value for name, value in given.items() if value}
        files: dict[str, PartyData] = {}
        for name, data in named_parties(parties).items():
            require_choice("party", name, self._parts)
            own = self._parts[name]
            codes = [column for column, kind in own.kinds.items() if kind == "category"]
            files |= party_data({name: data}, id or own.id_column, codes, training=False)
        parts = {name: own.with_threshold(threshold) for name, own in self._parts.items()}
        result, part, ids, scores = trial.predict(parts, files, reading, score_step, None)
        warn_of(result)
        columns = {
            x: own.tolist() for x, own in ({part.id_column: ids} | part.predictions(scores)).items()
        }
        if isinstance(sheet := files[part.party], Sheet):
            place = sheet.find(id or part.id_column) or 0
            own_ids = dict(
                zip(
                    sheet.columns[place].tolist(),
                    column_at(parties[part.party], place).to_list(),
                    strict=True,
                )
            )
            columns[part.id_column] = [own_ids[text] for text in columns[part.id_column]]
        if part.target and part.target.classes:
            typed = _typed(part.target.classes)
            columns["prediction"] = [typed[text] for text in columns["prediction"]]
        rows = zip(*columns.values(), strict=True)
        return Records((dict(zip(columns, row, strict=True)) for row in rows), result)


def train(
    parties: Mapping[str, Any],
    *,
    id: str,
    label: str,
    model: str,
    out: Folder = None,
    operators: Mapping[str, str] | None = None,
    **options: Any,
) -> Model:
    """Trains on each party's path or data frame, joined on `id`, and saves the model in `out`.

    `options` are those of `secure-vfl train`, with `alpha` for λ and `random_state` for the seed.
    """
    reading, folder = take_reading(options, id=id, label=label), path_of(out)
    files = party_data(parties, id, reading.categorical)
    with settings_of(options | {"model": model}) as settings:
        result, parts = trial.train(
            files, reading, settings, operators or {}, folder, None, model_page
        )
    warn_of(result)
    return Model(parts, result)


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Opens what `train` saved. Its `summary` has the job that trained it."""
    parts = load_parts(Path(folder).expanduser())
    job = next(iter(parts.values())).job
    about = {"settings": to_builtins(job.settings), "parties": [*job.roster.parties]}
    return Model(parts, about | {"label_party": job.roster.label_party})
