"""`make mutants` is too slow for every change. This keeps its list true to the source."""

from mutants import PACKAGE, mutants


def test_every_mutant_applies_and_compiles_and_every_breach_has_one():
    found = list(mutants())
    for mutant in found:
        assert mutant.source != (PACKAGE / mutant.file).read_text(), mutant.name
        compile(mutant.source, mutant.name, "exec")
    breaches = sum(path.read_text().count(".breach(") for path in PACKAGE.rglob("*.py"))
    assert sum(".breach(" in mutant.name for mutant in found) == breaches
