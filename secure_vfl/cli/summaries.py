"""Prints the summary of a run."""

from collections.abc import Iterable

from secure_vfl.cli import terminal
from secure_vfl.cli.terminal import heading, say, show_table, show_wrapped
from secure_vfl.errors import DataError
from secure_vfl.lab.report import columns, quality
from secure_vfl.lab.report.quality import Grid
from secure_vfl.lab.report.statement import Page, Section, named
from secure_vfl.runtime.ledger import Disclosure
from secure_vfl.stores.record import Summary

SHOWN_COEFFICIENTS = 40


def _show_grids(grids: Iterable[Grid]) -> None:
    for grid in grids:
        heading(grid.title)
        show_table(grid.header, grid.rows, left=grid.left)


def _show_coefficients(summary: Summary) -> None:
    for grid in columns.coefficients(summary):
        *rows, intercept = grid.rows
        _show_grids([grid._replace(rows=[*rows[:SHOWN_COEFFICIENTS], intercept])])
        if len(rows) > SHOWN_COEFFICIENTS:
            say(f"--json lists the other {len(rows) - SHOWN_COEFFICIENTS:,}.")


def show_cost(summary: Summary) -> None:
    _show_grids(quality.cost(summary))


def _show_consequences(worst: str, remedy: str) -> None:
    show_wrapped(worst, "      At worst: ")
    show_wrapped(remedy, "      Remedy:   ")


def show_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        heading(section.title)
        for lead, facts in section.lists:
            terminal.show_list(lead, facts)
        for line in section.lines:
            show_wrapped(line)
        if section.rows:
            header = section.header or [""] * len(section.rows[0])
            show_table(header, section.rows, left=len(header) - section.figures)
        for entry in section.entries:
            show_wrapped(entry.learns, f"{entry.number:>4}. ")
            _show_consequences(entry.worst, entry.remedy)


def show_page(page: Page) -> None:
    say(page.title, "bold")
    show_sections(page.sections)


def show_ledger(summary: Summary, option: str = "--json") -> None:
    """Lists each fact once, under all the roles that learned it. The gravest are given in full."""
    groups: dict[str, list[Disclosure]] = {}
    for entry in summary["disclosures"]:
        groups.setdefault(named(entry["who"], summary), []).append(entry)
    heading("Ledger: what each role learned")
    for who in sorted(groups, key=lambda who: ("every" not in who, -len(groups[who][0]["who"]))):
        say(f"{who}:")
        for entry in groups[who]:
            show_wrapped(entry["learns"], "  - ")
            if entry["stake"] == "records":
                _show_consequences(entry["worst"], entry["remedy"])
    say(f"{option} gives every entry's worst case and remedy, under `disclosures`.")
    for party, names in summary.get("left_out", {}).items():
        if names:
            least = summary["settings"]["min_support"]
            say(f"--min-support {least} left out at {party}: {', '.join(names)}")
    terminal.show_list("This assumes:", summary["assumptions"])


def show_summary(summary: Summary, as_json: bool) -> None:
    """A training whose model was kept aside then fails."""
    for warning in summary["warnings"]:
        terminal.complain("warning", warning)
    (terminal.show_json if as_json else _show_as_text)(summary)
    if "kept_aside" in summary:
        raise DataError(summary["kept_aside"])


def _show_as_text(summary: Summary) -> None:
    _show_grids([quality.training(summary)] if "converged" in summary else [])
    _show_grids(quality.choice(summary) + quality.comparison(summary))
    _show_coefficients(summary)
    if summary["settings"].get("standard_errors"):
        _show_grids(
            x._replace(rows=x.rows[:SHOWN_COEFFICIENTS]) for x in columns.importance(summary)
        )
    _show_grids(quality.stability(summary))
    if summary["notes"]:
        heading("Notes")
        for note in summary["notes"]:
            say(note)
    show_cost(summary)
    show_ledger(summary)
