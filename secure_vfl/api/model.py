"""`secure-vfl train` and `predict`, and a saved model, in Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from secure_vfl.api import pickles
from secure_vfl.api.inputs import Folder, Key, named_parties, party_data, path_of, take_reading
from secure_vfl.api.options import settings_of
from secure_vfl.api.records import Records, warn_of
from secure_vfl.errors import DataError, require_choice
from secure_vfl.jobs import promotion, trial, validation
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.summary import of_settings
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.migrations import Data
from secure_vfl.net.pacing import LinkSpeed
from secure_vfl.stores.parts import ModelPart, load_parts
from secure_vfl.stores.record import Summary
from secure_vfl.tables.formats.frames import collected, series_of
from secure_vfl.tables.options import FILE, WRITING, Reading
from secure_vfl.tables.sheets import Sheet
from secure_vfl.tables.spelling.ids import columns_of, key_of

_BESIDE = {"standard_error": "standard_errors", "p_value": "p_values", "points": "points"}


class Model(Records):
    """A record for each coefficient: its `party`, `column` and `value`, in the files' units.

    It has its `standard_error`, `p_value` and `points` too, if those were asked for.
    Of several classes, a record also has its `class`, and `intercept` maps each to its own.
    """

    def __init__(self, parts: dict[str, ModelPart], summary: Summary) -> None:
        part = next(own for own in parts.values() if own.target)
        names = (
            [*part.target.typed_classes.values()] if part.target and part.further_classes else []
        )
        fits = [validation.of_a_fit(parts, place, {}) for place in range(len(part.fits))]
        intercepts = [fit["intercept"] for fit in fits]
        self.intercept: Any = dict(zip(names, intercepts, strict=False)) or intercepts[0]
        rows = (
            {
                **({"class": names[k]} if names else {}),
                "party": party,
                "column": column,
                "value": value,
                **{name: fit[key][party][column] for name, key in _BESIDE.items() if key in fit},
            }
            for k, fit in enumerate(fits)
            for party, own in fit["coefficients"].items()
            for column, value in own.items()
        )
        super().__init__(rows, summary)
        self._parts = parts

    def __getstate__(self) -> Data:
        return pickles.as_data(vars(self))

    def __setstate__(self, state: Data) -> None:
        vars(self).update(pickles.from_data(state))

    def predict(
        self,
        parties: Mapping[str, Any],
        *,
        id: Key | None = None,
        score_step: float | None = None,
        threshold: float | None = None,
        repeated_ids: bool = False,
        score_unmatched: bool = False,
        explain: bool = False,
        points: Sequence[float] | None = None,
        **options: Any,
    ) -> Records:
        """Scores the rows that every party has, by the encrypted protocol.

        `parties` maps each name to a path or a data frame. A record has the ID, the `prediction`
        and, for two classes, the `probability`. Of several, each has its `probability_NAME`.
        `score_unmatched` adds the label party's other rows, and `scored_by`. `explain` adds
        `reasons`. `options` say how the files are written, as `decimal_mark` and `sheet` do.
        """
        for name in options:
            require_choice("argument of predict", name, Reading.declared(WRITING, FILE))
        reading = Reading.parse(options | {"id": id})

        def key(name: str) -> tuple[str, ...]:
            require_choice("party", name, self._parts)
            return own.key if (own := reading.of(name)).id else self._parts[name].key

        parties = {name: collected(data) for name, data in named_parties(parties).items()}
        files, asked = party_data(parties, key), Asked(threshold, score_unmatched, explain, points)
        result, scored, *_ = trial.predict(
            self._parts, files, reading, score_step, None, repeated_ids, asked
        )
        warn_of(result)
        part, ids = scored.part, [own.tolist() for own in columns_of(scored.ids)]
        if isinstance(cells := files[part.party], Sheet):  # A frame gets its own values back.
            for k, place in enumerate(cells.find(name) or 0 for name in key(part.party)):
                values = series_of(parties[part.party])[place].to_list()
                known = dict(zip(key_of([cells.texts(place)]).tolist(), values, strict=True))
                ids[k] = [known[text] for text in ids[k]]
        keys = (dict(zip(part.key, row, strict=True)) for row in zip(*ids, strict=True))
        return Records(map(dict.__or__, keys, scored.records()), result)


def train(
    parties: Mapping[str, Any],
    *,
    id: Key,
    label: str | Mapping[str, str],
    model: str,
    out: Folder = None,
    operators: Mapping[str, str] | None = None,
    **options: Any,
) -> Model:
    """Trains on each party's path or data frame, joined on `id`, and saves the model in `out`.

    `options` are those of `secure-vfl train`, with `alpha` for λ and `random_state` for the seed.
    """
    reading, folder = take_reading(options, id=id, label=label), path_of(out)
    speed = LinkSpeed.taken_from(options)
    files = party_data(parties, lambda name: reading.of(name).key)
    with settings_of(options | {"model": model}, {*files, *(operators or ())}) as settings:
        result, parts = trial.train(
            files, reading, settings, operators or {}, folder, None, model_page, speed
        )
    if "kept_aside" in result:
        raise DataError(result["kept_aside"])
    warn_of(result)
    return Model(parts, result)


def promote(folder: str | os.PathLike[str], run: str) -> None:
    """Puts a model that the folder keeps in use. The first few characters of its run suffice."""
    promotion.promote(Path(folder).expanduser(), run)


def load_model(folder: str | os.PathLike[str]) -> Model:
    """Opens what `train` saved. Its `summary` has the job that trained it."""
    parts = load_parts(Path(folder).expanduser())
    job = next(iter(parts.values())).job
    about = {"settings": of_settings(job.settings), "parties": [*job.roster.parties]}
    return Model(parts, about | {"label_party": job.roster.label_party})
