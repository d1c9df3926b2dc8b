"""`secure-vfl run`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from secure_vfl.cli import flags, options
from secure_vfl.cli.summaries import show_page, show_summary
from secure_vfl.cli.terminal import progress, say, show_json
from secure_vfl.errors import SecureVflError, require
from secure_vfl.files import write_files
from secure_vfl.jobs import approval, member_scoring, member_training, preview
from secure_vfl.jobs.batch import Asked
from secure_vfl.jobs.member import Member, open_role
from secure_vfl.jobs.member_scoring import PREDICTIONS
from secure_vfl.lab.report import statement
from secure_vfl.lab.report.model_page import model_page
from secure_vfl.net.connecting import Timeouts
from secure_vfl.stores.names import APPROVAL, check_output_file
from secure_vfl.stores.predictions import superseding
from secure_vfl.stores.record import Summary
from secure_vfl.tables.options import FILE, WRITING, Reading

SILENCE, ARRIVAL = 60.0, 900.0
SECONDS = click.FloatRange(1, 1e6)


def _show_page(about: Summary, out: Path | None, as_json: bool) -> None:
    page = statement.to_sign(about)
    if out:
        write_files({out: page.html()})
    if as_json:
        show_json(about)
    else:
        show_page(page)


def _approve(member: Member, about: Summary) -> list[str]:
    """Notes on what follows from it."""
    approved = approval.approve(member.folder, about)
    covers = f"It covers {' and '.join(approved.tasks)}. A run that differs is now refused."
    notes = [f"Approved, in {member.folder.path / APPROVAL}. {covers}"]
    if approved.accepts_exposed_records:
        notes.append("You have also accepted that most of your records may be worked out.")
    elif about["exposed"]:
        notes.append("No row will be scored until you approve with --accept-exposed-records.")
    return notes


@click.command("run")
@click.argument("path", metavar="DIR", type=flags.PATH)
@click.option(
    "--predict", is_flag=True, help="Score rows with the trained model. All roles pass it."
)
@click.option("--data", type=flags.PATH, metavar="FILE", help="A party's file. [as in role.toml]")
@click.option(
    "--out",
    type=flags.PATH,
    metavar="FILE",
    help=f"The label party's scores [DIR/{PREDICTIONS}]. With --check, the page as HTML.",
)
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="SECONDS",
    help=f"The silence accepted from a peer. [{SILENCE:g}]",
)
@click.option(
    "--wait",
    type=SECONDS,
    metavar="SECONDS",
    help=f"For the others to start. [--timeout, or {ARRIVAL:g}]",
)
@click.option("--listen", metavar="HOST:PORT", help="At the role that listens. [the federation's]")
@click.option(
    "--check", is_flag=True, help="Run nothing: show what the job discloses, as a page to sign."
)
@click.option(
    "--approve", is_flag=True, help="As --check, and from now on refuse a run that differs from it."
)
@click.option(
    "--accept-exposed-records",
    is_flag=True,
    help="With --approve: score even if that gives away most of this party's records.",
)
@click.option(
    "--model", metavar="RUN", help="With --predict, an earlier one. Every party names it."
)
@options.reading("threshold")
@options.points
@options.score_unmatched
@options.explain
@flags.flags(Reading.declared(WRITING, FILE))
@options.dask
@options.as_json
def command(
    path: Path,
    predict: bool,
    data: Path | None,
    out: Path | None,
    timeout: float | None,
    wait: float | None,
    listen: str | None,
    check: bool,
    approve: bool,
    accept_exposed_records: bool,
    threshold: float | None,
    points: list[float] | None,
    model: str | None,
    score_unmatched: bool,
    explain: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Run the role whose folder is DIR. After a break, run it again to resume."""
    require(approve or not accept_exposed_records, "only an approval accepts that", "add --approve")
    check = check or approve
    try:
        folder, reading = open_role(path, training=not predict), flags.take_reading(rest)
    except SecureVflError:
        if not predict or check:
            raise
        check_output_file(scores := out or path / PREDICTIONS, inputs=filter(None, [data]))
        with superseding(scores):
            raise
    name, roster = folder.role.name, folder.federation.roster
    listens = f"only {roster.title(roster.listener)} listens"
    require(name == roster.listener or not listen, listens, "leave out --listen")
    require(name in roster.parties or not data, f"the {name} holds no data", "leave out --data")
    require(
        predict or check or not out, "--out is for predictions", "add --predict, or leave it out"
    )
    remedy = "add --predict or, for training, set `threshold` in role.toml"
    require(predict or threshold is None, "--threshold here is for predictions", remedy)
    require(
        predict or not (model or score_unmatched or explain or points),
        "--model, --score-unmatched, --points and --explain are for predictions",
        "add --predict",
    )
    timeouts = Timeouts(timeout or SILENCE, wait or timeout or ARRIVAL)
    address = listen or folder.federation.address
    member = Member(folder, address, timeouts, lambda _: None, data, reading.conventions)
    if check:
        # With --predict, --out may name the scores of the very command that is being checked.
        page = out if out and out.suffix.lower() in (".html", ".htm") else None
        require(
            bool(page or predict or not out), "the page to sign is HTML", "end --out with .html"
        )
        if page:
            check_output_file(page, inputs=[])
        accepting = accept_exposed_records if approve else None
        about = preview.of_member(member, predict, model or "", accepting)
        about["notes"] += _approve(member, about) if approve else []
        _show_page(about, page, as_json)
        for note in () if as_json else about["notes"]:
            say(f"\n{note}")
        return
    with progress() as report:
        member = replace(member, report=report)
        if predict:
            asked = Asked(threshold, score_unmatched, explain, points)
            result = member_scoring.predict(member, out, asked, model or "")
        else:
            result = member_training.train(member, model_page)
    show_summary(result, as_json)
