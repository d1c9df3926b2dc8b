"""`secure-vfl audit`."""

from pathlib import Path
from typing import Any

import click

from secure_vfl.audit import scenarios
from secure_vfl.audit.recording import Finding, record
from secure_vfl.cli import options
from secure_vfl.cli.summaries import show_summary
from secure_vfl.cli.terminal import heading, progress, say, show_table
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.federation import summary
from secure_vfl.federation.party_files import read_for_training

STAND_IN = f"{PLAIN} stands in for a cipher here: the attacks leave its messages unread."


def _show(findings: list[Finding]) -> None:
    for scenario in dict.fromkeys(finding.scenario for finding in findings):
        heading(f"Inference: {scenario}")
        rows = [
            (x.role, x.target, x.metric, *(f"{y:.3g}" for y in (x.value, x.baseline)))
            for x in findings
            if x.scenario == scenario
        ]
        show_table(["role", "infers", "metric", "value", "baseline"], rows, left=3)
    say()
    say(f"The baseline is a guess made without the protocol. {scenarios.CAVEAT}")


@click.command("audit")
@options.party_files()
@options.reading_options
@options.settings_options
@options.operators
@options.as_json
def command(files: dict[str, Path], operators: dict[str, str], as_json: bool, **rest: Any) -> None:
    """Train as `train` does, then measure what each role can infer from its view."""
    reading, settings = options.reading_and_settings(rest)
    job, tables = read_for_training(files, reading, settings, operators)
    with progress() as report:
        seen = record(job, tables, report)

        def comparing(doing: str) -> None:
            report(f"comparison without a cipher: {doing}")

        report("audit: running the attacks")
        findings = [*scenarios.as_run(seen), *scenarios.comparisons(seen, comparing)]
    result = summary.with_shares(
        summary.of_server(job, seen.run.server, seen.run.meter), seen.run.parties
    )
    del result["coefficients"], result["intercept"]
    result["notes"] += [STAND_IN] if PLAIN in (settings.scheme, settings.sum_scheme) else []
    result |= {"findings": [x._asdict() for x in findings], "caveat": scenarios.CAVEAT}
    show_summary(result, as_json)
    if not as_json:
        _show(findings)
