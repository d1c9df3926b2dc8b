"""`secure-vfl audit`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_sections, show_summary
from secure_vfl.cli.terminal import progress
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.files import check_writable, json_bytes, write_private
from secure_vfl.jobs import summary
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.report import statement
from secure_vfl.stores.record import stamp

PAGE, FIGURES = "audit.html", "audit.json"
NO_CIPHER = (
    f"{PLAIN} is no cipher, so the attacks on ciphertexts and masks succeed. The others find what "
    "they would under a cipher."
)


@click.command("audit")
@options.party_files()
@options.reading_options
@options.settings_options
@options.operators
@click.option("--out", type=options.PATH, metavar="DIR", help=f"Save {PAGE} and {FIGURES} here.")
@options.as_json
def command(
    files: dict[str, Path], operators: dict[str, str], out: Path | None, as_json: bool, **rest: Any
) -> None:
    """Train as `train` does, then measure what each role can infer from its view."""
    reading, settings = options.reading_and_settings(rest)
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    with progress() as report:
        seen = record(job, tables, report, readable=True)

        def comparing(doing: str) -> None:
            report(f"comparison without a cipher: {doing}")

        report("audit: running the attacks")
        findings = list(scenarios.findings(seen, comparing))
    result = summary.with_parties(
        summary.of_trained(job, seen.run.result, seen.run.meter), seen.run.parties
    )
    del result["coefficients"], result["intercept"]
    result["notes"] += [NO_CIPHER] if PLAIN in (settings.scheme, settings.sum_scheme) else []
    result |= {"findings": [x._asdict() for x in findings], "caveat": scenarios.CAVEAT}
    result |= stamp(job)
    if out:
        result["notes"].append(f"The findings are in {out / PAGE}, and as data in {FIGURES}.")
        write_private(
            {out / PAGE: statement.of_audit(result).html(), out / FIGURES: json_bytes(result)}
        )
    show_summary(result, as_json)
    if not as_json:
        show_sections(statement.findings(result))
