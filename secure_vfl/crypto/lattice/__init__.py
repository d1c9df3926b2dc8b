"""`--scheme lattice`: products of shares by ring learning with errors. See docs/lattice.md."""
