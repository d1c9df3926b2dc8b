"""Prints the summary of a run."""

from collections.abc import Iterable

from secure_vfl.cli import terminal
from secure_vfl.cli.terminal import heading, say, show_table, show_wrapped
from secure_vfl.lab.report.statement import Page, Section, named
from secure_vfl.models.metrics import Metrics
from secure_vfl.runtime.ledger import Disclosure
from secure_vfl.stores.record import Summary
from secure_vfl.units import in_bytes, in_time

SHOWN_COEFFICIENTS = 40


def figure(value: float | None) -> str:
    if value is None:
        return "undefined"
    return f"{value:.4f}" if 1e-3 < abs(value) < 1e5 else f"{value:.4g}"


def describe_metrics(metrics: Metrics) -> str:
    return ", ".join(f"{name} {figure(value)}" for name, value in metrics.items())


def _show_training(summary: Summary) -> None:
    settings = summary["settings"]
    heading(f"{settings['model'].capitalize()} regression by {', '.join(summary['parties'])}")
    sampled = summary["coreset_rows"] < summary["rows"]
    rows = f"{summary['coreset_rows']:,} ({settings['sampler']}) of" if sampled else "all"
    ending = "converged" if summary["converged"] else "NOT converged"
    lines = [
        ("rows", f"{rows} {summary['rows']:,} training rows, {summary['features']} features"),
        ("penalty", f"{settings['penalty']}, lambda {settings['lambda']:g}"),
        ("protocol", f"{settings['protocol']}, {summary['rounds']} round(s), {ending}"),
        ("scheme", f"{settings['scheme']}, {settings['key_bits']} bits"),
    ]
    if settings["sum_scheme"] != settings["scheme"]:
        lines.append(("sums", settings["sum_scheme"]))
    if pilot := summary.get("pilot"):
        lines.append(("pilot", f"{pilot['rows']:,} rows, {pilot['rounds']} round(s)"))
    if privacy := summary.get("privacy"):
        lines.append(("privacy", ", ".join(f"{name} {x:.4g}" for name, x in privacy.items())))
    if summary.get("classes"):
        lines.append(("positive", summary["classes"][1]))
    if summary.get("test"):
        lines.append(
            ("test", f"{summary['test_rows']:,} rows: {describe_metrics(summary['test'])}")
        )
    show_table(["", ""], lines, left=2)


def _show_coefficients(summary: Summary) -> None:
    rows = [
        (party, column, f"{value:.6g}")
        for party, own in summary["coefficients"].items()
        for column, value in own.items()
    ]
    heading("Coefficients, in the files' own units")
    shown = [*rows[:SHOWN_COEFFICIENTS], ("", "(intercept)", f"{summary['intercept']:.6g}")]
    show_table(["party", "column", "value"], shown, left=2)
    if len(rows) > SHOWN_COEFFICIENTS:
        say(f"--json lists the other {len(rows) - SHOWN_COEFFICIENTS:,}.")


def show_cost(summary: Summary) -> None:
    units = [summary[unit] for unit in ("bytes", "ciphertexts", "seconds")]
    rows = [(phase, *(u["by_phase"][phase] for u in units)) for phase in units[0]["by_phase"]]
    rows.append(("total", *(unit["total"] for unit in units)))
    heading("Cost, measured")
    cells = [(name, in_bytes(size), f"{count:,}", in_time(s)) for name, size, count, s in rows]
    show_table(["phase", "traffic", "ciphertexts", "time"], cells)


def _show_consequences(worst: str, remedy: str) -> None:
    show_wrapped(worst, "      At worst: ")
    show_wrapped(remedy, "      Remedy:   ")


def show_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        heading(section.title)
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
    for party, columns in summary.get("left_out", {}).items():
        if columns:
            least = summary["settings"]["min_support"]
            say(f"--min-support {least} left out at {party}: {', '.join(columns)}")
    terminal.show_list("This assumes:", summary["assumptions"])


def show_summary(summary: Summary, as_json: bool) -> None:
    for warning in summary["warnings"]:
        terminal.complain("warning", warning)
    if as_json:
        terminal.show_json(summary)
        return
    if "coreset_rows" in summary:
        _show_training(summary)
    elif summary.get("test"):
        say(f"On the test rows: {describe_metrics(summary['test'])}")
    if "coefficients" in summary:
        _show_coefficients(summary)
    if summary["notes"]:
        heading("Notes")
        for note in summary["notes"]:
            say(note)
    if "bytes" in summary:
        show_cost(summary)
    show_ledger(summary)
