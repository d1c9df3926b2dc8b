"""An estimator or a model is pickled as versioned plain data, so that our classes may change."""

from typing import Any

from msgspec import to_builtins

from secure_vfl import migrations
from secure_vfl.api.groups import Groups
from secure_vfl.coresets.draw import Coreset
from secure_vfl.files import typed, upgraded
from secure_vfl.migrations import Data
from secure_vfl.stores.parts import ModelPart
from secure_vfl.tables.options import Reading

_SOURCE, _REMEDY = "the pickle", "fit the model again"


def as_data(attributes: dict[str, Any]) -> Data:
    data = {name: tuple(x) if isinstance(x, Coreset) else x for name, x in attributes.items()}
    for name in data.keys() & {"_parts", "_reading"}:
        data[name] = to_builtins(data[name])
    if "_groups" in data:
        data["_groups"] = vars(data["_groups"])
    return {"version": migrations.PICKLE.version, "attributes": data}


def _part(document: Data) -> ModelPart:
    return typed(upgraded(document, migrations.PART, _SOURCE, _REMEDY), ModelPart, _SOURCE, _REMEDY)


def from_data(state: Data) -> dict[str, Any]:
    state = upgraded(migrations.stamped(state), migrations.PICKLE, _SOURCE, _REMEDY)
    attributes = {**state["attributes"]}
    if parts := attributes.get("_parts"):
        attributes["_parts"] = {party: _part(document) for party, document in parts.items()}
    if groups := attributes.get("_groups"):
        attributes["_groups"] = Groups(groups["columns"], groups["label_party"], groups["names"])
        attributes["_reading"] = typed(attributes["_reading"], Reading, _SOURCE, _REMEDY)
    if coreset := attributes.get("coreset_"):
        attributes["coreset_"] = Coreset(*coreset)
    return attributes
