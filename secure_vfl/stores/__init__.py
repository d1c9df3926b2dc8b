"""The files that a job leaves: model parts, checkpoints, records and federation folders."""
