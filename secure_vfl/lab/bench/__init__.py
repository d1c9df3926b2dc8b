"""The benchmark runner: suites of cells, each of which gives one row of results."""
