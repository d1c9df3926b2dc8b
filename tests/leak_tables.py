"""Writes the docs' leak tables from the declarations. Usage: python tests/leak_tables.py

In a page, `<!-- leaks: MODULE ... -->` opens the table of the modules of those names,
and `<!-- end -->` closes it. `<!-- measures -->` opens that of the audit's metrics.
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
SECURITY, PROTOCOL_PAGES = ROOT / "docs" / "security.md", sorted(ROOT.glob("protocols/*.md"))
TABLE = re.compile(r"<!-- leaks: ([\w. ]+) -->\n.*?<!-- end -->", re.DOTALL)
MEASURE_TABLE = re.compile(r"<!-- measures -->\n.*?<!-- end -->", re.DOTALL)
OPTION = re.compile(
    r"--(?:protocol|sampler|scheme|centres|prune|align) [a-z-]+"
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


def _leaks_in(value):
    """Each with the conditions of its declaration."""
    if isinstance(value, Declaration):
        both = [[x.words for x in (value.when, leak.when) if x != ALWAYS] for leak in value.leaks]
        return zip(value.leaks, both, strict=True)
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
    return {x.name: replace(x, when=When(", and ".join(words) or "always")) for x, words in found}


def _who(who):
    names = []
    for roles, name in ROLES.items():
        if roles in who:
            names, who = [*names, name], who & ~roles
    return ", ".join(names)


def _row(leak, in_full):
    cells = [f"`{leak.name}`", _who(leak.who), leak.when.words, leak.what]
    cells += [leak.worst, leak.remedy, ", ".join(f"`{x}`" for x in leak.metrics)] * in_full
    return OPTION.sub(r"`\g<0>`", f"| {' | '.join(cells)} |")


def rewritten(page):
    def table(match):
        header = ["Name", "Who", "When", "Learns", *["At worst", "Remedy", "Metric"] * in_full]
        rows = [_row(leak, in_full) for leak in declared(*match[1].split()).values()]
        lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|", *rows]
        return "\n".join([f"<!-- leaks: {match[1]} -->", "", *lines, "", "<!-- end -->"])

    in_full = page == SECURITY
    rows = "".join(f"| `{name}` | {meaning} |\n" for name, meaning in MEASURES.items())
    rows = OPTION.sub(r"`\g<0>`", rows)
    measures = f"<!-- measures -->\n\n| Metric | Measures |\n|---|---|\n{rows}\n<!-- end -->"
    return TABLE.sub(table, MEASURE_TABLE.sub(measures, page.read_text("utf-8")))


if __name__ == "__main__":
    for path in (SECURITY, *PROTOCOL_PAGES):
        path.write_text(rewritten(path), "utf-8")
