"""`secure-vfl inspect` in Python."""

from collections.abc import Sequence
from typing import Any

from secure_vfl.api.inputs import party_data, take_reading
from secure_vfl.api.records import Records
from secure_vfl.errors import SettingsError
from secure_vfl.jobs import inspection


def inspect(
    data: Any,
    *,
    id: str | Sequence[str] | None = None,
    label: str | None = None,
    min_support: int | None = None,
    repeated_ids: bool = False,
    **options: Any,
) -> Records:
    """Gives a record for each column of a path or a data frame: how `train` would read it.

    `options` are those of `secure-vfl inspect`. The `summary` has the `errors` and `warnings`.
    """
    reading = take_reading(options, id=id, label=label)
    for name in options:
        raise SettingsError(f"there is no setting `{name}`", "check its spelling")
    (own,) = party_data({"data": data}, lambda _: reading.key).values()
    result = inspection.inspect(own, reading, min_support, repeated_ids)
    return Records(result["columns"], result)
