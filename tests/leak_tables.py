"""Writes the docs' leak tables from the declarations. Usage: python tests/leak_tables.py

In a page, `<!-- leaks: MODULE ... -->` opens the table of those modules of `secure_vfl.protocols`,
and `<!-- end -->` closes it.
"""

import importlib
import pkgutil
import re
from pathlib import Path

from secure_vfl import protocols
from secure_vfl.protocols.views import Declaration, Leak, Who

ROOT = Path(__file__).parent.parent
SECURITY, PROTOCOL_PAGES = ROOT / "docs" / "security.md", sorted(ROOT.glob("protocols/*.md"))
TABLE = re.compile(r"<!-- leaks: ([\w ]+) -->\n.*?<!-- end -->", re.DOTALL)
OPTION = re.compile(
    r"--(?:protocol|sampler|scheme|centres|prune) [a-z-]+|--[a-z][a-z-]*(?: none| [0-9.]*[0-9])?"
)
ROLES = {
    Who.EVERYONE: "every role",
    Who.SERVER: "the server",
    Who.KEY_HOLDER: "the key holder",
    Who.PARTY: "every party",
    Who.LABEL_PARTY: "the label party",
    Who.FEATURE_PARTY: "a partner",
    Who.HOST: "a party that runs the server",
}


def _leaks_in(value):
    if isinstance(value, Declaration):
        return list(value.leaks)
    if isinstance(value, list):
        return [leak for own in value for leak in _leaks_in(own)]
    return [value] if isinstance(value, Leak) else []


def declared(*modules):
    """By name. With no module, all that there are."""
    modules = modules or [own.name for own in pkgutil.iter_modules(protocols.__path__)]
    spaces = [vars(importlib.import_module(f"{protocols.__name__}.{name}")) for name in modules]
    found = [leak for space in spaces for value in space.values() for leak in _leaks_in(value)]
    by_name = {leak.name: leak for leak in found}
    if any(leak is not by_name[leak.name] for leak in found):
        raise LookupError("two leaks have one name")
    return by_name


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
    return TABLE.sub(table, page.read_text("utf-8"))


if __name__ == "__main__":
    for path in (SECURITY, *PROTOCOL_PAGES):
        path.write_text(rewritten(path), "utf-8")
