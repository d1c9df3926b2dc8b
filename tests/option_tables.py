"""Writes the docs' tables of options from their declarations. Usage: python tests/option_tables.py

In a page, `<!-- options: RECORD ... -->` opens the table of those records, and `<!-- end -->`
closes it.
"""

import re
from pathlib import Path

from secure_vfl.agreed.settings import OF_THE_LABEL, Settings
from secure_vfl.errors import as_flag
from secure_vfl.lab.run_plan import Question
from secure_vfl.tables.options import Reading

TABLE = re.compile(r"<!-- options: ([\w ]+) -->\n.*?<!-- end -->", re.DOTALL)
PAGES = [
    page
    for page in sorted(Path(__file__).parent.parent.glob("docs/*.md"))
    if TABLE.search(page.read_text("utf-8"))
]
RECORDS = {x.__name__: x for x in (Settings, Reading, Question)}


def _interval(within):
    if not within:
        return ""
    if within.high > 1e15:  # Such a limit only keeps the arithmetic in range.
        return f"{'>' if within.above else '≥'} {within.low:g}"
    low, high = (f"{x:g}" if x % 1 else f"{x:,.0f}" for x in within[:2])
    ends = f"{'over ' * within.above}{low} to {'under ' * within.below}{high}"
    return f"{ends}; 0 is {within.zero}" if within.zero else ends


def _row(declared):
    option = declared.option
    flag = as_flag(declared.name, option.metavar or "|".join(option.choices))
    flag = f"[`{flag}`]({option.page})" if option.page else f"`{flag}`"
    cells = declared.default_in_words, option.help, _interval(option.within)
    cells = [re.sub(r"--[a-z-]+", r"`\g<0>`", x) for x in cells]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (flag, *cells)) + " |"


def _table(match):
    every = [x for name in match[1].split() for x in RECORDS[name].declared().values()]
    if "Settings" in match[1].split():  # Only `federate` takes what the label's file sets.
        every = [x for x in every if x.option.topic != OF_THE_LABEL]
    rows = map(_row, sorted(every, key=lambda declared: not declared.option.common))
    lines = ["| Option | Default | Meaning | Range |", "|---|---|---|---|", *rows]
    return "\n".join([f"<!-- options: {match[1]} -->", "", *lines, "", "<!-- end -->"])


def rewritten(page):
    return TABLE.sub(_table, page.read_text("utf-8"))


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(rewritten(path), "utf-8")
