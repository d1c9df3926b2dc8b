"""Writes the docs' leak tables from the declarations. Usage: python tests/leak_tables.py

In a page, `<!-- leaks: MODULE ... -->` opens the table of the modules of those names, less any
after a ` - `, and `<!-- end -->` closes it.
`<!-- measures -->` opens that of the audit's metrics.
"""

import importlib
import pkgutil
import re
from dataclasses import replace
from pathlib import Path

from secure_vfl import horizontal, protocols, runtime
from secure_vfl.lab.audit.measures import MEASURES
from secure_vfl.runtime.views import ALWAYS, Declaration, Leak, When, Who

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "docs" / "audit.md", *sorted(ROOT.glob("protocols/*.md"))]
TABLE = re.compile(r"<!-- leaks: ([\w. -]+) -->\n.*?<!-- end -->", re.DOTALL)
MEASURE_TABLE = re.compile(r"<!-- measures -->\n.*?<!-- end -->", re.DOTALL)
OPTION = re.compile(
    r"--(?:protocol|sampler|scheme|centres|prune|align|round-form) [a-z-]+"
    r"|--[a-z][a-z-]*(?: none| [0-9.]*[0-9])?"
)
ROLES = {
    Who.EVERYONE: "every role",
    Who.SERVER: "the server",
    Who.KEY_HOLDER: "the key holder",
    Who.PARTY: "every party",
    Who.LABEL_PARTY: "the label party",
    Who.FIRST_PARTNER: "the first partner",
    Who.FEATURE_PARTY: "a partner",
    Who.HOST: "a party that runs the server",
}


def _conditions(outer, inner):
    """The inner one may be one of the outer's alternatives."""
    both = [inner] if inner.words in outer.words.split(" or ") else [outer, inner]
    return [x.words for x in both if x != ALWAYS]


def _leaks_in(value):
    """Each with the conditions of its declaration."""
    if isinstance(value, Declaration):
        return [(leak, _conditions(value.when, leak.when)) for leak in value.leaks]
    return [(value, [value.when.words])] if isinstance(value, Leak) else []


def declared(*modules):
    """By name, from the modules whose names end so. With none, all that there are."""
    packages = protocols, runtime, horizontal
    paths = [x.name for p in packages for x in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")]
    paths = [
        path for end in modules or [""] for path in paths if path.endswith(f".{end}" * bool(end))
    ]
    values = [value for path in paths for value in vars(importlib.import_module(path)).values()]
    found = [pair for value in values for pair in _leaks_in(value)]
    by_name = {leak.name: leak for leak, _ in found}
    if any(leak is not by_name[leak.name] for leak, _ in found):
        raise LookupError("two leaks have one name")
    return {x.name: replace(x, when=When("; ".join(words) or "always")) for x, words in found}


def _who(who):
    names = []
    for roles, name in ROLES.items():
        if roles in who:
            names, who = [*names, name], who & ~roles
    return ", ".join(names)


def _row(leak):
    metrics = f" ({', '.join(f'`{x}`' for x in leak.metrics)})" * bool(leak.metrics)
    remedy = "" if leak.remedy == Leak.remedy else leak.remedy
    cells = f"`{leak.name}`", _who(leak.who), leak.when.words, leak.what, leak.worst + metrics
    return OPTION.sub(r"`\g<0>`", f"| {' | '.join([*cells, remedy])} |")


def rewritten(page):
    def table(match):
        wanted, _, but = match[1].partition(" - ")
        elsewhere = declared(*but.split()) if but else {}
        rows = [_row(x) for x in declared(*wanted.split()).values() if x.name not in elsewhere]
        lines = ["| Name | Who | When | Learns | At worst | Remedy |", "|---" * 6 + "|", *rows]
        return "\n".join([f"<!-- leaks: {match[1]} -->", "", *lines, "", "<!-- end -->"])

    rows = "".join(f"| `{name}` | {meaning} |\n" for name, meaning in MEASURES.items())
    rows = OPTION.sub(r"`\g<0>`", rows)
    measures = f"<!-- measures -->\n\n| Metric | Measures |\n|---|---|\n{rows}\n<!-- end -->"
    return TABLE.sub(table, MEASURE_TABLE.sub(measures, page.read_text("utf-8")))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path), "utf-8")
