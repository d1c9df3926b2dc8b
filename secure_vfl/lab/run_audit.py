"""The audit as the command line and Python offer it: from files to findings and their page."""

from collections.abc import Callable, Mapping
from pathlib import Path

from secure_vfl.agreed.settings import Settings
from secure_vfl.crypto.registry import PLAIN
from secure_vfl.files import check_writable, json_bytes, write_private
from secure_vfl.jobs import summary
from secure_vfl.jobs.party_files import read_for_training
from secure_vfl.jobs.party_options import PartyData
from secure_vfl.lab.audit import scenarios
from secure_vfl.lab.audit.recording import record
from secure_vfl.lab.report import statement
from secure_vfl.protocols.methods import METHODS, method_for
from secure_vfl.stores.names import AUDIT
from secure_vfl.stores.record import Summary, stamp
from secure_vfl.tables.options import Reading

PAGE, FIGURES = "audit.html", AUDIT
OF_THE_MODEL = (
    *("coefficients", "intercept", "by_class", "importance", "bins", "points", "base_points"),
    *("standard_errors", "p_values", "category_tests", "variance_inflation"),
)
"""The audit's page may go to any party, so its summary leaves these out."""
NO_CIPHER = (
    f"{PLAIN} is no cipher, so the attacks on ciphertexts and masks succeed. The others find what "
    "they would under a cipher."
)


def run_audit(
    files: Mapping[str, PartyData],
    reading: Reading,
    settings: Settings,
    operators: Mapping[str, str],
    out: Path | None,
    report: Callable[[str], None],
) -> Summary:
    if out:
        check_writable(out)
    job, tables = read_for_training(files, reading, settings, operators)
    seen = record(job, tables, report, readable=True)
    report("audit: running the attacks")
    findings = [*scenarios.findings(seen, lambda x: report(f"comparison without a cipher: {x}"))]
    result = summary.of_trained(job, seen.run.result, seen.run.meter, predicts=True)
    result = summary.with_parties(result, seen.run.parties, seen.run.result.counts)
    result = {key: value for key, value in result.items() if key not in OF_THE_MODEL}
    result["notes"] += [NO_CIPHER] if PLAIN in (settings.scheme, settings.sum_scheme) else []
    if method_for(settings).name in METHODS.plug_ins:
        result["warnings"].append(scenarios.UNKNOWN_STEPS.format(settings.protocol))
    result |= {"findings": [x._asdict() for x in findings], "caveat": scenarios.CAVEAT}
    result |= stamp(job)
    if out:
        result["notes"].append(f"The findings are in {out / PAGE}, and as data in {FIGURES}.")
        write_private(
            {out / PAGE: statement.of_audit(result).html(), out / FIGURES: json_bytes(result)}
        )
    return result
