"""Fills the HTML templates beside this file. Every value is escaped."""

import base64
from pathlib import Path

import jinja2


def filled(template: str, **values: object) -> bytes:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(**values).encode()
