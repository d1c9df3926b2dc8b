"""How anything reaches the terminal. Users' text is never read as markup or as control codes."""

import json
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

PIPED_WIDTH = 100


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _console(stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "") -> None:
    _console().print(Text(printable(text), style), soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def show_wrapped(text: str, lead: str = "") -> None:
    width, indent = max(_console().width, 40), " " * (len(lead) or 2)
    for line in textwrap.wrap(
        text, width, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False
    ):
        say(line)


def show_list(title: str, items: Iterable[str]) -> None:
    say(title)
    for item in items:
        show_wrapped(item, "  - ")


def _log(line: str) -> None:
    with suppress(OSError):  # A full log must not stop a job, and there is nowhere to say so.
        print(line, file=sys.stderr)


def complain(level: str, text: str, *further_lines: str) -> None:
    _log(f"{level}: {printable(' '.join(text.split()))}")
    for line in further_lines:
        _log(printable(line))


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> None:
    """The first `left` columns are text, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(header))
    for place, title in enumerate(header):
        justify = "left" if place < left else "right"
        table.add_column(Text(printable(title)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _console().print(table)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A status line on a terminal. In a log, each new phase, and otherwise a line a second."""
    console, start = _console(stderr=True), time.perf_counter()
    if console.is_terminal:
        with console.status("starting") as status:
            yield lambda doing: status.update(Text(printable(doing)))
        return
    shown_at, shown_phase = start, ""

    def log(doing: str) -> None:
        nonlocal shown_at, shown_phase
        now, phase = time.perf_counter(), doing.partition(":")[0]
        if phase != shown_phase or now - shown_at >= 1:
            shown_at, shown_phase = now, phase
            _log(f"[{now - start:6.1f} s] {printable(doing)}")

    yield log
