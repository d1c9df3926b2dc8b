"""The service's OpenAPI document, with the columns of the model in use, and a page made from it."""

import json
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from secure_vfl.protocols.sealed.serving import MOST_ASKED
from secure_vfl.service.requests import columns_of
from secure_vfl.stores.parts import ModelPart
from secure_vfl.stores.predictions import JOINT, OWN, SCORED_BY
from secure_vfl.tables.features.encoders import Category

Schema = dict[str, Any]
_KINDS: dict[str, tuple[list[str], str, object]] = {
    "id": (["string", "integer"], "The person's ID. No partner learns it.", "ID"),
    "number": (["number", "string", "null"], "A number, or text as in a file.", 0),
    "date": (["string", "null"], "A date, as in a file.", "2030-01-31"),
    "category": (["string", "number", "boolean", "null"], "A level, as in training.", "LEVEL"),
}
_FAILURES = {
    "401": "The token is missing or wrong.",
    "413": "The request is too large.",
    "422": "The request cannot be read. The error names the field.",
    "429": "A partner's cap of queries is reached.",
    "503": "A partner is down, has another model in use, or has no table yet.",
    "504": "A partner does not answer in time.",
}


def _of(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, "description": description, **more}


def _object(properties: Schema, *optional: str) -> Schema:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


def _response(description: str, name: str) -> Schema:
    schema = {"$ref": f"#/components/schemas/{name}"}
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _score(part: ModelPart, own_model: bool) -> Schema:
    fields = {name: _of(_KINDS["id"][0], "As it was sent.") for name in part.key}
    none = np.empty((0, len(part.fits)) if part.further_classes else 0)
    lacking = "" if own_model else " It is null if a partner lacks this person."
    classes = part.target.classes if part.target else ()
    for name, of in zip(part.predictions(none), classes[len(classes) == 2 :], strict=False):
        fields[name] = _of(["number", "null"], f"The probability of {of}.{lacking}")
    predicted = ["string", "number", "boolean", "null"]
    fields["prediction"] = _of(predicted, f"The class, or the value.{lacking}")
    if part.job.settings.points:
        fields["points"] = _of(["number", "null"], f"The score in points.{lacking}")
    if own_model:
        fields[SCORED_BY] = _of("string", f"{JOINT}, or {OWN} if no partner's columns counted.")
    reason = _object({"name": {"type": "string"}, "effect": {"type": "number"}})
    about = "Up to four own columns and `partners`, each with its effect on the score."
    return _object(fields | {"reasons": _of("array", about, items=reason)})


def _schemas(part: ModelPart, own_model: bool) -> Schema:
    row = {
        name: _of(*_KINDS[kind][:2], examples=[_KINDS[kind][2]])
        for name, kind in columns_of(part, own_model).items()
    }
    for encoder in part.widest.encoders:
        if isinstance(encoder, Category) and encoder.kind == "category":
            levels = ", ".join(encoder.shares)
            known = f"One of {levels}. Any other counts as {encoder.common}."
            row[encoder.column] |= {"description": known, "examples": [encoder.common]}
    rows, scores = ({"$ref": f"#/components/schemas/{name}"} for name in ("Row", "Score"))
    texts, run = {"type": "string"}, _of("string", "The run that trained the model.")
    reply = {
        "model": run,
        "scores": _of("array", "A Score for each row, in order.", items=scores),
        "notes": _of(
            "array", "Doubtful cells, drift at a partner, or rows with no joint score.", items=texts
        ),
    }
    health = {
        "status": _of("string", "ok, or the kind of fault."),
        "model": run,
        "error": _of("string", "The fault's cause and remedy."),
        "party": _of("string", "The partner that it lies with."),
        "warnings": _of("array", "Data that has drifted, or models that differ.", items=texts),
        "stability": _of("object", "The population stability index of the score and each column."),
    }
    error = {
        "error": _of("string", "The cause, and the remedy."),
        "fault": _of("string", "Of a partner: down, frozen, cap, table or model."),
        "party": _of("string", "That partner."),
    }
    sent = _of("array", f"1 to {MOST_ASKED:,} of Row.", items=rows, minItems=1, maxItems=MOST_ASKED)
    return {
        "Request": _object({"rows": sent}),
        "Row": _object(row),
        "Reply": _object(reply, "notes"),
        "Score": _score(part, own_model),
        "Health": _object(health, "model", "error", "party", "warnings", "stability"),
        "Error": _object(error, "fault", "party"),
    }


def document(part: ModelPart, own_model: bool, has_token: bool) -> Schema:
    failures = {status: _response(text, "Error") for status, text in _FAILURES.items()}
    score = {
        "summary": "Scores people, and tells no partner who they are.",
        "requestBody": _response("The rows.", "Request") | {"required": True},
        "responses": {"200": _response("Their scores.", "Reply"), **failures},
    }
    states = {"200": "People can be scored.", "503": "They cannot."}
    health = {
        "summary": "Whether people can be scored. If a token is due and missing, only the status.",
        "security": [],
        "responses": {status: _response(text, "Health") for status, text in states.items()},
    }
    metrics = {"summary": "For Prometheus.", "responses": {"200": {"description": "Its text."}}}
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"Scores from the model {part.run[:8]}",
            "version": version("secure-vfl"),
        },
        "paths": {
            "/score": {"post": score},
            "/health": {"get": health},
            "/metrics": {"get": metrics},
        },
        "components": {"schemas": _schemas(part, own_model), "securitySchemes": bearer},
        "security": [{"token": []}] if has_token else [],
    }


def page(described: Schema) -> str:
    """It loads nothing from elsewhere, and runs no script."""
    fields = described["components"]["schemas"]["Row"]["properties"]
    example = {"rows": [{name: schema["examples"][0] for name, schema in fields.items()}]}
    template = jinja2.Template(
        (files(__package__) / "page.html").read_text("utf-8"), autoescape=True
    )
    return str(template.render(described, example=json.dumps(example, ensure_ascii=False)))
