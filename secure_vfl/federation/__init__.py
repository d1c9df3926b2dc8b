"""Runs a job's roles, and reports on the run."""
